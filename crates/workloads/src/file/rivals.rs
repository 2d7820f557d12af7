//! Works out from the reads which requests are rivals, and so what a lock must cover.

use super::parameters::OF_THE_REQUEST;
use super::{Read, Source};

/// What two requests must have in common to be rivals, from the widest to the narrowest.
/// An item always falls on the same key, so a lock on the key covers it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    Everything,
    Key,
    Item,
}

pub struct Rivals {
    /// Of the first read.
    pub for_the_row: Scope,
    /// The widest among the further reads that see what requests write.
    pub for_more: Option<Scope>,
}

impl Rivals {
    pub fn of(reads: &[Read], writes: &[Source]) -> Self {
        let written: Vec<String> = writes.iter().flat_map(Source::targets).collect();
        let for_the_row = scope(&reads[0].source, Scope::Everything);
        let further = reads[1..].iter().map(|read| &read.source);
        let contested = further.filter(|read| read.names().iter().any(|it| written.contains(it)));
        Self { for_the_row, for_more: contested.map(|read| scope(read, for_the_row)).min() }
    }

    pub fn lock_scope(&self) -> Scope {
        self.for_more.map_or(self.for_the_row, |more| more.min(self.for_the_row))
    }
}

/// A column of an earlier read is taken to stand for the first read's row.
fn scope(read: &Source, of_a_column: Scope) -> Scope {
    let scopes = read.parameters().into_iter().map(|token| match &token.text[1..] {
        "item" => Scope::Item,
        "key" => Scope::Key,
        name if OF_THE_REQUEST.contains(&name) => Scope::Everything,
        _ => of_a_column,
    });
    scopes.max().unwrap_or(Scope::Everything)
}
