//! What PostgreSQL says about the two clients, asked on a connection of the lab's own.

use std::time::Duration;

use anyhow::Result;
use locklab_core::App;
use sqlx::{Executor, PgConnection};

pub const POLL_EVERY: Duration = Duration::from_millis(1);

/// Whether `waiter` waits for a lock that `holder` keeps. A holder that is itself busy does not
/// count: it may be about to let go, or the two are deadlocked and the server will end that.
pub async fn is_blocked(db: &mut PgConnection, waiter: &App, holder: &App) -> Result<bool> {
    let sql = "SELECT EXISTS (
                 SELECT FROM pg_stat_get_activity(NULL) WHERE CASE WHEN application_name = $1
                 THEN pg_blocking_pids(pid) && ARRAY(SELECT pid FROM pg_stat_get_activity(NULL)
                                                     WHERE application_name = $2 AND state <> 'active')
                 END)";
    let query = sqlx::query_scalar(sql).bind(waiter.settings.name()).bind(holder.settings.name());
    Ok(query.fetch_one(db).await?)
}

/// Ends a blocked statement with the error that `statement_timeout` would give it.
pub async fn cancel(db: &mut PgConnection, app: &App) -> Result<()> {
    let sql = "SELECT pg_cancel_backend(pid) FROM pg_stat_activity
               WHERE application_name = $1 AND wait_event_type = 'Lock'";
    sqlx::query(sql).bind(app.settings.name()).execute(db).await?;
    Ok(())
}

/// Waits until the server has noticed a dead instance's closed sockets, and freed its locks.
pub async fn until_gone(db: &mut PgConnection, app: &App) -> Result<()> {
    let sql = "SELECT EXISTS (SELECT FROM pg_stat_get_activity(NULL) WHERE application_name = $1)";
    while sqlx::query_scalar(sql).bind(app.settings.name()).fetch_one(&mut *db).await? {
        tokio::time::sleep(POLL_EVERY).await;
    }
    Ok(())
}

/// The clients' `deadlock_timeout`: a short one, or the server's own if the role may not set it.
pub async fn deadlock_timeout(db: &mut PgConnection) -> Result<DeadlockTimeout> {
    let may_set = db.execute("SET deadlock_timeout = '10ms'").await.is_ok();
    let sql =
        "SELECT (1000 * extract(epoch FROM current_setting('deadlock_timeout')::interval))::bigint";
    let millis: i64 = sqlx::query_scalar(sql).fetch_one(db).await?;
    Ok(DeadlockTimeout { time: Duration::from_millis(millis as u64), may_set })
}

#[derive(Clone, Copy)]
pub struct DeadlockTimeout {
    pub time: Duration,
    pub may_set: bool,
}
