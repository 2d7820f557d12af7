//! Lies in wait at the gate, and stops one request at a chosen point.

use std::collections::HashSet;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use locklab_core::{Command, Keeper, Reply, Setback, Step};
use tokio::sync::{mpsc, oneshot};

use crate::load::{Shared, Switch};

/// For this long, only a request with a rival in another app instance is taken.
const BE_CHOOSY_FOR: Duration = Duration::from_millis(200);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Point {
    /// After the read, before the write.
    BeforeWork,
    /// After one of the outside call and the commit, before the other.
    BetweenCallAndCommit,
    /// The server has committed the request's writes, and the client has not yet heard.
    AfterCommit,
}

pub enum Fate {
    Pause(Duration),
    Die,
    FallSilent,
    LoseReply,
}

/// A request that waits at the gate. Dropping this lets it go on unharmed.
pub struct Victim {
    pub request: u64,
    app: u32,
    fate: oneshot::Sender<Fate>,
}

#[derive(Default)]
pub struct Ambush {
    trap: Mutex<Option<(Point, oneshot::Sender<Victim>)>>,
    commits: Mutex<Option<mpsc::UnboundedSender<u64>>>,
}

impl Ambush {
    pub fn keeper(self: &Arc<Self>, app: u32, switch: Switch) -> Arc<dyn Keeper> {
        let (has_written, just_committed, has_claimed) = Default::default();
        Arc::new(Watchman {
            ambush: self.clone(),
            app,
            switch,
            has_written,
            just_committed,
            has_claimed,
        })
    }

    pub async fn catch(&self, point: Point, shared: &Shared) -> Victim {
        let began = Instant::now();
        loop {
            let (trap, sprung) = oneshot::channel();
            *self.trap.lock().unwrap() = Some((point, trap));
            let victim = sprung.await.expect("a trap is taken only to be sprung");
            if victim.has_rival_elsewhere(shared) || began.elapsed() > BE_CHOOSY_FOR {
                return victim;
            }
        }
    }

    /// The number of each request that commits a write from now on.
    pub fn listen_for_commits(&self) -> mpsc::UnboundedReceiver<u64> {
        let (sender, receiver) = mpsc::unbounded_channel();
        *self.commits.lock().unwrap() = Some(sender);
        receiver
    }
}

impl Victim {
    pub fn suffer(self, fate: Fate) {
        // It cannot be gone: it is waiting for this.
        let _ = self.fate.send(fate);
    }

    fn has_rival_elsewhere(&self, shared: &Shared) -> bool {
        let (trial, in_flight) = (&shared.stage.trial, shared.tally().in_flight.clone());
        let elsewhere = (0..)
            .zip(in_flight)
            .filter(|(client, _)| client % trial.load.busy_apps() + 1 != self.app);
        elsewhere.filter_map(|(_, n)| n).any(|n| trial.are_rivals(self.request, n))
    }
}

/// The keeper of one app instance's gate.
struct Watchman {
    ambush: Arc<Ambush>,
    app: u32,
    switch: Switch,
    has_written: Mutex<HashSet<u64>>,
    just_committed: AtomicU64,
    /// Requests that committed before their work, and have yet to call out.
    has_claimed: Mutex<HashSet<u64>>,
}

#[async_trait]
impl Keeper for Watchman {
    async fn before(&self, command: &Command<'_>) {
        if command.step == Step::Work {
            self.come_to(Point::BeforeWork, command).await;
            if self.just_committed.load(Relaxed) == command.request {
                self.has_claimed.lock().unwrap().insert(command.request);
                self.come_to(Point::BetweenCallAndCommit, command).await;
            }
        }
    }

    async fn after(&self, command: &Command<'_>, reply: Reply<'_>) -> Result<(), Setback> {
        if command.step == Step::Call
            && self.has_claimed.lock().unwrap().take(&command.request).is_none()
        {
            self.come_to(Point::BetweenCallAndCommit, command).await;
        }
        let Reply::Sql(answer) = reply else { return Ok(()) };
        if command.step == Step::Write && answer.affected > 0 {
            self.has_written.lock().unwrap().insert(command.request);
        }
        if command.commits && self.has_written.lock().unwrap().remove(&command.request) {
            if let Some(listener) = &*self.ambush.commits.lock().unwrap() {
                // The listener leaves once it has heard enough.
                let _ = listener.send(command.request);
            }
            if !self.come_to(Point::AfterCommit, command).await {
                return Err(Setback::Unknown);
            }
            self.just_committed.store(command.request, Relaxed);
        }
        Ok(())
    }
}

impl Watchman {
    /// Springs the trap if it is set here. Says whether the client gets to hear the reply.
    async fn come_to(&self, point: Point, command: &Command<'_>) -> bool {
        let Some((_, trap)) =
            self.ambush.trap.lock().unwrap().take_if(|(set_at, _)| *set_at == point)
        else {
            return true;
        };
        let (fate, decided) = oneshot::channel();
        let _ = trap.send(Victim { request: command.request, app: self.app, fate });
        // This is the app instance's only thread, so a blocking sleep stops all of it.
        match decided.await {
            Err(_) => {}
            Ok(Fate::Pause(time)) => std::thread::sleep(time),
            Ok(Fate::LoseReply) => return false,
            Ok(Fate::FallSilent) => {
                self.switch.mark_done();
                self.switch.block_until_killed();
                std::future::pending().await
            }
            Ok(Fate::Die) => {
                self.switch.kill();
                std::future::pending().await
            }
        }
        true
    }
}
