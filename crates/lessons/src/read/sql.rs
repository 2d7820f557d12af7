//! Just enough reading of SQL to tell where a statement ends and whether it asks for rows.
//! What is sent to the server is always the text as typed.

use super::Database;

#[derive(Clone, Debug, PartialEq)]
pub enum Token<'a> {
    /// A keyword, name or number, in lower case.
    Word(String),
    Quoted(&'a str),
    Mark(char),
    /// A quote or comment that is still open at the end.
    Unclosed,
}

pub fn tokens(sql: &str, database: Database) -> Vec<Token<'_>> {
    let mysql = database == Database::Mysql;
    let mut tokens = Vec::new();
    let mut rest = sql.trim_start();
    while let Some(first) = rest.chars().next() {
        let after = if rest.starts_with("--")
            && (!mysql || rest[2..].starts_with(char::is_whitespace))
            || mysql && first == '#'
        {
            Some(rest.split_once('\n').map_or("", |(_, after)| after))
        } else if let Some(comment) = rest.strip_prefix("/*") {
            comment.split_once("*/").map(|(_, after)| after)
        } else if let Some((quote, opening, escapes)) = opening_quote(rest, mysql) {
            closing_quote(&rest[opening..], quote, escapes).map(|(inside, after)| {
                tokens.push(Token::Quoted(inside));
                after
            })
        } else if is_word(first) {
            let (word, after) = rest
                .split_at(rest.find(|c| !is_word(c) && c != '$' && c != '.').unwrap_or(rest.len()));
            tokens.push(Token::Word(word.to_lowercase()));
            Some(after)
        } else {
            tokens.push(Token::Mark(first));
            Some(&rest[first.len_utf8()..])
        };
        tokens.extend(after.is_none().then_some(Token::Unclosed));
        rest = after.unwrap_or_default().trim_start();
    }
    tokens
}

fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// What will close the quote, the length of what opens it, and whether `\` escapes inside it.
fn opening_quote(text: &str, mysql: bool) -> Option<(&str, usize, bool)> {
    match text.as_bytes() {
        [b'\'' | b'"', ..] => Some((&text[..1], 1, mysql)),
        [b'`', ..] if mysql => Some(("`", 1, false)),
        [b'e' | b'E', b'\'', ..] => Some(("'", 2, true)),
        [b'$', ..] if !mysql => {
            let after = text[1..].trim_start_matches(is_word).strip_prefix('$')?;
            let length = text.len() - after.len();
            Some((&text[..length], length, false))
        }
        _ => None,
    }
}

fn closing_quote<'a>(text: &'a str, quote: &str, escapes: bool) -> Option<(&'a str, &'a str)> {
    let mut characters = text.char_indices();
    while let Some((at, character)) = characters.next() {
        if let Some(after) = text[at..].strip_prefix(quote) {
            return Some((&text[..at], after));
        }
        if escapes && character == '\\' {
            characters.next();
        }
    }
    None
}

/// One statement, without what stands in parentheses after its first word.
pub struct Outline<'a>(Vec<Token<'a>>);

pub fn outlines(sql: &str, database: Database) -> Vec<Outline<'_>> {
    let mut outlines = vec![];
    let mut outline = vec![];
    let mut depth = 0_usize;
    for token in tokens(sql, database) {
        match token {
            Token::Mark('(') if !outline.is_empty() => depth += 1,
            Token::Mark(')') => depth = depth.saturating_sub(1),
            Token::Mark(';') if depth == 0 => outlines.push(Outline(std::mem::take(&mut outline))),
            Token::Word(_) | Token::Quoted(_) if depth == 0 => outline.push(token),
            _ => {}
        }
    }
    outlines.retain(|outline| !outline.0.is_empty());
    outlines
}

impl Outline<'_> {
    pub fn word(&self, index: usize) -> &str {
        match self.0.get(index) {
            Some(Token::Word(word)) => word,
            _ => "",
        }
    }

    fn words(&self) -> impl Iterator<Item = &str> {
        (0..self.0.len()).map(|index| self.word(index))
    }

    /// The driver reports an empty result set and no result set alike; this tells them apart.
    /// For a PREPARE, the answer is that of the statement it prepares.
    pub fn asks_for_rows(&self, database: Database) -> bool {
        let has = |wanted| self.words().any(|word| word == wanted);
        match (self.word(0), self.0.last()) {
            ("prepare", Some(Token::Quoted(sql))) if database == Database::Mysql => {
                outlines(&format!("{sql};"), database)
                    .iter()
                    .any(|prepared| prepared.asks_for_rows(database))
            }
            ("show" | "fetch" | "explain" | "describe" | "desc", _) => true,
            ("select" | "values" | "table", _) => !has("into"),
            ("insert" | "update" | "delete" | "merge" | "replace", _) => has("returning"),
            ("with" | "prepare", _) => {
                let verbs = ["select", "values", "table", "insert", "update", "delete", "merge"];
                let main = self.words().position(|word| verbs.contains(&word));
                main.is_none_or(|main| Outline(self.0[main..].to_vec()).asks_for_rows(database))
            }
            _ => false,
        }
    }
}
