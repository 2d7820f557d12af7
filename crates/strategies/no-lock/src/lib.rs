//! The control: a plain transaction at READ COMMITTED.
//!
//! - **Guarantee:** none. A transaction makes the writes all-or-nothing; it does not keep two
//!   requests from reading the same thing.
//! - **Cost:** none, so it shows what the others pay.
//! - **How it fails:** both read, both decide, both write. Where it holds, the load was too light
//!   to test any lock.

use locklab_core::prelude::*;

pub const NO_LOCK: Recipe = Recipe {
    name: "no-lock",
    summary: "A plain transaction: the control.",
    redis: RedisUse::None,
    fit: |_| Fit::Breaks("Two requests read the same state, and both act on it."),
    schema: None,
    start: |_| Box::new(NoLock),
};

struct NoLock;

#[async_trait]
impl Strategy for NoLock {
    async fn attempt(&self, client: &Client, job: &Job) -> Attempt {
        let mut db = client.connection().await?;
        db.send(Begin, "BEGIN").await?;
        job.run_and_commit(&mut db).await
    }
}
