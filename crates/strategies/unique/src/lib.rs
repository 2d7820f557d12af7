//! A unique constraint: let everyone insert, and let the index pick one.
//!
//! - **Guarantee:** one row a key, whatever the application does and whichever server fails.
//! - **Cost:** an index, and the losers' work is wasted. A second insert waits for the first
//!   one's transaction.
//! - **How it fails:** it guards the row alone. What a loser did before its insert, such as an
//!   outside call, stays done.

mod catch;
mod claim_first;

pub use catch::UNIQUE_CATCH;
pub use claim_first::UNIQUE_CLAIM_FIRST;
use locklab_core::prelude::*;

pub const UNIQUE: Recipe = Recipe {
    name: "unique",
    summary: "Insert with ON CONFLICT DO NOTHING against a unique index.",
    redis: RedisUse::None,
    fit,
    schema: Some(unique_index),
    start: |_| Box::new(Unique),
};

const NO_NEW_ROW: Fit =
    Fit::NotApplicable("The request creates no row for a unique index to guard.");

fn fit(shape: &Shape) -> Fit {
    match shape {
        _ if !shape.creates_row() => NO_NEW_ROW,
        Shape { calls_out: true, .. } => {
            Fit::Breaks("The index allows one row, but both have called out by then.")
        }
        Shape { rivals_across_rows: true, .. } => Fit::GUARDS_ONE_ROW,
        _ => Fit::Holds("The index lets one insert through."),
    }
}

fn unique_index(shape: &Shape) -> String {
    let Rows::New { identity } = &shape.rows else { unreachable!("the fit asks for a new row") };
    format!("CREATE UNIQUE INDEX ON {} ({identity})", shape.table)
}

struct Unique;

#[async_trait]
impl Strategy for Unique {
    async fn attempt(&self, client: &Client, job: &Job) -> Attempt {
        let mut db = client.connection().await?;
        db.send(Begin, "BEGIN").await?;
        let decision = job.read(&mut db).await?;
        let outcome = job.act(&mut db, decision.writing_with("ON CONFLICT DO NOTHING")).await?;
        db.send(Commit, "COMMIT").await?;
        Ok(outcome)
    }
}
