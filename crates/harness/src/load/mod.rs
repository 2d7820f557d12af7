//! A checked run under load.

mod clients;
mod instance;
mod monitor;
mod schedule;
mod summary;
pub(crate) mod tally;

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures::future::{BoxFuture, try_join_all};
use locklab_results::{Moment, Run};
use locklab_servers::{Delayed, Servers};
use sqlx::{Connection, Executor, PgConnection};
use tokio::sync::watch;

use self::instance::Instance;
pub(crate) use self::instance::Switch;
use self::monitor::Monitor;
use self::schedule::Schedule;
use self::tally::Tally;
use crate::faults::Injection;
use crate::{Stage, Trial};

pub async fn run(servers: &Arc<Servers>, trial: Trial) -> Result<Run> {
    Running::start(servers, trial).await?.finish().await
}

/// What the clients of all app instances share. It is the lab's, and no strategy sees it.
pub(crate) struct Shared {
    pub stage: Stage,
    schedule: Schedule,
    tally: Mutex<Tally>,
}

impl Shared {
    pub fn tally(&self) -> MutexGuard<'_, Tally> {
        self.tally.lock().unwrap()
    }
}

/// A run in progress. Dropping it stops the app instances where they are.
pub struct Running {
    shared: Arc<Shared>,
    instances: Vec<Instance>,
    monitor: Monitor,
    injection: Option<Injection>,
    rtt: Duration,
    _proxies: Option<Delayed>,
    long_transaction: Option<PgConnection>,
}

impl Running {
    /// Sets up a fresh schema, opens and warms the pools, and starts the load.
    pub async fn start(servers: &Arc<Servers>, trial: Trial) -> Result<Self> {
        Self::start_after(servers, trial, Box::pin(async {})).await
    }

    /// Awaits `ready` between the set-up and the load, so that several runs can start together.
    pub async fn start_after(
        servers: &Arc<Servers>,
        trial: Trial,
        ready: BoxFuture<'_, ()>,
    ) -> Result<Self> {
        let load = trial.load.clone();
        let mut injection = Injection::plan(servers, &trial).await?;
        let stage = Stage::set_up(servers, trial).await?;
        let (schedule, tally) = (Schedule::new(&stage.trial), Mutex::new(Tally::new(&stage.trial)));
        let shared = Arc::new(Shared { stage, schedule, tally });

        let proxies = if load.rtt.is_zero() { None } else { Some(servers.delayed().await?) };
        let settings = |number, keeper| {
            let mut settings = shared.stage.app_settings(number, keeper);
            if let Some(proxies) = &proxies {
                (settings.postgres, settings.redis) =
                    (proxies.postgres(settings.postgres), proxies.redis());
            }
            settings
        };
        let (go, wait_for_go) = watch::channel(false);
        let launch = |number| {
            let switch = Switch::default();
            let keeper =
                injection.as_ref().map(|injection| injection.keeper(number, switch.clone()));
            Instance::launch(shared.clone(), settings(number, keeper), switch, wait_for_go.clone())
        };
        let instances = try_join_all((1..=load.busy_apps()).map(launch)).await?;
        // One after another, so that on a hot key each gets the lock.
        for instance in &instances {
            instance.rehearse().await?;
        }

        let mut probe = PgConnection::connect_with(&settings(0, None).postgres).await?;
        if let Some(proxies) = &proxies {
            proxies.set_round_trip(load.rtt);
        }
        let rtt = round_trip(&mut probe).await?;
        let long_transaction =
            if load.long_transaction { Some(open_snapshot(&shared.stage).await?) } else { None };

        ready.await;
        shared.tally().start(Instant::now());
        let monitor = Monitor::start(
            shared.clone(),
            instances.iter().map(|instance| instance.app.clone()).collect(),
        )?;
        go.send_replace(true);
        if let Some(injection) = &mut injection {
            injection.begin(shared.clone());
        }
        Ok(Self { shared, instances, monitor, injection, rtt, _proxies: proxies, long_transaction })
    }

    /// The run so far, at most a few hundred moments.
    pub fn moments(&self) -> Vec<Moment> {
        self.monitor.moments()
    }

    /// How much of the load has been issued, from 0 to 1.
    pub fn progress(&self) -> f64 {
        self.shared.tally().progress()
    }

    /// Waits until `count` more requests are applied, and says how long that took.
    /// None if the load ends first.
    pub async fn time_to_apply(&self, count: u64) -> Option<Duration> {
        let (began, reached) = (Instant::now(), self.shared.tally().alarm_after(count));
        tokio::select! {
            reached = reached => Some(reached.ok()? - began),
            () = self.drained() => None,
        }
    }

    /// Issues no more requests, and ends the timed window now.
    pub fn stop(&self) {
        self.shared.tally().stop(Instant::now());
    }

    /// Returns when every request has its answer.
    pub async fn drained(&self) {
        for instance in &self.instances {
            instance.switch.wait_until_done().await;
        }
    }

    /// Lets the load end, checks the data and removes the schema.
    pub async fn finish(mut self) -> Result<Run> {
        self.drained().await;
        self.stop();
        let watched = self.monitor.finish();
        let holder_kept = match self.injection.take() {
            Some(injection) => Some(injection.finish().await),
            None => None,
        };
        let apps: Vec<_> = self.instances.iter().map(|instance| instance.app.clone()).collect();
        for instance in self.instances {
            instance.shut_down()?;
        }
        drop(self.long_transaction);

        let Shared { stage, schedule, tally } =
            Arc::into_inner(self.shared).context("an app instance is still running")?;
        let tally = tally.into_inner().unwrap();
        let judgement = stage.judge(&tally.ledger).await?;
        let mut run = summary::summarise(&stage, &tally, &apps, judgement, watched);
        stage.remove().await?;
        run.measured_rtt_ms = milliseconds(self.rtt);
        run.fault =
            holder_kept.transpose()?.map(|kept| summary::fault_effect(&tally, &schedule, kept));
        Ok(run)
    }
}

/// The median of a few empty exchanges.
async fn round_trip(db: &mut PgConnection) -> Result<Duration> {
    let mut times = [Duration::ZERO; 5];
    for time in &mut times {
        let began = Instant::now();
        db.ping().await?;
        *time = began.elapsed();
    }
    times.sort();
    Ok(times[2])
}

/// While this snapshot is open, PostgreSQL can clean up no row version that came after it.
async fn open_snapshot(stage: &Stage) -> Result<PgConnection> {
    let mut db = stage.connect().await?;
    db.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1").await?;
    Ok(db)
}

fn milliseconds(time: Duration) -> f64 {
    time.as_secs_f64() * 1e3
}
