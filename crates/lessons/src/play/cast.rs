//! A script's clients: their connections, and what the servers say of them.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use anyhow::{Context, Result};
use futures::{FutureExt, future::BoxFuture};
use tokio::sync::Mutex;

use super::{Reply, pause::Paused, redis::RedisClient, sql_client::SqlClient, watch::Watch};
use crate::{Command, Script};

/// A blocked client.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Blocked {
    /// The clients in its way, where the server names them.
    pub by: Vec<String>,
    /// The server has yet to look whether this wait is part of a deadlock.
    pub is_fresh: bool,
}

pub struct Cast {
    sql: BTreeMap<String, (i64, Arc<Mutex<SqlClient>>)>,
    redis: BTreeMap<String, RedisClient>,
    watch: Watch,
    redis_watch: Option<RedisClient>,
}

impl Cast {
    pub async fn connect(
        script: &Script,
        watch: Watch,
        node: Option<redis::Client>,
    ) -> Result<Self> {
        let mut cast =
            Self { sql: BTreeMap::new(), redis: BTreeMap::new(), watch, redis_watch: None };
        for name in script.clients() {
            let client = cast.watch.connect_client().await?;
            cast.sql.insert(name.to_owned(), (client.id, Arc::new(Mutex::new(client))));
        }
        if let Some(node) = node {
            cast.redis_watch.insert(RedisClient::connect(&node).await?).empty_the_node().await?;
            for name in script.clients() {
                cast.redis.insert(name.to_owned(), RedisClient::connect(&node).await?);
            }
        }
        Ok(cast)
    }

    pub fn send(&self, command: &Command) -> BoxFuture<'static, Result<Reply>> {
        match command.redis.clone() {
            Some(words) => {
                let mut client = self.redis[&command.client].clone();
                async move { client.send(&words).await }.boxed()
            }
            None => {
                let (client, text) =
                    (Arc::clone(&self.sql[&command.client].1), command.text.clone());
                async move { client.lock().await.send(&text).await }.boxed()
            }
        }
    }

    /// For each of these unanswered commands, whether the server has it blocked.
    pub async fn look(&mut self, commands: &[&Command]) -> Result<Vec<Option<Blocked>>> {
        let waits = self.watch.waits().await.context("cannot ask the server who waits")?;
        let mut seen = Vec::new();
        for command in commands {
            seen.push(match self.redis_watch.as_mut().filter(|_| command.redis.is_some()) {
                Some(watch) => {
                    watch.has_blocked(self.redis[&command.client].id).await?.then(Blocked::default)
                }
                None => waits.get(&self.sql[&command.client].0).map(|wait| Blocked {
                    by: self
                        .sql
                        .iter()
                        .filter(|(_, (id, _))| wait.blockers.contains(id))
                        .map(|(name, _)| name.clone())
                        .collect(),
                    is_fresh: wait.is_fresh,
                }),
            });
        }
        Ok(seen)
    }

    pub fn interval(&self) -> Duration {
        self.watch.interval()
    }

    /// Only for the lab's own server. InnoDB and Redis serve waiters in order by themselves.
    pub fn pause(&self, command: &Command) -> Option<Paused> {
        let on_postgres = matches!(self.watch, Watch::Postgres(_)) && command.redis.is_none();
        on_postgres.then(|| Paused::backend(self.sql[&command.client].0))?
    }
}
