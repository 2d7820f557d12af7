//! Hold the lock on one pooled connection and work on a second, as a lock helper with its own
//! transaction does. Once waiters fill the pool, the holder cannot get its second connection, and
//! everyone waits for the deadline.

use locklab_core::prelude::*;

pub const ADVISORY_TWO_CONNECTIONS: Recipe = Recipe {
    name: "advisory-two-connections",
    summary: "Hold an advisory lock on one pooled connection and work on another: a mistake.",
    fit: |_| {
        Fit::Holds(
            "The data stays right, but the waiters take the connection that the holder needs.",
        )
    },
    start: |_| Box::new(TwoConnections),
    ..crate::ADVISORY
};

struct TwoConnections;

#[async_trait]
impl Strategy for TwoConnections {
    async fn attempt(&self, client: &Client, job: &Job) -> Attempt {
        let mut lock_db = client.connection().await?;
        lock_db.send(Begin, "BEGIN").await?;
        for key in job.keys() {
            lock_db.send(Lock, client.app.advisory_lock(key)).await?;
        }
        let attempt = job.transaction(client).await;
        // The outcome stands even if this fails: a lost connection unlocks too.
        let _ = lock_db.send(Rollback, "ROLLBACK").await;
        attempt
    }
}
