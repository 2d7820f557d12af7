//! Faults on real processes. Each refuses a server that the lab did not start.

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use sqlx::ConnectOptions;

use crate::Servers;
use crate::redis_node::RedisNode;

impl Servers {
    /// Stops the node with SIGSTOP: its sockets stay open and go silent. Nodes count from 0.
    pub fn hang_redis(&self, node: usize) -> Result<()> {
        self.own_node(node)?.hang()
    }

    /// Ends the node with SIGKILL, and returns when it has gone.
    pub fn kill_redis(&self, node: usize) -> Result<()> {
        self.own_node(node)?.kill();
        Ok(())
    }

    /// Kills the node if it is alive, and brings it back empty on the same port.
    pub async fn restart_redis(&self, node: usize) -> Result<()> {
        self.own_node(node)?.restart().await
    }

    /// Gives the node a replica, lets it sync and cuts its link, so that it lacks later keys.
    pub async fn attach_lagging_replica(&self, node: usize) -> Result<()> {
        self.own_node(node)?.attach_lagging_replica().await
    }

    /// Kills the node and promotes its replica, which takes over the node's port.
    pub async fn fail_over(&self, node: usize) -> Result<()> {
        self.own_node(node)?.fail_over().await
    }

    /// Crashes PostgreSQL, and returns when it has replayed its WAL and accepts connections.
    pub async fn crash_postgres(&self) -> Result<()> {
        self.own_postgres()?.crash().await
    }

    /// Call this before a run with a crash, so that recovery replays only that run's WAL.
    pub async fn checkpoint_postgres(&self) -> Result<()> {
        let mut connection = self.own_postgres()?.options().connect().await?;
        sqlx::query("CHECKPOINT").execute(&mut connection).await?;
        Ok(())
    }

    /// Gets each of the lab's servers running again, and ends spare replicas.
    /// A Redis node that was hung or dead comes back empty.
    pub async fn heal(&self) -> Result<()> {
        try_join_all(self.own_redis.iter().map(|node| node.heal())).await?;
        match &self.own_postgres {
            Some(postgres) => postgres.revive().await,
            None => Ok(()),
        }
    }

    fn own_node(&self, node: usize) -> Result<&RedisNode> {
        ensure!(
            self.owns_redis() || self.redis.is_empty(),
            "the lab does this only to a Redis node that it started: leave out --redis-url"
        );
        let count = self.own_redis.len();
        let found = self.own_redis.get(node);
        Ok(found
            .with_context(|| format!("there is no Redis node {node}: the lab started {count}"))?)
    }
}
