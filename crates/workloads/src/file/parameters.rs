//! Makes sure that each `:name` will have a value, and only one.

use locklab_core::sql::tokens::Token;

use super::source::{is_any, name};
use super::{Read, Remark, Source, rules};

/// What every request brings.
pub const OF_THE_REQUEST: [&str; 3] = ["n", "key", "item"];

/// Refuses any parameter but these.
pub fn only(sql: &Source, allowed: &[&str], why: &str) -> Result<(), Remark> {
    match sql.parameters().iter().find(|token| !allowed.contains(&&token.text[1..])) {
        Some(token) => Err(sql.at(token.start, format!("{} is not bound: {why}", token.text))),
        None => Ok(()),
    }
}

/// Judges by the text of the reads. After `SELECT *` only the server knows, and `check` asks it.
pub fn bound(sql: &Source, earlier: &[Read]) -> Result<(), Remark> {
    for token in sql.parameters() {
        let wanted = &token.text[1..];
        let mut givers = earlier.iter().filter(|read| may_give(&read.source, wanted));
        let cause = if OF_THE_REQUEST.contains(&wanted) {
            if !earlier.iter().any(|read| read.must_find_row && gives(&read.source, wanted)) {
                continue;
            }
            ambiguous(wanted)
        } else if givers.clone().any(|read| read.must_find_row) {
            continue;
        } else if let Some(read) = givers.next() {
            format!(
                "{} is not bound: the request goes on only if `{}` finds no row, so that read has no column to give. Read the value in `require`",
                token.text, read.source.field
            )
        } else {
            unbound(wanted)
        };
        return Err(sql.at(token.start, cause));
    }
    Ok(())
}

pub fn unbound(name: &str) -> String {
    format!(
        ":{name} is not bound: a parameter is :key, :item, :n or a column that an earlier read selects"
    )
}

pub fn ambiguous(name: &str) -> String {
    format!(
        ":{name} is the request's own number, but an earlier read also has a column called {name}; rename that one with AS"
    )
}

/// A further read that always finds a row decides nothing, though `require` may fetch a value so.
pub fn decides_or_gives(read: &Read, later: &[&Source]) -> Result<(), Remark> {
    let mut wanted = later.iter().flat_map(|sql| sql.parameters()).map(|token| &token.text[1..]);
    let is_used = wanted.any(|name| gives(&read.source, name));
    if rules::always_finds_a_row(&read.source) && !(read.must_find_row && is_used) {
        return Err(read.source.remark(format!(
            "`{}` asks whether a row is found, and count(*) or EXISTS gives one even when nothing matches. \
             Select the rows themselves, or add a HAVING such as count(*) < 5",
            read.source.field
        )));
    }
    Ok(())
}

fn select_list(read: &Source) -> Vec<Token<'_>> {
    let list = read.code().into_iter().skip_while(|token| !token.is_keyword("SELECT")).skip(1);
    let mut before_is_distinct = false;
    list.take_while(|token| {
        let ends = token.is_keyword("WHERE") || token.is_keyword("FROM") && !before_is_distinct;
        before_is_distinct = is_any(token, "DISTINCT");
        !ends
    })
    .collect()
}

fn is_called(token: &Token, wanted: &str) -> bool {
    name(token).is_some_and(|name| name == wanted || name == wanted.to_ascii_lowercase())
}

fn gives(read: &Source, wanted: &str) -> bool {
    let list = select_list(read);
    let mut columns = list.split(|token| token.depth == 0 && token.text == ",");
    columns.any(|column| column.last().is_some_and(|last| is_called(last, wanted)))
}

fn may_give(read: &Source, wanted: &str) -> bool {
    select_list(read).iter().any(|it| it.depth == 0 && it.text == "*" || is_called(it, wanted))
}
