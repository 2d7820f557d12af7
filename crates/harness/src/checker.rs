//! Compares what the clients were told with the database and the outside service's ledger.
//! It is not told the strategy.

use anyhow::{Context, Result};
use locklab_core::sql::Template;
use locklab_core::{Attempt, Invariant, Outcome, Setback};
use locklab_results::{Breach, Verdict};
use sqlx::{AssertSqlSafe, Executor, PgConnection};

use crate::Stage;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Told {
    Applied,
    Declined,
    /// It did not happen.
    Failed,
    /// It may have happened, so an invariant must allow for both.
    Unknown,
}

impl From<&Attempt> for Told {
    fn from(attempt: &Attempt) -> Self {
        match attempt {
            Ok(Outcome::Applied) => Self::Applied,
            Ok(Outcome::Declined) => Self::Declined,
            Err(Setback::Unknown) => Self::Unknown,
            Err(_) => Self::Failed,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Judgement {
    pub verdict: Verdict,
    pub breaches: Vec<Breach>,
}

impl Stage {
    /// `ledger` says what requests 1, 2, ... were told.
    pub async fn judge(&self, ledger: &[Told]) -> Result<Judgement> {
        let mut db = self.connect().await?;
        self.show_ledger(&mut db, ledger).await?;
        self.check(&mut db, ledger).await
    }

    /// Makes the temporary tables that invariants read.
    pub(crate) async fn show_ledger(&self, db: &mut PgConnection, ledger: &[Told]) -> Result<()> {
        self.copy_requests(db, "lab_request", ledger.iter().map(<&str>::from)).await?;
        let calls: Vec<i64> = self.service.calls().into_iter().map(|n| n as i64).collect();
        db.execute("CREATE TEMP TABLE lab_call (n bigint)").await?;
        sqlx::query("INSERT INTO lab_call SELECT unnest($1)").bind(calls).execute(&mut *db).await?;
        // The tables have grown since they were analysed, and a nested loop could take hours.
        db.execute("ANALYZE lab_request, lab_call; SET enable_nestloop = off; SET jit = off")
            .await?;
        Ok(())
    }

    pub(crate) async fn check(&self, db: &mut PgConnection, ledger: &[Told]) -> Result<Judgement> {
        // One snapshot serves all invariants, since an unknown request may yet commit.
        db.execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY").await?;
        let mut breaches = Vec::new();
        for invariant in self.trial.workload.invariants() {
            let breach = breach_of(invariant, db).await;
            breaches
                .extend(breach.with_context(|| format!("could not check \"{}\"", invariant.says))?);
        }
        db.execute("COMMIT").await?;
        let verdict = match (breaches.is_empty(), ledger.contains(&Told::Applied)) {
            (false, _) => Verdict::Violated,
            (true, true) => Verdict::Held,
            (true, false) => Verdict::Inconclusive,
        };
        Ok(Judgement { verdict, breaches })
    }
}

async fn breach_of(invariant: &Invariant, db: &mut PgConnection) -> Result<Option<Breach>> {
    let sql = format!(
        "WITH lab_offender AS (SELECT row_to_json(lab_row) AS fields FROM ({}) AS lab_row)
         SELECT (SELECT sum(greatest(1, ceil(abs((fields ->> 'off_by')::numeric))))::bigint FROM lab_offender),
                ARRAY(SELECT (SELECT coalesce(string_agg(key || ' = ' || coalesce(value, 'null'), ', '), 'a row')
                              FROM json_each_text(fields) WHERE key <> 'off_by')
                      FROM (SELECT fields FROM lab_offender ORDER BY fields::text LIMIT 3) AS lab_first)",
        Template::new(&invariant.offenders).text()
    );
    let (violations, examples): (Option<i64>, _) =
        sqlx::query_as(AssertSqlSafe(sql)).fetch_one(db).await?;
    Ok(violations.map(|count| Breach {
        invariant: invariant.says.clone(),
        violations: count as u64,
        examples,
    }))
}
