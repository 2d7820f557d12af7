//! The Redis side: a lock and a line of waiting app instances on each node, and the vote.
//!
//! A release does not free the key. It reserves it, briefly, for the head of the line and wakes
//! that instance alone, so nobody barges and the nodes do not split their votes. The line is in
//! order of the waiters' own clocks, which decide fairness only, never safety.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use locklab_core::prelude::*;
use locklab_core::redis_node::{self, Granted};
use redis::aio::ConnectionManager;

/// KEYS: the lock, the line. ARGV: our name, token, ticket, lease in ms.
const TAKE: &str = "-- take if free or reserved for us, else join the line
    local holder = redis.call('GET', KEYS[1])
    if holder and holder ~= ARGV[1] and holder ~= ARGV[2] then
      redis.call('ZADD', KEYS[2], ARGV[3], ARGV[1])
      redis.call('PEXPIRE', KEYS[2], ARGV[4])
      return 0
    end
    redis.call('SET', KEYS[1], ARGV[2], 'PX', ARGV[4])
    return 1";

/// ARGV: our name, token, ticket (0 to leave the line), reservation in ms.
const PASS_ON: &str = "-- if ours, reserve for the head of the line and wake it
    if ARGV[3] == '0' then redis.call('ZREM', KEYS[2], ARGV[1]) end
    local holder = redis.call('GET', KEYS[1])
    if holder ~= ARGV[1] and holder ~= ARGV[2] then return 1 end
    if ARGV[3] ~= '0' then redis.call('ZADD', KEYS[2], ARGV[3], ARGV[1]) end
    local head = redis.call('ZPOPMIN', KEYS[2])[1]
    if not head then return redis.call('DEL', KEYS[1]) end
    redis.call('SET', KEYS[1], head, 'PX', ARGV[4])
    if head ~= ARGV[1] then redis.call('PUBLISH', head, KEYS[1]) end
    return 1";

pub struct Nodes {
    app: Arc<App>,
    name: String,
    connections: Vec<ConnectionManager>,
    /// How long a node may take to answer, and a woken instance to come.
    patience: Duration,
}

/// An app instance's place in the line for a key, and then its lock. Given up when dropped.
pub struct Claim {
    nodes: Arc<Nodes>,
    keys: [String; 2],
    token: String,
    ticket: u64,
    released: bool,
}

impl Nodes {
    pub fn new(app: &Arc<App>) -> Self {
        // Redlock's description gives 50 ms for a lease of 10 s.
        let patience = (app.settings.lease / 200).max(Duration::from_millis(50));
        let connections =
            app.settings.redis.iter().map(|node| redis_node::connection(node, patience)).collect();
        Self { app: app.clone(), name: app.settings.name(), connections, patience }
    }

    pub fn claim(self: &Arc<Self>, key: &str) -> Claim {
        let key = self.app.redis_key(key);
        let line = format!("{key}:line");
        let ticket = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64;
        Claim {
            nodes: self.clone(),
            keys: [key, line],
            token: self.app.new_token(),
            ticket,
            released: false,
        }
    }

    /// Asks every node at once, and answers as soon as the majority is settled either way.
    /// The questions are tasks, so that a slow node still gets its command, and in order.
    fn vote(&self, command: &redis::Cmd) -> impl Future<Output = bool> + use<> {
        let command = Arc::new(command.clone());
        let ask = |connection: &ConnectionManager| {
            let (command, mut connection) = (command.clone(), connection.clone());
            self.app
                .spawn(async move { command.query_async(&mut connection).await.unwrap_or(false) })
        };
        let mut replies: FuturesUnordered<_> = self.connections.iter().map(ask).collect();
        let mut still_needed = replies.len() / 2 + 1;
        async move {
            while (1..=replies.len()).contains(&still_needed) {
                still_needed -= usize::from(matches!(replies.next().await, Some(Ok(true))));
            }
            still_needed == 0
        }
    }
}

impl Claim {
    pub fn key(&self) -> &str {
        &self.keys[0]
    }

    pub async fn try_take(&self, client: &Client) -> Result<bool, Setback> {
        let take = self.script(TAKE, self.ticket, client.lease());
        let vote = async { Ok(Granted(self.nodes.vote(&take).await)) };
        let granted = client.redis(Lock, &take, self.nodes.connections.len(), vote).await?.0;
        if !granted {
            // A minority may have said yes.
            self.pass_on(client, self.ticket).await;
        }
        Ok(granted)
    }

    pub async fn release(mut self, client: &Client) {
        self.pass_on(client, 0).await;
        self.released = true;
    }

    async fn pass_on(&self, client: &Client, ticket: u64) {
        let pass_on = self.script(PASS_ON, ticket, self.nodes.patience);
        let vote = async {
            Ok(if self.nodes.vote(&pass_on).await { "done" } else { "no majority answered" })
        };
        // Where this fails, the lease runs out by itself.
        let _ = client.redis(Unlock, &pass_on, self.nodes.connections.len(), vote).await;
    }

    fn script(&self, script: &str, ticket: u64, time: Duration) -> redis::Cmd {
        redis_node::script(
            script,
            &self.keys,
            (&self.nodes.name, &self.token, ticket, time.as_millis() as u64),
        )
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        if !self.released {
            // The commands are on their way once `vote` returns; nobody needs the answer.
            drop(self.nodes.vote(&self.script(PASS_ON, 0, self.nodes.patience)));
        }
    }
}
