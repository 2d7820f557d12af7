//! One of the two clients: an app instance whose gate opens only when the director says so.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

use anyhow::{Context, Result, anyhow};
use async_trait::async_trait;
use locklab_core::Step::{Begin, Commit, Rollback};
use locklab_core::sql::Answer;
use locklab_core::{App, AppSettings, Attempt, Client, Command, Keeper, Reply, Sent};
use locklab_core::{Setback, Strategy};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::{mpsc, oneshot};

use super::take::{Heard, Order, Words};
use crate::{Stage, serve};

pub enum Event {
    AtGate(Order, oneshot::Sender<Leave>),
    Heard(Heard),
    Ended(Result<Attempt>),
}

/// How a client leaves the gate.
#[derive(PartialEq)]
pub enum Leave {
    GoOn,
    /// As if its deadline had passed during the step.
    TimeOut,
}

pub struct Actor {
    pub app: Arc<App>,
    pub events: mpsc::UnboundedReceiver<Event>,
    gate: Arc<Gate>,
    strategy: Arc<dyn Strategy>,
    life: Life,
}

/// A runtime of its own, so that the instance can die like a process: no clean-up task runs.
struct Life(Option<Runtime>);

struct Gate {
    events: mpsc::UnboundedSender<Event>,
    timed_out: AtomicBool,
}

impl Actor {
    pub async fn launch(stage: &Stage, settings: AppSettings) -> Result<Self> {
        let (sender, events) = mpsc::unbounded_channel();
        let gate = Arc::new(Gate { events: sender, timed_out: AtomicBool::new(false) });
        let settings = AppSettings { keeper: Some(gate.clone()), ..settings };
        let start = stage.trial.strategy.start;

        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        let opened = runtime.spawn(async move {
            let app = App::open(settings).await.context("could not open the connection pool")?;
            anyhow::Ok((start(&app).into(), app))
        });
        let life = Life(Some(runtime));
        let (strategy, app) = opened.await??;
        Ok(Self { app, events, gate, strategy, life })
    }

    /// Starts on this client's request. It gets no further than the gate.
    pub fn start(&self, stage: &Stage) {
        let request = self.app.settings.number.into();
        let deadline = Instant::now() + stage.trial.load.deadline;
        let client = Client { app: self.app.clone(), request, deadline };
        let (strategy, job, gate) = (self.strategy.clone(), stage.job(request), self.gate.clone());
        let served = self.app.spawn(async move { serve(&*strategy, &client, &job, drop).await });
        self.app.spawn(async move {
            gate.report(Event::Ended(served.await.map_err(|error| anyhow!(error))));
        });
    }

    pub fn kill(&mut self) {
        self.app.close();
        self.life = Life(None);
    }

    pub fn is_alive(&self) -> bool {
        self.life.0.is_some()
    }
}

impl Drop for Actor {
    fn drop(&mut self) {
        self.kill();
    }
}

impl Drop for Life {
    fn drop(&mut self) {
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}

impl Gate {
    fn report(&self, event: Event) {
        // Nobody listens once the race is over.
        let _ = self.events.send(event);
    }
}

#[async_trait]
impl Keeper for Gate {
    fn steps(&self) -> bool {
        true
    }

    async fn before(&self, command: &Command<'_>) {
        let (leave, may_leave) = oneshot::channel();
        self.report(Event::AtGate(Order { step: command.step, words: words(command.sent) }, leave));
        match may_leave.await {
            Ok(leave) => self.timed_out.store(leave == Leave::TimeOut, Relaxed),
            Err(_) => std::future::pending().await,
        }
    }

    async fn after(&self, command: &Command<'_>, reply: Reply<'_>) -> Result<(), Setback> {
        self.report(Event::Heard(match reply {
            Reply::Sql(_) if matches!(command.step, Begin | Commit | Rollback) => Heard::Nothing,
            Reply::Sql(answer) => heard(answer),
            Reply::Done => Heard::Nothing,
            Reply::Text(text) => Heard::Text(text),
            Reply::Failed(setback) => Heard::Failed(setback.clone()),
        }));
        if self.timed_out.load(Relaxed) { Err(Setback::TimedOut) } else { Ok(()) }
    }
}

fn words(sent: Sent<'_>) -> Words {
    match sent {
        Sent::Sql(statement) => Words::Sql(statement.clone()),
        Sent::Implicit(statement) => Words::Implicit(statement.clone()),
        Sent::Local(what) => Words::Local(what.to_owned()),
        Sent::Redis(command, nodes) => {
            let text = |arg| match arg {
                redis::Arg::Simple(bytes) => Some(String::from_utf8_lossy(bytes).into_owned()),
                _ => None,
            };
            Words::Redis { args: command.args_iter().filter_map(text).collect(), nodes }
        }
    }
}

fn heard(answer: &Answer) -> Heard {
    let rows = answer.rows.iter();
    let rows = rows.map(|row| row.columns().map(|(name, cell)| (name.to_owned(), cell)).collect());
    if answer.rows.is_empty() {
        Heard::Changed(answer.affected)
    } else {
        Heard::Rows(rows.collect())
    }
}
