//! The tables, the two clients and the lab's own connections, kept from one schedule to the next.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use locklab_core::AppSettings;
use locklab_results::Side;
use locklab_servers::Servers;
use sqlx::{AssertSqlSafe, Executor, PgConnection};

use super::actor::Actor;
use super::director::Director;
use super::leases::Leases;
use super::masks::Masks;
use super::take::{Schedule, Take};
use super::undo;
use super::watch::{self, DeadlockTimeout};
use super::wording::Wording;
use crate::{Judgement, Stage, Told, Trial};

pub struct Arena {
    pub stage: Stage,
    pub actors: [Actor; 2],
    pub db: PgConnection,
    pub leases: Leases,
    /// How long a wait is left alone before the next step.
    pub patience: Duration,
    servers: Arc<Servers>,
    deadlock_timeout: DeadlockTimeout,
    undo: Option<String>,
    is_used: bool,
}

impl Arena {
    pub async fn set_up(servers: &Arc<Servers>, trial: Trial) -> Result<Self> {
        let stage = Stage::set_up(servers, trial).await?;
        let mut db = stage.connect().await?;
        db.execute("SET synchronous_commit = off").await?;
        let deadlock_timeout = watch::deadlock_timeout(&mut db).await?;
        let undo = undo::prepare(&mut db).await?;
        stage.show_ledger(&mut db, &[Told::Unknown; 2]).await?;

        let launch = |side| Actor::launch(&stage, settings(&stage, side, deadlock_timeout));
        let (a, b) = tokio::try_join!(launch(Side::A), launch(Side::B))?;
        let leases = Leases::on(&a.app.settings, stage.redis_nodes()).await?;
        Ok(Self {
            stage,
            actors: [a, b],
            db,
            leases,
            patience: Duration::ZERO,
            servers: servers.clone(),
            deadlock_timeout,
            undo,
            is_used: false,
        })
    }

    /// PostgreSQL looks for a deadlock once, `deadlock_timeout` after a wait begins. If that has
    /// passed for the earlier waiter, the client that closes the cycle loses. Letting it pass
    /// takes time, so that starts only once a deadlock has ended the other way.
    pub async fn play(&mut self, schedule: Schedule) -> Result<Take> {
        loop {
            self.reset().await?;
            if let Some(take) = Director::new(self, schedule).play().await? {
                return Ok(take);
            }
            self.patience = (2 * self.patience).max(self.deadlock_timeout.time.mul_f32(1.2));
            ensure!(
                self.patience < self.stage.trial.load.deadline / 2,
                "cannot step a deadlock with a deadlock_timeout of {:?}; lower it, or let the role set it",
                self.deadlock_timeout.time
            );
        }
    }

    async fn reset(&mut self) -> Result<()> {
        if std::mem::replace(&mut self.is_used, true) && !self.take_back().await? {
            let fresh = Self::set_up(&self.servers, self.stage.trial.clone()).await?;
            let fresh = Self { patience: self.patience, is_used: true, ..fresh };
            std::mem::replace(self, fresh).remove().await?;
        }
        Ok(())
    }

    /// Takes back the last schedule. False where only a new set-up will do.
    async fn take_back(&mut self) -> Result<bool> {
        let Some(undo) = self.undo.clone() else { return Ok(false) };
        if self.db.execute(AssertSqlSafe(undo)).await.is_err() {
            return Ok(false);
        }
        self.stage.service = Arc::default();
        self.leases.end_all().await?;
        for (side, actor) in Side::BOTH.into_iter().zip(&mut self.actors) {
            if !actor.is_alive() {
                let settings = settings(&self.stage, side, self.deadlock_timeout);
                *actor = Actor::launch(&self.stage, settings).await?;
            }
        }
        Ok(true)
    }

    pub async fn judge(&mut self, told: [Told; 2]) -> Result<Judgement> {
        let calls: Vec<i64> = self.stage.service.calls().into_iter().map(|n| n as i64).collect();
        let sql = "WITH told AS (UPDATE lab_request SET told = ($1::text[])[n]), old AS (DELETE FROM lab_call)
                   INSERT INTO lab_call SELECT unnest($2)";
        sqlx::query(sql).bind(told.map(<&str>::from)).bind(calls).execute(&mut self.db).await?;
        self.stage.check(&mut self.db, &told).await
    }

    pub fn wording(&mut self) -> Wording<'_> {
        let keys = [1, 2].map(|n| self.stage.trial.request(n).keys).concat();
        Wording { db: &mut self.db, masks: Masks::new(&self.actors[0].app, keys) }
    }

    pub async fn remove(self) -> Result<()> {
        drop((self.actors, self.db));
        self.stage.remove().await
    }
}

fn settings(stage: &Stage, side: Side, deadlock_timeout: DeadlockTimeout) -> AppSettings {
    let mut settings = stage.app_settings(side as u32 + 1, None);
    // Nothing is timed and no server crashes, so nobody need wait for the disk.
    settings.postgres = settings.postgres.options([("synchronous_commit", "off")]);
    if deadlock_timeout.may_set {
        let millis = deadlock_timeout.time.as_millis();
        settings.postgres = settings.postgres.options([("deadlock_timeout", millis)]);
    }
    settings
}
