//! Injects one fault into a run, at the moment where it hurts.

mod ambush;

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use locklab_core::Keeper;
use locklab_results::{Fault, Stop};
use locklab_servers::Servers;
use tokio::sync::oneshot;
use tokio::task::JoinSet;

use self::ambush::{Ambush, Fate, Point};
use crate::Trial;
use crate::load::{Shared, Switch};

/// Redis faults strike the first node, which is also the one that a one-node lock uses.
const NODE: usize = 0;
/// How long a holder is kept from writing, to see whether a rival gets in. rslock's waiters
/// sleep for up to 200 ms, and their first command to a restarted node fails.
const WAIT_FOR_RIVAL: Duration = Duration::from_millis(500);

pub struct Injection {
    servers: Arc<Servers>,
    fault: Fault,
    ambush: Arc<Ambush>,
    /// At most one task, which a drop aborts.
    strike: JoinSet<Result<Duration>>,
    /// Dropped when the load has ended.
    running: Option<oneshot::Sender<()>>,
}

impl Injection {
    pub async fn plan(servers: &Arc<Servers>, trial: &Trial) -> Result<Option<Self>> {
        let Some(fault) = trial.load.fault else { return Ok(None) };
        trial.validate()?;
        trial.check_rights(servers)?;
        match fault {
            Fault::RedisFailover => servers.attach_lagging_replica(NODE).await?,
            // Recovery should replay this run, not all those before it.
            Fault::PostgresRestarted => servers.checkpoint_postgres().await?,
            _ => {}
        }
        let (servers, ambush) = (servers.clone(), Arc::default());
        Ok(Some(Self { servers, fault, ambush, strike: JoinSet::new(), running: None }))
    }

    pub fn keeper(&self, app: u32, switch: Switch) -> Arc<dyn Keeper> {
        self.ambush.keeper(app, switch)
    }

    pub fn begin(&mut self, shared: Arc<Shared>) {
        let (running, ended) = oneshot::channel();
        self.running = Some(running);
        let strike =
            Strike { servers: self.servers.clone(), ambush: self.ambush.clone(), shared, ended };
        self.strike.spawn(strike.carry_out(self.fault));
    }

    /// Mends the servers. Says how long the holder was kept from writing.
    pub async fn finish(mut self) -> Result<Duration> {
        drop(self.running.take());
        let struck = self.strike.join_next().await.expect("the strike has begun");
        self.servers.heal().await?;
        struck?.with_context(|| format!("could not inject {}", self.fault))
    }
}

struct Strike {
    servers: Arc<Servers>,
    ambush: Arc<Ambush>,
    shared: Arc<Shared>,
    ended: oneshot::Receiver<()>,
}

impl Strike {
    async fn carry_out(mut self, fault: Fault) -> Result<Duration> {
        self.lead_in().await;
        let (servers, trial) = (self.servers.clone(), self.shared.stage.trial.clone());
        match fault {
            Fault::HolderPaused => {
                let pause = 2 * trial.load.lease();
                self.catch(Point::BeforeWork).await?.suffer(Fate::Pause(pause));
                return Ok(pause);
            }
            Fault::HolderKilled if trial.workload.shape().calls_out => {
                self.catch(Point::BetweenCallAndCommit).await?.suffer(Fate::Die);
            }
            Fault::HolderKilled => self.catch(Point::BeforeWork).await?.suffer(Fate::Die),
            Fault::HolderCutOff => self.catch(Point::BeforeWork).await?.suffer(Fate::FallSilent),
            Fault::CommitReplyLost => self.catch(Point::AfterCommit).await?.suffer(Fate::LoseReply),
            Fault::PostgresRestarted => {
                // That client is told of its commit just as the server dies.
                drop(self.catch(Point::AfterCommit).await?);
                servers.crash_postgres().await?;
            }
            Fault::RedisNodeHung => servers.hang_redis(NODE).map(|()| self.start_timing())?,
            Fault::RedisNodeKilled => servers.kill_redis(NODE).map(|()| self.start_timing())?,
            Fault::RedisNodeRestarted => {
                // With a minority down, whoever holds the lock has a bare majority.
                let nodes = servers.redis().len();
                let minority = nodes / 2 + 1..nodes;
                minority.clone().try_for_each(|node| servers.kill_redis(node))?;
                let restarts = minority.chain([NODE]).map(|node| servers.restart_redis(node));
                return self.behind_holders_back(futures::future::try_join_all(restarts)).await;
            }
            Fault::RedisFailover => return self.behind_holders_back(servers.fail_over(NODE)).await,
        }
        Ok(Duration::ZERO)
    }

    /// A run that counts requests is struck after a fifth of them at the latest.
    async fn lead_in(&self) {
        let (trial, began) = (&self.shared.stage.trial, Instant::now());
        let counts_requests = matches!(trial.load.stop, Stop::Requests(_));
        while began.elapsed() < trial.lead_in()
            && !(counts_requests && self.shared.tally().progress() >= 0.2)
        {
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    }

    /// Keeps a holder between its read and its write while `mishap` happens, and then until a
    /// rival has committed or clearly cannot.
    async fn behind_holders_back<T>(
        &mut self,
        mishap: impl Future<Output = Result<T>>,
    ) -> Result<Duration> {
        let holder = self.catch(Point::BeforeWork).await?;
        let caught = Instant::now();
        let mut commits = self.ambush.listen_for_commits();
        mishap.await?;
        let trial = &self.shared.stage.trial;
        let rival_commits = async {
            while let Some(n) = commits.recv().await
                && !trial.are_rivals(holder.request, n)
            {}
        };
        // Running out of time is the good result: the lock has held.
        let _ = tokio::time::timeout(
            WAIT_FOR_RIVAL + 20 * (trial.load.hold + trial.load.rtt),
            rival_commits,
        )
        .await;
        Ok(caught.elapsed())
    }

    /// Waits for a request to come to `point`. It stays there until the victim is dropped.
    async fn catch(&mut self, point: Point) -> Result<ambush::Victim> {
        let victim = tokio::select! {
            victim = self.ambush.catch(point, &self.shared) => victim,
            _ = &mut self.ended => anyhow::bail!("the run ended before a request came to that point; make it longer"),
        };
        self.start_timing();
        Ok(victim)
    }

    fn start_timing(&self) {
        self.shared.tally().restart_timing(Instant::now());
    }
}
