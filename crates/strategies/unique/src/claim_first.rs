//! Commit the row first, as a claim, and call out only if it is ours.
//!
//! The call happens at most once. A crash between the claim and the call loses it.

use locklab_core::prelude::*;

pub const UNIQUE_CLAIM_FIRST: Recipe = Recipe {
    name: "unique-claim-first",
    summary: "Commit a claim against a unique index, then call out.",
    fit: |shape| match shape {
        _ if !shape.creates_row() => crate::NO_NEW_ROW,
        Shape { calls_out: true, rivals_across_rows: true, .. } => Fit::GUARDS_ONE_ROW,
        Shape { calls_out: true, .. } => {
            Fit::Holds("Only the request whose claim is committed calls out.")
        }
        _ => Fit::NotApplicable("The request makes no outside call to put after the claim."),
    },
    start: |_| Box::new(ClaimFirst),
    ..crate::UNIQUE
};

struct ClaimFirst;

#[async_trait]
impl Strategy for ClaimFirst {
    async fn attempt(&self, client: &Client, job: &Job) -> Attempt {
        let mut db = client.connection().await?;
        db.send(Begin, "BEGIN").await?;
        let outcome = match job.read(&mut db).await?.writing_with("ON CONFLICT DO NOTHING") {
            Decision::Apply { writes, .. } => job.write(&mut db, writes).await?,
            Decision::Decline => Outcome::Declined,
        };
        db.send(Commit, "COMMIT").await?;
        drop(db);
        if outcome == Outcome::Applied {
            job.work(client).await?;
        }
        Ok(outcome)
    }
}
