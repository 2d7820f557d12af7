//! One client's connection to PostgreSQL or MySQL.

use std::collections::HashMap;

use anyhow::{Result, bail, ensure};
use futures::{StreamExt, stream::BoxStream};
use sqlx::{
    AssertSqlSafe, ColumnIndex, Connection, Decode, Either, Executor, MySqlConnection,
    PgConnection, Row,
};

use super::{Reply, text_of};
use crate::{Database, Failure, Rows, read::sql};

const MAX_ROWS: usize = 100_000;

pub enum Link {
    Postgres(PgConnection),
    Mysql(MySqlConnection),
}

pub struct SqlClient {
    /// What the server calls this connection.
    pub id: i64,
    link: Link,
    /// For each prepared statement, whether it asks for rows.
    prepared: HashMap<String, bool>,
}

impl SqlClient {
    pub fn new(id: i64, link: Link) -> Self {
        Self { id, link, prepared: HashMap::new() }
    }

    /// Sends the text unprepared, so that it may hold several statements and every cell comes back as text.
    pub async fn send(&mut self, text: &str) -> Result<Reply> {
        let query = sqlx::raw_sql(AssertSqlSafe(text));
        let (database, mut reply) = match &mut self.link {
            Link::Postgres(connection) => {
                let reply = receive(connection.fetch_many(query)).await?;
                if reply.error.is_some() {
                    // PostgreSQL reports an error first and releases the locks after. If the error
                    // ended the connection, the next command will say so.
                    connection.ping().await.ok();
                }
                (Database::Postgres, reply)
            }
            Link::Mysql(connection) => {
                (Database::Mysql, receive(connection.fetch_many(query)).await?)
            }
        };
        self.keep_result_sets(&mut reply.result_sets, text, database);
        Ok(reply)
    }

    /// Of one result a statement, drops those that are empty because the statement asks for no rows.
    fn keep_result_sets(&mut self, results: &mut Vec<Rows>, text: &str, database: Database) {
        let statements = sql::outlines(text, database);
        // MySQL answers a CALL with each result set of the procedure, and then with a status.
        let mut from_procedures = results.len().saturating_sub(statements.len());
        let mut statements = statements.iter().peekable();
        results.retain(|rows| {
            if from_procedures > 0 && statements.peek().is_some_and(|next| next.word(0) == "call") {
                from_procedures -= 1;
                return true;
            }
            let asks_for_rows =
                statements.next().is_some_and(|statement| match statement.word(0) {
                    "prepare" => {
                        self.prepared.insert(
                            statement.word(1).to_owned(),
                            statement.asks_for_rows(database),
                        );
                        false
                    }
                    "execute" => self.prepared.get(statement.word(1)) == Some(&true),
                    _ => statement.asks_for_rows(database),
                });
            asks_for_rows || !rows.is_empty()
        });
    }
}

async fn receive<Done, R: Row>(
    mut stream: BoxStream<'_, sqlx::Result<Either<Done, R>>>,
) -> Result<Reply>
where
    usize: ColumnIndex<R>,
    for<'r> &'r [u8]: Decode<'r, R::Database>,
    for<'r> &'r str: Decode<'r, R::Database>,
{
    let mut reply = Reply::default();
    let mut rows = Rows::new();
    while let Some(item) = stream.next().await {
        match item {
            Ok(Either::Left(_done)) => reply.result_sets.push(std::mem::take(&mut rows)),
            Ok(Either::Right(row)) => {
                ensure!(rows.len() < MAX_ROWS, "a statement may return {MAX_ROWS} rows at most");
                rows.push((0..row.len()).map(|column| cell(&row, column)).collect::<Result<_>>()?);
            }
            Err(sqlx::Error::Database(error)) => {
                let code = error.code().unwrap_or_default().into_owned();
                reply.error = Some(Failure { code, message: error.message().to_owned() });
                break;
            }
            Err(sqlx::Error::Io(_)) => return Ok(Reply::connection_lost()),
            Err(sqlx::Error::Protocol(cause)) if cause.contains("Copy") => {
                bail!("a script cannot COPY from STDIN or to STDOUT: use INSERT or SELECT")
            }
            Err(error) => return Err(error.into()),
        }
    }
    Ok(reply)
}

fn cell<R: Row>(row: &R, column: usize) -> Result<Option<String>>
where
    usize: ColumnIndex<R>,
    for<'r> &'r [u8]: Decode<'r, R::Database>,
    for<'r> &'r str: Decode<'r, R::Database>,
{
    Ok(match row.try_get_unchecked::<Option<&str>, _>(column) {
        Ok(text) => text.map(String::from),
        Err(_) => Some(text_of(row.try_get_unchecked(column)?)),
    })
}
