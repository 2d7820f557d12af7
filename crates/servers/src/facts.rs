//! What the servers say about themselves.

use anyhow::Result;
use sqlx::{ConnectOptions, Connection, Row, postgres::PgRow};

use crate::Servers;
use crate::address::{connect_redis, redis_info};

#[derive(Clone, Debug)]
pub struct Versions {
    pub postgres: String,
    /// Of the first node; `None` where there is no Redis.
    pub redis: Option<String>,
    pub fsync: bool,
}

/// The tightest of the three limits. Each count includes the connection that asks, hence the 1.
const FREE_CONNECTIONS: &str = "
    SELECT (1 + least(
        current_setting('max_connections')::int
            - current_setting('superuser_reserved_connections')::int
            - coalesce(current_setting('reserved_connections', true)::int, 0)
            - (SELECT sum(numbackends) FROM pg_stat_database),
        (SELECT rolconnlimit - (SELECT count(*) FROM pg_stat_activity WHERE usename = rolname)
         FROM pg_roles WHERE rolname = session_user AND rolconnlimit >= 0 AND NOT rolsuper),
        (SELECT datconnlimit - numbackends
         FROM pg_database JOIN pg_stat_database USING (datname)
         WHERE datname = current_database() AND datconnlimit >= 0
           AND NOT current_setting('is_superuser')::bool)
    ))::int";

impl Servers {
    pub async fn versions(&self) -> Result<Versions> {
        let row = self
            .ask("SELECT split_part(current_setting('server_version'), ' ', 1), current_setting('fsync')::bool")
            .await?;
        let redis = match self.redis.first() {
            Some(client) => {
                let version = redis_info(&mut connect_redis(client).await?, "redis_version").await;
                // A restricted Redis user may lock keys and yet not run INFO.
                Some(version.unwrap_or_else(|_| "unknown".to_owned()))
            }
            None => None,
        };
        Ok(Versions { postgres: row.try_get(0)?, redis, fsync: row.try_get(1)? })
    }

    /// How many more connections PostgreSQL would accept from the lab now.
    pub async fn free_connections(&self) -> Result<u32> {
        let free: i32 = self.ask(FREE_CONNECTIONS).await?.try_get(0)?;
        Ok(free.try_into().unwrap_or(0))
    }

    /// Prepares nothing, so that it also works through a connection pooler.
    async fn ask(&self, sql: &'static str) -> Result<PgRow> {
        let mut connection = self.postgres.connect().await?;
        let row = sqlx::Executor::fetch_one(&mut connection, sqlx::raw_sql(sql)).await?;
        connection.close().await?;
        Ok(row)
    }
}
