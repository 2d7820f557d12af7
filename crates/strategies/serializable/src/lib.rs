//! SERIALIZABLE: write the code as if alone, and let PostgreSQL abort what could not have been.
//!
//! - **Guarantee:** the committed transactions match some serial order, missing rows included,
//!   provided that all of them use this level.
//! - **Cost:** aborts and retries. It tracks index pages, so neighbouring keys collide too.
//! - **How it fails:** the loser has already done its work, an outside call included.

use locklab_core::prelude::*;

pub const SERIALIZABLE: Recipe = Recipe {
    name: "serializable",
    summary: "Run at SERIALIZABLE, and retry when PostgreSQL aborts.",
    redis: RedisUse::None,
    fit: |shape| match shape.calls_out {
        true => Fit::Breaks("The abort undoes the loser's row, but not its outside call."),
        false => Fit::Holds("PostgreSQL aborts one of the two, and it starts again."),
    },
    schema: None,
    start: |_| Box::new(Serializable),
};

struct Serializable;

#[async_trait]
impl Strategy for Serializable {
    async fn attempt(&self, client: &Client, job: &Job) -> Attempt {
        let mut db = client.connection().await?;
        db.send(Begin, "BEGIN ISOLATION LEVEL SERIALIZABLE").await?;
        job.run_and_commit(&mut db).await
    }
}
