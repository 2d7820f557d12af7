//! The player's own connection to a script's database, which asks the server who is blocked.

use std::{collections::BTreeMap, time::Duration};

use anyhow::Result;

use super::{mysql::MysqlWatch, postgres::PostgresWatch, sql_client::SqlClient};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Wait {
    /// The connections in its way, where the server names them.
    pub blockers: Vec<i64>,
    /// The server has yet to look whether this wait is part of a deadlock.
    pub is_fresh: bool,
}

/// By connection id.
pub type Waits = BTreeMap<i64, Wait>;

pub enum Watch {
    Postgres(PostgresWatch),
    Mysql(MysqlWatch),
}

impl Watch {
    pub async fn connect_client(&mut self) -> Result<SqlClient> {
        match self {
            Self::Postgres(watch) => watch.connect_client().await,
            Self::Mysql(watch) => watch.connect_client().await,
        }
    }

    pub async fn waits(&mut self) -> Result<Waits> {
        match self {
            Self::Postgres(watch) => watch.waits().await,
            Self::Mysql(watch) => watch.waits().await,
        }
    }

    /// How long to leave between two looks.
    pub fn interval(&self) -> Duration {
        match self {
            Self::Postgres(_) => Duration::from_millis(5),
            // InnoDB refreshes its list of transactions only once nobody has read it for 100 ms.
            Self::Mysql(_) => Duration::from_millis(110),
        }
    }
}
