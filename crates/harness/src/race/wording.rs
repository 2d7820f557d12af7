//! Turns the record of a schedule into the lines of a timeline.

use itertools::Itertools;
use locklab_core::Step;
use locklab_core::sql::tokens::{Kind, find_keyword, tokens};
use locklab_core::sql::{Statement, Value};
use locklab_results::{Breach, Line, LineKind, Side};
use sqlx::{PgConnection, TypeInfo};

use super::masks::Masks;
use super::take::{Entry, Heard, Order, Words};

const MOST_ROWS: usize = 3;
const UNQUOTED_TYPES: &[&str] = &["INT2", "INT4", "INT8", "NUMERIC", "FLOAT4", "FLOAT8", "BOOL"];

pub struct Wording<'a> {
    pub db: &'a mut PgConnection,
    pub masks: Masks,
}

impl Wording<'_> {
    pub async fn lines(&mut self, entries: &[(Side, Entry)]) -> Vec<Line> {
        let mut lines = Vec::new();
        for (client, entry) in entries {
            let remark = |kind, step: &str, what: &String| Line {
                kind,
                step: step.to_owned(),
                command: what.clone(),
                ..Line::default()
            };
            let line = match entry {
                Entry::Answered(order, heard) => self.line(order, heard).await,
                Entry::Resumed(order, heard) => {
                    Line { resumed: true, ..self.line(order, heard).await }
                }
                Entry::Waits(order) => Line {
                    waits_for: Some(client.other()),
                    ..self.line(order, &Heard::Nothing).await
                },
                Entry::Suffers(what) => remark(LineKind::Fault, "fault", what),
                Entry::Ends(what) => remark(LineKind::Outcome, "outcome", what),
            };
            let (command, reply) = (self.masks.apply(&line.command), self.masks.apply(&line.reply));
            lines.push(Line { client: *client, command, reply, ..line });
        }
        lines
    }

    pub fn breaches(&mut self, mut breaches: Vec<Breach>) -> Vec<Breach> {
        for row in breaches.iter_mut().flat_map(|breach| &mut breach.examples) {
            *row = self.masks.apply(row);
        }
        breaches
    }

    async fn line(&mut self, order: &Order, heard: &Heard) -> Line {
        let (kind, command) = match &order.words {
            Words::Sql(statement) => (LineKind::Sql, self.filled_in(statement).await),
            Words::Implicit(statement) => (LineKind::Implicit, statement.sql.clone()),
            Words::Redis { args, nodes } => (LineKind::Redis(*nodes), redis_command(args)),
            Words::Local(_) if order.step == Step::Connect => {
                (LineKind::Local, "take another connection from the pool".to_owned())
            }
            Words::Local(what) => (LineKind::Local, what.clone()),
        };
        let reply = match heard {
            Heard::Nothing => String::new(),
            Heard::Text(text) => text.clone(),
            Heard::Failed(setback) => setback.to_string(),
            Heard::Rows(rows) => self.rows(rows, order.step).await,
            Heard::Changed(0) if is_select(&command) => "no row".to_owned(),
            Heard::Changed(1) => "1 row changed".to_owned(),
            Heard::Changed(count) => format!("{count} rows changed"),
        };
        let failed = matches!(heard, Heard::Failed(_));
        Line { kind, step: order.step.to_string(), command, reply, failed, ..Line::default() }
    }

    async fn rows(&mut self, rows: &[Vec<(String, Value)>], step: Step) -> String {
        let mut texts = Vec::new();
        for row in rows.iter().take(MOST_ROWS) {
            let mut cells = Vec::new();
            for (name, value) in row {
                cells.push(match value {
                    Value::Column(kind, _) if kind.name() == "VOID" => {
                        if step == Step::Lock { "granted" } else { "done" }.to_owned()
                    }
                    _ => format!("{name} = {}", self.literal(value).await),
                });
            }
            texts.push(if cells.is_empty() { "a row".to_owned() } else { cells.join(", ") });
        }
        texts.extend((rows.len() > MOST_ROWS).then(|| format!("{} rows in all", rows.len())));
        texts.join("; ")
    }

    /// The statement with a literal in place of each `$n`.
    async fn filled_in(&mut self, statement: &Statement) -> String {
        let (sql, mut text, mut copied) = (&statement.sql, String::new(), 0);
        let marks =
            tokens(sql).filter(|token| token.kind != Kind::Text && token.text.starts_with('$'));
        for mark in marks.collect_vec() {
            let digits = sql[mark.start + 1..].bytes().take_while(u8::is_ascii_digit).count();
            let end = mark.start + 1 + digits;
            let number = sql[mark.start + 1..end].parse::<usize>().ok();
            if let Some(value) = number.and_then(|n| statement.args.get(n.checked_sub(1)?)) {
                let literal = self.literal(value).await;
                text += &sql[copied..mark.start];
                // Two minus signs would start a comment.
                text += if text.ends_with('-') && literal.starts_with('-') { " " } else { "" };
                text += &literal;
                copied = end;
            }
        }
        text + &sql[copied..]
    }

    async fn literal(&mut self, value: &Value) -> String {
        let number = |number: &i64| self.masks.advisory_key(*number).unwrap_or(number.to_string());
        match value {
            Value::Int(int) => number(int),
            Value::Ints(ints) => {
                let mut items = ints.iter().map(number).collect_vec();
                // Advisory locks come in the order of their numbers, which differs between runs.
                if ints.iter().all(|int| self.masks.advisory_key(*int).is_some()) {
                    items.sort();
                }
                format!("ARRAY[{}]", items.join(", "))
            }
            Value::Text(text) => quoted(text),
            Value::Column(_, None) => "NULL".to_owned(),
            Value::Column(kind, Some(_)) => {
                let as_text = sqlx::query_scalar("SELECT $1::text").persistent(false).bind(value);
                match as_text.fetch_one(&mut *self.db).await {
                    Ok(text) if UNQUOTED_TYPES.contains(&kind.name()) => text,
                    Ok(text) => quoted(&text),
                    // The server sends some types that it cannot read back, such as a bare record.
                    Err(_) => format!("<{}>", kind.name().to_lowercase()),
                }
            }
        }
    }
}

fn is_select(sql: &str) -> bool {
    ["INSERT", "UPDATE", "DELETE", "MERGE"].iter().all(|verb| {
        let select = find_keyword(sql, "SELECT").map_or(usize::MAX, |token| token.start);
        find_keyword(sql, verb).is_none_or(|token| token.start > select)
    })
}

fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

/// A Lua script's first line is a comment, which stands for it. Sixteen digits are the time in
/// microseconds.
fn redis_command(args: &[String]) -> String {
    let word = |arg: &String| match arg.strip_prefix("-- ") {
        Some(script) => format!("<{}>", script.lines().next().unwrap_or_default()),
        None if arg.len() == 16 && arg.parse::<u64>().is_ok() => "<clock>".to_owned(),
        None => arg.clone(),
    };
    args.iter().map(word).join(" ")
}
