//! Puts the rows and sequences back as the set-up left them, far quicker than the set-up could.

use anyhow::Result;
use sqlx::{AssertSqlSafe, Executor, PgConnection};

/// Whether deleting and inserting rows does just that here, and rows are all there is to restore.
const IS_PLAIN: &str = "
    SELECT NOT EXISTS (
      SELECT FROM pg_class WHERE relnamespace = current_schema()::regnamespace
      AND (relkind IN ('m', 'p', 'f') OR relhassubclass OR relrowsecurity OR relkind = 'r' AND relhasrules
           OR oid IN (SELECT tgrelid FROM pg_trigger WHERE NOT tgisinternal)
           OR oid IN (SELECT conrelid FROM pg_constraint WHERE confdeltype IN ('n', 'd'))))";

/// Oldest first, which puts most parents before their children.
const RELATIONS: &str = "
    SELECT format('%I.%I', current_schema(), relname), relkind = 'S' FROM pg_class
    WHERE relnamespace = current_schema()::regnamespace AND relkind IN ('r', 'S') ORDER BY oid";

/// Copies the data into a temporary table, and returns the SQL that restores it, if any can.
/// That SQL may still fail, say on a foreign key, and then it changes no row.
pub async fn prepare(db: &mut PgConnection) -> Result<Option<String>> {
    if !sqlx::query_scalar(IS_PLAIN).fetch_one(&mut *db).await? {
        return Ok(None);
    }
    let relations: Vec<(String, bool)> = sqlx::query_as(RELATIONS).fetch_all(&mut *db).await?;
    let now: String =
        sqlx::query_scalar("SELECT pg_current_xact_id()::xid::text").fetch_one(&mut *db).await?;
    db.execute("CREATE TEMP TABLE lab_before (relation int, fields text)").await?;

    let (mut deletes, mut inserts) = (Vec::new(), Vec::new());
    for (number, (name, is_sequence)) in relations.iter().enumerate() {
        if *is_sequence {
            let sql = format!(
                "SELECT format('SELECT setval(%s, %s, %L);', tableoid, last_value, is_called) FROM {name}"
            );
            inserts.push(sqlx::query_scalar(AssertSqlSafe(sql)).fetch_one(&mut *db).await?);
            continue;
        }
        let rows = format!("ROW(lab_table.*)::text FROM {name} AS lab_table");
        let copy = format!("INSERT INTO lab_before SELECT {number}, {rows}");
        let count = db.execute(AssertSqlSafe(copy)).await?.rows_affected();
        deletes.insert(0, format!("DELETE FROM {name} WHERE age(xmin) < age('{now}'::xid);"));
        inserts.push(format!(
            "INSERT INTO {name} OVERRIDING SYSTEM VALUE SELECT (fields::{name}).*
             FROM (SELECT fields FROM lab_before WHERE relation = {number} EXCEPT ALL SELECT {rows}) AS lab_missing
             WHERE (SELECT count(*) FROM {name}) < {count} ORDER BY lab_missing.fields;"
        ));
    }
    Ok(Some(deletes.concat() + &inserts.concat()))
}
