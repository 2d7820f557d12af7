//! SQL that remembers where in the file it was written.

use std::fmt::Display;
use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use locklab_core::sql::tokens::{Kind, Token, tokens};

/// Something to say about a line of a workload file. As an error, it is why the file is refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{file}:{line}: {message}")]
pub struct Remark {
    pub file: Arc<str>,
    pub line: usize,
    pub message: String,
}

#[derive(Clone, Debug)]
pub struct Source {
    /// The key under which it stands, such as `read`.
    pub field: &'static str,
    pub text: String,
    pub(super) file: Arc<str>,
    pub(super) lines: RangeInclusive<usize>,
}

impl Source {
    /// A remark on the line that holds this byte of the text.
    pub fn at(&self, byte: usize, message: impl Display) -> Remark {
        Remark { file: self.file.clone(), line: self.line_of(byte), message: message.to_string() }
    }

    /// A remark on the line where the SQL begins.
    pub fn remark(&self, message: impl Display) -> Remark {
        self.at(self.code().first().map_or(0, |token| token.start), message)
    }

    fn line_of(&self, byte: usize) -> usize {
        let breaks = self.text[..byte].matches('\n').count();
        // An escaped \n is a break in the text but not in the file.
        (self.lines.start() + breaks).min(*self.lines.end())
    }

    pub(super) fn part(&self, bytes: Range<usize>) -> Self {
        self.part_on(self.line_of(bytes.start), bytes)
    }

    fn part_on(&self, line: usize, bytes: Range<usize>) -> Self {
        let lines = line.min(*self.lines.end())..=*self.lines.end();
        Self {
            field: self.field,
            text: self.text[bytes].to_owned(),
            file: self.file.clone(),
            lines,
        }
    }

    /// The same lines, with some tokens replaced.
    pub fn replacing(&self, replace: impl Fn(&Token) -> Option<String>) -> Self {
        let text = tokens(&self.text).map(|token| replace(&token).unwrap_or(token.text.into()));
        Self { text: text.collect(), ..self.clone() }
    }

    /// Cuts at the semicolons, and leaves out what is only space and comments.
    pub fn statements(&self) -> Vec<Self> {
        let code = self.code();
        let (mut line, mut counted_to) = (*self.lines.start(), 0);
        let statement = |code: &[Token]| {
            let bytes = code.first()?.start..code.last()?.end();
            line += self.text[counted_to..bytes.start].matches('\n').count();
            counted_to = bytes.start;
            Some(self.part_on(line, bytes))
        };
        code.split(|token| token.text == ";").filter_map(statement).collect()
    }

    /// Every token but spaces and comments.
    pub(super) fn code(&self) -> Vec<Token<'_>> {
        tokens(&self.text).filter(|it| !matches!(it.kind, Kind::Space | Kind::Comment)).collect()
    }

    /// The code outside subqueries.
    pub(super) fn own_code(&self) -> Vec<Token<'_>> {
        self.levels().swap_remove(0)
    }

    pub(super) fn subqueries(&self) -> Vec<Vec<Token<'_>>> {
        self.levels().split_off(1)
    }

    /// The statement's own code, and then that of each outermost subquery.
    fn levels(&self) -> Vec<Vec<Token<'_>>> {
        let (mut levels, mut subquery_depth) = (vec![Vec::new()], None);
        for token in self.code() {
            subquery_depth.take_if(|depth| token.depth < *depth);
            if subquery_depth.is_none() && token.depth > 0 && is_any(&token, "SELECT") {
                subquery_depth = Some(token.depth);
                levels.push(Vec::new());
            }
            let level = if subquery_depth.is_some() { levels.len() - 1 } else { 0 };
            levels[level].push(token);
        }
        levels
    }

    /// The word that says what the statement does, past any WITH.
    pub(super) fn verb(&self) -> Option<Token<'_>> {
        let verbs = "SELECT INSERT UPDATE DELETE MERGE";
        let code = self.code();
        code.first().filter(|first| is_any(first, verbs) || is_any(first, "WITH"))?;
        code.into_iter().find(|token| token.depth == 0 && is_any(token, verbs))
    }

    /// Whether the statement itself does one of `verbs` to `table`.
    pub(super) fn does(&self, verbs: &str, table: &str) -> bool {
        self.verb().is_some_and(|verb| {
            is_any(&verb, verbs) && target(&self.code(), &verb).is_some_and(|name| name == table)
        })
    }

    /// The tables that it writes, in a WITH too.
    pub(super) fn targets(&self) -> Vec<String> {
        let code = self.code();
        let verbs = code.iter().filter(|token| is_any(token, "INSERT UPDATE DELETE MERGE"));
        verbs.filter_map(|verb| target(&code, verb)).collect()
    }

    pub(super) fn names(&self) -> Vec<String> {
        self.code().iter().filter_map(name).collect()
    }

    pub fn parameters(&self) -> Vec<Token<'_>> {
        tokens(&self.text).filter(|token| token.kind == Kind::Parameter).collect()
    }

    pub fn uses(&self, parameter: &str) -> bool {
        self.parameters().iter().any(|token| token.text == parameter)
    }
}

fn target(code: &[Token], verb: &Token) -> Option<String> {
    name(code.iter().find(|token| token.start > verb.start && !is_any(token, "INTO FROM ONLY"))?)
}

/// Whether the token is one of these keywords, which have spaces between them.
pub(super) fn is_any(token: &Token, keywords: &str) -> bool {
    token.kind == Kind::Word
        && keywords.split_whitespace().any(|keyword| token.text.eq_ignore_ascii_case(keyword))
}

/// The name as PostgreSQL stores it.
pub(super) fn name(token: &Token) -> Option<String> {
    match token.kind {
        Kind::Word if token.text.starts_with(|first: char| first.is_ascii_digit()) => None,
        Kind::Word => Some(token.text.to_ascii_lowercase()),
        Kind::QuotedName => Some(token.text[1..token.text.len() - 1].replace("\"\"", "\"")),
        _ => None,
    }
}

/// The first of two tokens in a row that match.
pub(super) fn find_pair<'a>(
    code: &[Token<'a>],
    matches: impl Fn(&Token, &Token) -> bool,
) -> Option<Token<'a>> {
    code.windows(2).find(|pair| matches(&pair[0], &pair[1])).map(|pair| pair[0])
}
