//! An app instance under load. Each has a thread and a runtime of its own, as if it were a
//! process: it can stop, or die, with all its tasks and timers, while the others go on.

use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use locklab_core::{App, AppSettings, Client, Strategy};
use tokio::sync::{oneshot, watch};

use super::Shared;
use super::clients::run_clients;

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
        go: watch::Receiver<bool>,
    ) -> Result<Self> {
        let (opened, wait_until_open) = oneshot::channel();
        let life = Life { shared: shared.clone(), switch: switch.clone(), go };
        let thread = life.begin(settings, opened)?;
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

/// What an app instance's thread does.
struct Life {
    shared: Arc<Shared>,
    switch: Switch,
    go: watch::Receiver<bool>,
}

type Opened = oneshot::Sender<Result<(Arc<App>, Arc<dyn Strategy>)>>;

impl Life {
    /// Not async: that would have the load compiled into the calling crate, which is not optimised.
    fn begin(self, settings: AppSettings, opened: Opened) -> Result<JoinHandle<()>> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        Ok(std::thread::spawn(move || runtime.block_on(self.live(settings, opened))))
    }

    async fn live(mut self, settings: AppSettings, opened: Opened) {
        let app = match App::open(settings).await {
            Ok(app) => app,
            Err(error) => return drop(opened.send(Err(error.into()))),
        };
        let strategy: Arc<dyn Strategy> = (self.shared.stage.trial.strategy.start)(&app).into();
        if opened.send(Ok((app.clone(), strategy.clone()))).is_err() {
            return;
        }
        let work = async {
            if self.go.wait_for(|go| *go).await.is_ok() {
                run_clients(&self.shared, &app, &strategy).await;
            }
            self.switch.mark_done();
            // Stay up for the others, as a process would.
            std::future::pending().await
        };
        tokio::select! { biased; () = self.switch.reach(State::Killed) => app.close(), () = work => {} }
    }
}

impl Drop for Life {
    /// After a panic too, nobody must be left waiting for this instance.
    fn drop(&mut self) {
        self.switch.kill();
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
