//! An empty database on the lab's own InnoDB server.

use anyhow::Result;
use sqlx::{AssertSqlSafe, ConnectOptions, Executor, MySqlConnection, mysql::MySqlConnectOptions};

use super::{
    sql_client::{Link, SqlClient},
    watch::{Wait, Waits},
};

/// Row and gap locks are InnoDB's; table, metadata and GET_LOCK locks are the server's.
const BLOCKED: &str = "
    SELECT CAST(trx_mysql_thread_id AS SIGNED) FROM information_schema.innodb_trx
    WHERE trx_state = 'LOCK WAIT'
    UNION
    SELECT CAST(id AS SIGNED) FROM information_schema.processlist
    WHERE state = 'User lock' OR state LIKE 'Waiting for % lock'";

const LEFT_OVER: &str =
    "SELECT CAST(id AS SIGNED) FROM information_schema.processlist WHERE db = 'lesson'";

pub struct MysqlWatch {
    options: MySqlConnectOptions,
    connection: MySqlConnection,
}

impl MysqlWatch {
    pub async fn on_empty_database(server: MySqlConnectOptions) -> Result<Self> {
        // The driver would otherwise change what `||` means.
        let server = server.pipes_as_concat(false).no_engine_substitution(false);
        let mut connection = server.connect().await?;
        for id in sqlx::query_scalar::<_, i64>(LEFT_OVER).fetch_all(&mut connection).await? {
            // It may have gone by itself meanwhile.
            connection.execute(AssertSqlSafe(format!("KILL {id}"))).await.ok();
        }
        connection
            .execute("DROP DATABASE IF EXISTS lesson; CREATE DATABASE lesson CHARACTER SET utf8mb4")
            .await?;
        Ok(Self { options: server.database("lesson"), connection })
    }

    pub async fn connect_client(&self) -> Result<SqlClient> {
        let mut connection = self.options.connect().await?;
        // A presenter may talk for longer than the 50 s after which InnoDB ends a wait.
        connection.execute("SET innodb_lock_wait_timeout = 86400").await?;
        let id = sqlx::query_scalar("SELECT CAST(connection_id() AS SIGNED)")
            .fetch_one(&mut connection)
            .await?;
        Ok(SqlClient::new(id, Link::Mysql(connection)))
    }

    pub async fn waits(&mut self) -> Result<Waits> {
        let blocked: Vec<i64> = sqlx::query_scalar(BLOCKED).fetch_all(&mut self.connection).await?;
        Ok(blocked.into_iter().map(|id| (id, Wait::default())).collect())
    }
}
