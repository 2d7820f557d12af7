//! A workload written as TOML and plain SQL.

use anyhow::{Context, Result};
use locklab_core::sql::tokens::{Kind, find_keyword, tokens};
use locklab_core::sql::{Row, Template};
use locklab_core::{Inputs, Invariant, Keys, Next, Request, Rows, Shape, Workload};
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Fields {
    story: String,
    table: String,
    rows: RowsField,
    identity: Option<String>,
    #[serde(default)]
    calls_out: bool,
    setup: String,
    parent: Option<String>,
    read: String,
    /// Further reads, after the lock, that must find a row.
    #[serde(default)]
    require: Vec<String>,
    /// Further reads, after the lock, that must find none.
    #[serde(default)]
    forbid: Vec<String>,
    write: Vec<String>,
    one_statement: Option<String>,
    invariant: Vec<InvariantFields>,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum RowsField {
    New,
    Known,
    Any,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct InvariantFields {
    says: String,
    offenders: String,
}

pub struct WorkloadFile {
    name: String,
    story: String,
    shape: Shape,
    setup: String,
    reads: Vec<Read>,
    writes: Vec<Template>,
    invariants: Vec<Invariant>,
    /// Whether several requests in a row are about the same `:item`.
    has_contenders: bool,
}

struct Read {
    template: Template,
    /// The request is declined unless this is what happens.
    must_find_row: bool,
}

impl WorkloadFile {
    pub fn parse(name: &str, text: &str) -> Result<Self> {
        let fields: Fields = toml::from_str(text)?;
        let read =
            |sql: &String, must_find_row| Read { template: Template::new(sql), must_find_row };
        let mut reads = vec![read(&fields.read, fields.rows != RowsField::New)];
        reads.extend(fields.require.iter().map(|sql| read(sql, true)));
        reads.extend(fields.forbid.iter().map(|sql| read(sql, false)));
        let writes: Vec<Template> = fields.write.iter().map(|sql| Template::new(sql)).collect();
        let first_write = writes.first().context("`write` needs at least one statement")?;
        let updates_in_place = fields.rows != RowsField::New
            && find_keyword(first_write.text(), "UPDATE").is_some_and(|update| update.start == 0);

        let shape = Shape {
            table: fields.table,
            rows: match fields.rows {
                RowsField::New => {
                    Rows::New { identity: fields.identity.context("a new row needs `identity`")? }
                }
                RowsField::Known => Rows::Known,
                RowsField::Any => Rows::Any,
            },
            keys: Keys::One,
            updates_in_place,
            parent: fields.parent.as_deref().map(Template::new),
            calls_out: fields.calls_out,
            one_statement: fields.one_statement.as_deref().map(Template::new),
            relies_on_absence: !updates_in_place || !fields.forbid.is_empty(),
            rivals_across_rows: false,
        };
        let templates = reads.iter().map(|read| &read.template).chain(&writes);
        let has_contenders = templates.flat_map(Template::parameters).any(|name| name == "item");
        let invariants = fields
            .invariant
            .into_iter()
            .map(|it| Invariant { says: it.says, offenders: it.offenders });
        Ok(Self {
            name: name.to_owned(),
            story: fields.story,
            shape,
            setup: fields.setup,
            reads,
            writes,
            invariants: invariants.collect(),
            has_contenders,
        })
    }
}

impl Workload for WorkloadFile {
    fn name(&self) -> &str {
        &self.name
    }

    fn story(&self) -> &str {
        &self.story
    }

    fn shape(&self) -> &Shape {
        &self.shape
    }

    fn setup(&self, inputs: &Inputs) -> String {
        let keys = inputs.keys.to_string();
        tokens(&self.setup)
            .map(|token| if token.text == ":keys" { &keys } else { token.text })
            .collect()
    }

    fn needs_plan(&self) -> bool {
        tokens(&self.setup)
            .any(|token| token.kind == Kind::Word && token.text.eq_ignore_ascii_case("lab_plan"))
    }

    fn request(&self, n: u64, inputs: &Inputs) -> Request {
        let item = if self.has_contenders { inputs.item(n) } else { n };
        let key = inputs.key(item);
        let contested = if self.shape.creates_row() { item } else { key };
        Request {
            n,
            parameters: vec![("key", key as i64), ("item", item as i64)],
            keys: vec![format!("{}:{contested}", self.shape.table)],
        }
    }

    fn next(&self, request: &Request, found: &[Option<Row>]) -> Next {
        if self.reads.iter().zip(found).any(|(read, row)| read.must_find_row != row.is_some()) {
            return Next::Decline;
        }
        match self.reads.get(found.len()) {
            Some(read) => Next::Read(read.template.bind(request, found)),
            None => {
                Next::Write(self.writes.iter().map(|write| write.bind(request, found)).collect())
            }
        }
    }

    fn invariants(&self) -> &[Invariant] {
        &self.invariants
    }
}
