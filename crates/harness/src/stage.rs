//! A fresh schema with a trial's tables in it, and the settings of the app instances that use it.

use std::fmt::Write;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use locklab_core::{AppSettings, Job, Keeper, RedisUse, Service, Workload};
use locklab_servers::{Scratch, Servers};
use sqlx::{AssertSqlSafe, ConnectOptions, Executor, PgConnection};

use crate::Trial;

pub struct Stage {
    pub trial: Trial,
    pub service: Arc<Service>,
    scratch: Scratch,
    redis: Vec<redis::Client>,
}

impl Stage {
    pub async fn set_up(servers: &Servers, trial: Trial) -> Result<Self> {
        trial.validate()?;
        let (apps, pool) = (trial.load.busy_apps(), trial.load.pool);
        let (needed, free) = (apps * pool + 3, servers.free_connections().await?);
        ensure!(
            needed <= free,
            "{apps} app instances with a pool of {pool} need {needed} connections, the lab's own included, \
             but max_connections and the role's limit leave {free}; lower --apps or --pool"
        );
        let redis = servers.redis();
        let uses_redis = trial.strategy.redis != RedisUse::None;
        ensure!(!uses_redis || !redis.is_empty(), "{} needs Redis", trial.strategy.name);

        let service = Arc::new(Service::new(trial.load.idempotent));
        let stage = Self { trial, service, scratch: servers.scratch().await?, redis };
        let name = stage.trial.workload.name();
        stage.create_tables().await.with_context(|| format!("the set-up of {name} failed"))?;
        Ok(stage)
    }

    async fn create_tables(&self) -> Result<()> {
        let (workload, mut db) = (&self.trial.workload, self.connect().await?);
        keep_out_of_other_schemas(&**workload, &mut db).await?;
        // The set-up need not survive a crash until the first request commits, which flushes it too.
        db.execute("SET synchronous_commit = off").await?;
        if workload.needs_plan() {
            self.copy_requests(
                &mut db,
                "lab_plan",
                (0..self.trial.most_requests()).map(|_| "planned"),
            )
            .await?;
        }
        db.execute(AssertSqlSafe(workload.setup(&self.trial.inputs()))).await?;
        if let Some(schema) = self.trial.strategy.schema {
            db.execute(AssertSqlSafe(schema(workload.shape()))).await?;
        }
        // A table that is still empty stays unanalysed, or the planner would keep scanning it as it grows.
        let filled = "SELECT string_agg(oid::regclass::text, ', ') FROM pg_class WHERE relkind = 'r' \
                      AND relnamespace = current_schema()::regnamespace AND pg_relation_size(oid) > 0";
        if let Some(tables) =
            sqlx::query_scalar::<_, Option<String>>(filled).fetch_one(&mut db).await?
        {
            db.execute(AssertSqlSafe(format!("ANALYZE {tables}"))).await?;
        }
        Ok(())
    }

    /// Makes a temporary table of requests 1, 2, ... with their parameters and a `told` column.
    pub(crate) async fn copy_requests(
        &self,
        db: &mut PgConnection,
        table: &str,
        told: impl Iterator<Item = &'static str>,
    ) -> Result<()> {
        let columns: String = self
            .trial
            .request(1)
            .parameters
            .iter()
            .map(|(name, _)| format!("{name} bigint, "))
            .collect();
        db.execute(AssertSqlSafe(format!(
            "CREATE TEMP TABLE {table} (n bigint, {columns} told text)"
        )))
        .await?;
        let mut copy = db.copy_in_raw(&format!("COPY {table} FROM STDIN")).await?;
        let mut lines = String::new();
        for (n, told) in (1..).zip(told) {
            write!(lines, "{n}")?;
            for (_, value) in self.trial.request(n).parameters {
                write!(lines, "\t{value}")?;
            }
            writeln!(lines, "\t{told}")?;
            if lines.len() > 1 << 18 {
                copy.send(std::mem::take(&mut lines).into_bytes()).await?;
            }
        }
        copy.send(lines.into_bytes()).await?;
        copy.finish().await?;
        Ok(())
    }

    /// A connection of the lab's own, outside every pool.
    pub async fn connect(&self) -> Result<PgConnection> {
        Ok(self.scratch.postgres().connect().await?)
    }

    pub fn app_settings(&self, number: u32, keeper: Option<Arc<dyn Keeper>>) -> AppSettings {
        let load = &self.trial.load;
        // The time-out is the server's: a client that merely stops waiting does not stop a statement.
        let timeouts = [
            ("statement_timeout", Some(load.deadline)),
            ("idle_in_transaction_session_timeout", load.idle_timeout),
            ("deadlock_timeout", load.deadlock_timeout),
        ];
        let timeouts =
            timeouts.into_iter().filter_map(|(name, time)| Some((name, time?.as_millis())));
        AppSettings {
            number,
            namespace: self.scratch.name().to_owned(),
            // A server's own default could be another level, under which the locks mean something else.
            postgres: self
                .scratch
                .postgres()
                .options(timeouts)
                .options([("default_transaction_isolation", "read committed")]),
            pool: load.pool,
            redis: self.redis.clone(),
            lease: load.lease(),
            rtt: load.rtt,
            keeper,
        }
    }

    pub fn job(&self, n: u64) -> Job {
        Job::new(
            self.trial.workload.clone(),
            self.trial.request(n),
            self.trial.load.hold,
            self.service.clone(),
        )
    }

    /// A job that takes no time and whose outside call goes nowhere.
    pub(crate) fn rehearsal_job(&self) -> Job {
        Job::new(self.trial.workload.clone(), self.trial.request(1), Duration::ZERO, Arc::default())
    }

    pub fn redis_nodes(&self) -> usize {
        match self.trial.strategy.redis {
            RedisUse::None => 0,
            RedisUse::OneNode => 1,
            RedisUse::AllNodes => self.redis.len(),
        }
    }

    pub async fn remove(self) -> Result<()> {
        self.scratch.remove().await
    }
}

/// Comes before any SQL of the workload is sent.
pub async fn keep_out_of_other_schemas(
    workload: &dyn Workload,
    db: &mut PgConnection,
) -> Result<()> {
    let schemas =
        sqlx::query_scalar("SELECT nspname::text FROM pg_namespace").fetch_all(db).await?;
    workload.keep_out_of(&schemas)
}
