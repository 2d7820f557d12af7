//! Redlock with a fencing token, so that the database refuses a holder who has been overtaken.
//!
//! The token comes from PostgreSQL, since a counter in Redis can go back when Redis loses data.
//! It is stamped before the read: checked at the write alone, a late holder could still write
//! between the next holder's read and write. Redis then only keeps the crowd away; the safety is
//! the database's. The price is two more statements. An outside call is not fenced.

use locklab_core::prelude::*;
use locklab_core::sql::Value;

use crate::leases::Leases;

pub const REDLOCK_FENCED: Recipe = Recipe {
    name: "redlock-fenced",
    summary: "The tuned Redlock, with a token that the database stamps at the read and checks at the write.",
    fit: |_| {
        Fit::Holds(
            "The lock wraps the transaction, and the database refuses a holder who was overtaken.",
        )
    },
    // Unlogged, to spare a disk flush: a crash that empties it also ends every holder's transaction.
    schema: Some(|_| {
        "CREATE UNLOGGED TABLE fence (key text PRIMARY KEY, token bigint NOT NULL)".into()
    }),
    start: |app| Box::new(RedlockFenced(Leases::new(app))),
    ..crate::REDLOCK_TUNED
};

const STAMP: &str = "INSERT INTO fence VALUES ($1, 1) ON CONFLICT (key) DO UPDATE SET token = fence.token + 1 RETURNING token";
/// The row lock makes the next stamp, and so the next read, wait for our COMMIT.
const CHECK: &str = "SELECT token FROM fence WHERE key = $1 AND token = $2 FOR UPDATE";

struct RedlockFenced(Leases);

#[async_trait]
impl Strategy for RedlockFenced {
    async fn attempt(&self, client: &Client, job: &Job) -> Attempt {
        let held = self.0.lock(client, &job.sorted_keys()).await?;
        let attempt = fenced_transaction(client, job).await;
        self.0.unlock(client, held).await;
        attempt
    }
}

async fn fenced_transaction(client: &Client, job: &Job) -> Attempt {
    let mut db = client.connection().await?;
    let mut checks = Vec::new();
    for key in job.sorted_keys() {
        // Outside the transaction, or the stamp would be a row lock that a stalled holder keeps.
        let token = db
            .send(Lock, Statement::new(STAMP, [key]))
            .await?
            .value()
            .expect("the stamp returns its token");
        checks.push(Statement::new(CHECK, [Value::from(key), Value::Int(token)]));
    }

    db.send(Begin, "BEGIN").await?;
    let mut outcome = Outcome::Declined;
    if let Decision::Apply { writes, .. } = job.read(&mut db).await? {
        job.work(client).await?;
        for check in checks {
            if db.send(Write, check).await?.rows.is_empty() {
                db.send(Rollback, "ROLLBACK").await?;
                return Err(Setback::Retry(Cause::LeaseLost));
            }
        }
        outcome = job.write(&mut db, writes).await?;
    }
    db.send(Commit, "COMMIT").await?;
    Ok(outcome)
}
