//! A schema and a Redis key prefix for one run, so that the lab touches nothing else.
//!
//! Statements here are sent unprepared, so that they also work through a connection pooler.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard, Weak};

use anyhow::{Context, Result, bail, ensure};
use futures::future::join_all;
use redis::Client;
use sqlx::postgres::{PgConnectOptions, PgRow};
use sqlx::{AssertSqlSafe, ConnectOptions, Connection, Executor, Row};

use crate::address::{connect_redis, plain};
use crate::redis_node::RedisNode;

const POOLER: &str = "the lab cannot keep to its own schema here, because search_path does not \
    reach PostgreSQL. A connection pooler such as PgBouncer does that, above all in transaction \
    mode: give --postgres-url the address of PostgreSQL itself";

/// A fresh schema and a Redis key prefix of the same name.
/// [`Servers::tidy`](crate::Servers::tidy) removes one that was dropped without [`Scratch::remove`].
pub struct Scratch {
    name: String,
    spaces: Arc<Spaces>,
}

impl Scratch {
    pub(crate) async fn create(spaces: &Arc<Spaces>) -> Result<Scratch> {
        let name = format!("locklab_{:016x}", rand::random::<u64>());
        let scratch = Scratch { name: name.clone(), spaces: spaces.clone() };

        let mut connection = match scratch.postgres().connect().await {
            Err(error) if error.to_string().contains("startup parameter") => {
                bail!("{POOLER} ({error})")
            }
            connection => connection.map_err(plain).context("cannot connect to PostgreSQL")?,
        };
        let search_path: String = connection.fetch_one("SHOW search_path").await?.try_get(0)?;
        ensure!(search_path == name, POOLER);

        // Noted first: Ctrl-C may come between the server's commit and its reply.
        spaces.names().insert(name.clone());
        let created = connection.execute(AssertSqlSafe(format!("CREATE SCHEMA {name}"))).await;
        if let Err(sqlx::Error::Database(refusal)) = &created {
            spaces.names().remove(&name);
            let advice = match refusal.code().as_deref() {
                Some("42501") => {
                    ". Its role needs the CREATE right: GRANT CREATE ON DATABASE ... TO ..."
                }
                _ => "",
            };
            bail!("the lab cannot create a schema to work in: {}{advice}", refusal.message());
        }
        created?;
        connection.close().await?;
        Ok(scratch)
    }

    /// The schema's name, which is also the prefix for Redis keys and for `application_name`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Connects with this schema alone on the search path.
    pub fn postgres(&self) -> PgConnectOptions {
        let options = self.spaces.postgres.clone();
        options.application_name(&self.name).options([("search_path", &self.name)])
    }

    /// Ends this run's connections to PostgreSQL, drops the schema and deletes the keys.
    pub async fn remove(self) -> Result<()> {
        self.spaces.remove(&self.name).await
    }
}

/// The scratch spaces that exist, and the servers that they are on.
pub(crate) struct Spaces {
    postgres: PgConnectOptions,
    redis: Vec<Client>,
    /// Weak, so that a forgotten `Scratch` keeps no server running.
    own_redis: Vec<Weak<RedisNode>>,
    names: Mutex<BTreeSet<String>>,
}

impl Spaces {
    pub fn new(postgres: &PgConnectOptions, redis: &[Client], own: &[Arc<RedisNode>]) -> Spaces {
        Spaces {
            postgres: postgres.clone(),
            redis: redis.to_vec(),
            own_redis: own.iter().map(Arc::downgrade).collect(),
            names: Mutex::default(),
        }
    }

    pub async fn remove_all(&self) -> Result<()> {
        let names = self.names().clone();
        let mut result = Ok(());
        for name in names {
            result = result.and(self.remove(&name).await);
        }
        result
    }

    async fn remove(&self, name: &str) -> Result<()> {
        let nodes = self.redis.iter().enumerate().filter(|&(node, _)| !self.is_broken(node));
        let keys = join_all(nodes.map(|(_, client)| async move {
            let place = client.get_connection_info().addr();
            let deleted = delete_keys(client, name).await.map_err(plain);
            deleted.with_context(|| format!("cannot delete the keys {name}* from Redis at {place}"))
        }));
        let schema =
            tokio::time::timeout(std::time::Duration::from_secs(30), self.drop_schema(name));
        let (schema, keys) = tokio::join!(schema, keys);
        schema
            .unwrap_or_else(|_| Err(plain("PostgreSQL does not answer")))
            .with_context(|| format!("cannot drop the schema {name}"))?;
        keys.into_iter().collect::<Result<()>>()?;
        self.names().remove(name);
        Ok(())
    }

    async fn drop_schema(&self, name: &str) -> Result<()> {
        let mut connection = self.postgres.connect().await.map_err(plain)?;
        // A connection that is still in a transaction would block the DROP.
        let sql = format!(
            "SET LOCAL lock_timeout = '20s';
             SELECT pg_terminate_backend(pid) FROM pg_stat_activity
             WHERE starts_with(application_name, '{name}') AND usename = session_user;
             DROP SCHEMA IF EXISTS {name} CASCADE"
        );
        let _: Vec<PgRow> = connection.fetch_all(AssertSqlSafe(sql)).await.map_err(plain)?;
        Ok(connection.close().await?)
    }

    /// A node that the lab hung or killed comes back empty, so there is nothing to delete.
    fn is_broken(&self, node: usize) -> bool {
        let own = self.own_redis.get(node);
        own.is_some_and(|own| !own.upgrade().is_some_and(|own| own.is_running()))
    }

    fn names(&self) -> MutexGuard<'_, BTreeSet<String>> {
        self.names.lock().expect("nothing panics under this lock")
    }
}

async fn delete_keys(client: &Client, prefix: &str) -> Result<()> {
    let mut connection = connect_redis(client).await?;
    let mut cursor = 0;
    loop {
        let (next, keys): (u64, Vec<Vec<u8>>) = redis::cmd("SCAN")
            .arg(cursor)
            .arg(&["MATCH", &format!("{prefix}*"), "COUNT", "1000"])
            .query_async(&mut connection)
            .await?;
        if !keys.is_empty() {
            redis::cmd("DEL").arg(keys).exec_async(&mut connection).await?;
        }
        if next == 0 {
            return Ok(());
        }
        cursor = next;
    }
}
