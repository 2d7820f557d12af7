//! The Redis keys that the clients have named. Deleting one is what the end of its lease does.

use std::collections::BTreeSet;

use anyhow::Result;
use futures::future::try_join_all;
use locklab_core::AppSettings;
use redis::AsyncConnectionConfig;
use redis::aio::MultiplexedConnection;

pub struct Leases {
    nodes: Vec<MultiplexedConnection>,
    prefix: String,
    named: BTreeSet<String>,
}

impl Leases {
    pub async fn on(settings: &AppSettings, nodes: usize) -> Result<Self> {
        let patience = Some(std::time::Duration::from_secs(10));
        let config = AsyncConnectionConfig::new()
            .set_connection_timeout(patience)
            .set_response_timeout(patience);
        let nodes = settings.redis[..nodes].iter();
        let nodes = nodes.map(|node| node.get_multiplexed_async_connection_with_config(&config));
        let prefix = format!("{}:", settings.namespace);
        Ok(Self { nodes: try_join_all(nodes).await?, prefix, named: BTreeSet::new() })
    }

    pub fn note(&mut self, args: &[String]) {
        self.named.extend(args.iter().filter(|arg| arg.starts_with(&self.prefix)).cloned());
    }

    /// The keys that some node has now.
    pub async fn held(&self) -> Result<Vec<String>> {
        let named: Vec<String> = self.named.iter().cloned().collect();
        let values: Vec<Vec<Option<Vec<u8>>>> = self.ask_all("MGET", &named).await?;
        let is_held = |index: usize| values.iter().any(|node| node[index].is_some());
        Ok((0..).zip(named).filter_map(|(index, key)| is_held(index).then_some(key)).collect())
    }

    pub async fn end(&self, keys: &[String]) -> Result<()> {
        self.ask_all::<u64>("DEL", keys).await.map(drop)
    }

    pub async fn end_all(&mut self) -> Result<()> {
        let named = Vec::from_iter(std::mem::take(&mut self.named));
        self.end(&named).await
    }

    async fn ask_all<T: redis::FromRedisValue>(
        &self,
        name: &str,
        keys: &[String],
    ) -> Result<Vec<T>> {
        let mut command = redis::cmd(name);
        let command = &*command.arg(keys);
        let nodes = if keys.is_empty() { Vec::new() } else { self.nodes.clone() };
        let ask = |mut node| async move { command.query_async(&mut node).await };
        Ok(try_join_all(nodes.into_iter().map(ask)).await?)
    }
}
