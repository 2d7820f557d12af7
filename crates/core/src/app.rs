//! One app instance: a pool, Redis nodes and a meter, shared with no other.

use std::hash::Hasher;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use deadpool::managed::{Manager, Metrics, Object, Pool, PoolError, RecycleResult};
use futures::FutureExt;
use futures::future::try_join_all;
use sqlx::postgres::PgConnectOptions;
use sqlx::{ConnectOptions, PgConnection};
use tokio::runtime::Handle;
use tokio::task::JoinHandle;
use tokio::time::timeout_at;

use crate::sql::Statement;
use crate::{Keeper, Meter};

pub struct AppSettings {
    /// From 1.
    pub number: u32,
    /// Sets this run's Redis keys and advisory locks apart from all others on the same servers.
    pub namespace: String,
    pub postgres: PgConnectOptions,
    pub pool: u32,
    pub redis: Vec<redis::Client>,
    pub lease: Duration,
    /// The round trip that the lab adds, which a time-out must allow for.
    pub rtt: Duration,
    pub keeper: Option<Arc<dyn Keeper>>,
}

pub struct App {
    pub settings: AppSettings,
    pub meter: Meter,
    pub(crate) pool: Pool<Connector>,
    runtime: Handle,
    rehearsing: AtomicBool,
    tokens: AtomicU64,
}

impl App {
    /// Opens the whole pool. The instance lives on the runtime that calls this.
    pub async fn open(settings: AppSettings) -> Result<Arc<Self>, PoolError<sqlx::Error>> {
        let postgres = settings.postgres.clone().application_name(&settings.name());
        let pool = Pool::builder(Connector(postgres)).max_size(settings.pool as usize);
        let pool = pool.build().expect("a pool without time-outs needs no runtime");
        try_join_all((0..settings.pool).map(|_| pool.get())).await?;
        Ok(Arc::new(Self {
            settings,
            meter: Meter::default(),
            pool,
            runtime: Handle::current(),
            rehearsing: AtomicBool::new(false),
            tokens: AtomicU64::new(0),
        }))
    }

    /// A cheap query that has nothing to do with any lock, but needs the same pool.
    /// Says whether it was served in time.
    pub async fn bystander(&self, deadline: Instant) -> bool {
        let Ok(Ok(mut connection)) = timeout_at(deadline.into(), self.pool.get()).await else {
            return false;
        };
        let served = sqlx::query("SELECT 1").execute(&mut *connection).await.is_ok();
        if !served {
            drop(Object::take(connection));
        }
        served
    }

    /// Closes each connection as soon as no task has it, whatever state it is in.
    pub fn close(&self) {
        self.pool.close();
    }

    pub fn connections_in_use(&self) -> u64 {
        let status = self.pool.status();
        (status.size - status.available) as u64
    }

    /// In a rehearsal every commit becomes a rollback, and the gate neither meters nor reports.
    /// It prepares statements and opens connections, and leaves the data as it was.
    pub fn rehearse(&self, on: bool) {
        self.rehearsing.store(on, Relaxed);
    }

    pub(crate) fn is_rehearsing(&self) -> bool {
        self.rehearsing.load(Relaxed)
    }

    pub fn redis_key(&self, key: &str) -> String {
        format!("{}:{key}", self.settings.namespace)
    }

    /// The number that stands for `key` in PostgreSQL's advisory locks, which span the database.
    pub fn advisory_key(&self, key: &str) -> i64 {
        let mut hash = fnv::FnvHasher::default();
        hash.write(self.settings.namespace.as_bytes());
        hash.write(key.as_bytes());
        hash.finish() as i64
    }

    /// Waits for `key`'s advisory lock, which lasts until the transaction ends.
    pub fn advisory_lock(&self, key: &str) -> Statement {
        Statement::new("SELECT pg_advisory_xact_lock($1)", [self.advisory_key(key)])
    }

    /// A value that no other holder of a lock has had or will have in this run.
    pub fn new_token(&self) -> String {
        format!("token-{}.{}", self.settings.number, self.tokens.fetch_add(1, Relaxed) + 1)
    }

    /// Runs a task that dies with the app instance.
    pub fn spawn<T: Send + 'static>(
        &self,
        task: impl Future<Output = T> + Send + 'static,
    ) -> JoinHandle<T> {
        self.runtime.spawn(task)
    }
}

impl AppSettings {
    /// The instance's `application_name` in PostgreSQL, and its channel in Redis.
    pub fn name(&self) -> String {
        format!("{}:app-{}", self.namespace, self.number)
    }
}

/// sqlx's own pool pings on every release, a round trip that HikariCP and pgbench do not pay.
pub(crate) struct Connector(PgConnectOptions);

impl Manager for Connector {
    type Type = PgConnection;
    type Error = sqlx::Error;

    fn create(&self) -> impl Future<Output = Result<PgConnection, sqlx::Error>> + Send {
        // Boxed, or every taking of a connection would carry room for opening one.
        self.0.connect().boxed()
    }

    async fn recycle(&self, _: &mut PgConnection, _: &Metrics) -> RecycleResult<sqlx::Error> {
        Ok(())
    }
}
