//! An app instance under load. Each has a thread and a runtime of its own, as if it were a
//! process: it can stop, or die, with all its tasks and timers, while the others go on.

use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use async_io::Timer;
use locklab_core::{App, AppSettings, Client, Strategy};
use tokio::sync::{oneshot, watch};
use tokio::task::JoinSet;

use super::Shared;
use crate::serve;

/// A rehearsal that waits this long is starving its own pool.
const REHEARSAL_DEADLINE: Duration = Duration::from_millis(500);

pub struct Instance {
    pub app: Arc<App>,
    pub switch: Switch,
    strategy: Arc<dyn Strategy>,
    shared: Arc<Shared>,
    thread: Option<JoinHandle<()>>,
}

#[derive(Clone, Default)]
pub(crate) struct Switch(watch::Sender<State>);

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum State {
    #[default]
    Busy,
    /// Nobody need wait for its clients any longer.
    Done,
    Killed,
}

impl Instance {
    pub async fn launch(
        shared: Arc<Shared>,
        settings: AppSettings,
        switch: Switch,
        mut go: watch::Receiver<bool>,
    ) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let (opened, wait_until_open) = oneshot::channel();
        let (for_thread, kill_switch) = (shared.clone(), switch.clone());
        let life = async move {
            let (shared, switch) = (for_thread, kill_switch);
            let app = match App::open(settings).await {
                Ok(app) => app,
                Err(error) => return drop(opened.send(Err(error))),
            };
            let strategy: Arc<dyn Strategy> = (shared.stage.trial.strategy.start)(&app).into();
            if opened.send(Ok((app.clone(), strategy.clone()))).is_err() {
                return;
            }
            let work = async {
                if go.wait_for(|go| *go).await.is_ok() {
                    run_clients(&shared, &app, &strategy).await;
                }
                switch.mark_done();
                // Stay up for the others, as a process would.
                std::future::pending().await
            };
            tokio::select! { biased; () = switch.reach(State::Killed) => app.close(), () = work => {} }
        };
        let on_exit = KillOnDrop(switch.clone());
        let thread = std::thread::spawn(move || {
            let _even_after_a_panic = on_exit;
            runtime.block_on(life);
        });
        let (app, strategy) =
            wait_until_open.await?.context("could not open the connection pool")?;
        Ok(Self { app, switch, strategy, shared, thread: Some(thread) })
    }

    /// Runs one attempt on each pooled connection and rolls it back, so that timing starts with
    /// statements prepared and Redis connected.
    pub async fn rehearse(&self) -> Result<()> {
        let (app, strategy, job) =
            (self.app.clone(), self.strategy.clone(), self.shared.stage.rehearsal_job());
        let rehearsal = async move {
            app.rehearse(true);
            for _ in 0..app.settings.pool {
                let client = Client {
                    app: app.clone(),
                    request: 1,
                    deadline: Instant::now() + REHEARSAL_DEADLINE,
                };
                // What goes wrong here will go wrong under load too, and be counted there.
                if strategy.attempt(&client, &job).await.is_err() {
                    break;
                }
            }
            app.rehearse(false);
        };
        Ok(self.app.spawn(rehearsal).await?)
    }

    pub fn shut_down(mut self) -> Result<()> {
        self.switch.kill();
        let thread = self.thread.take().expect("only this takes the thread");
        thread.join().map_err(|_| anyhow!("an app instance panicked"))
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        self.switch.kill();
    }
}

struct KillOnDrop(Switch);

impl Drop for KillOnDrop {
    fn drop(&mut self) {
        self.0.kill();
    }
}

impl Switch {
    pub fn mark_done(&self) {
        self.0.send_modify(|state| *state = State::Done.max(*state));
    }

    /// Drops the instance's runtime: its sockets close, and none of its tasks runs again.
    pub fn kill(&self) {
        self.0.send_replace(State::Killed);
    }

    pub fn block_until_killed(&self) {
        futures::executor::block_on(tokio::task::unconstrained(self.reach(State::Killed)));
    }

    pub async fn wait_until_done(&self) {
        self.reach(State::Done).await;
    }

    async fn reach(&self, wanted: State) {
        self.0
            .subscribe()
            .wait_for(|state| *state >= wanted)
            .await
            .map(drop)
            .expect("we are a sender");
    }
}

/// Clients are dealt to the app instances in turn.
async fn run_clients(shared: &Arc<Shared>, app: &Arc<App>, strategy: &Arc<dyn Strategy>) {
    let load = &shared.stage.trial.load;
    let mut clients = JoinSet::new();
    for client in (app.settings.number - 1..load.clients).step_by(load.busy_apps() as usize) {
        clients.spawn(run_client(shared.clone(), app.clone(), strategy.clone(), client as usize));
    }
    let mut bystanders = JoinSet::new();
    tokio::select! {
        _ = clients.join_all() => {}
        () = send_bystanders(shared, app, &mut bystanders) => {}
    }
    bystanders.join_all().await;
}

async fn run_client(shared: Arc<Shared>, app: Arc<App>, strategy: Arc<dyn Strategy>, index: usize) {
    let started = shared.tally().started;
    loop {
        let mut due = Instant::now();
        let Some(n) = shared.tally().issue(due) else { return };
        if let Some(offset) = shared.schedule.due(n) {
            // Timed from when it was due, so that the wait for a free client counts too.
            due = started + offset;
            Timer::at(due).await;
        }
        shared.tally().begin(index, n);
        let client = Client {
            app: app.clone(),
            request: n,
            deadline: due + shared.stage.trial.load.deadline,
        };
        let mut last_retry = None;
        let count_retry = |cause| {
            last_retry = Some(cause);
            *shared.tally().retries.entry(cause).or_default() += 1;
        };
        let attempt = serve(&*strategy, &client, &shared.stage.job(n), count_retry).await;
        shared.tally().answer(index, &attempt, last_retry, due);
    }
}

/// An open loop of its own, for as long as the run is timed. Never returns.
async fn send_bystanders(shared: &Arc<Shared>, app: &Arc<App>, in_flight: &mut JoinSet<()>) {
    let load = &shared.stage.trial.load;
    let rate = load.bystanders / f64::from(load.busy_apps());
    let mut due = shared.tally().started;
    while let Ok(gap) = Duration::try_from_secs_f64(rand::random_range(0.0..2.0) / rate)
        && let Some(next) = due.checked_add(gap)
    {
        due = next;
        Timer::at(due).await;
        if !shared.tally().is_timing(due) {
            break;
        }
        let (shared, app, deadline) = (shared.clone(), app.clone(), due + load.deadline);
        in_flight.spawn(async move {
            let served = app.bystander(deadline).await;
            shared.tally().bystander(served, due.elapsed());
        });
        while in_flight.try_join_next().is_some() {}
    }
    std::future::pending().await
}
