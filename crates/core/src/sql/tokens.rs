//! Cuts SQL into tokens, so that a keyword or a `:name` inside a string or a comment is left alone.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Word,
    QuotedName,
    Text,
    /// `:name`
    Parameter,
    Space,
    Comment,
    Symbol,
    /// A string, quoted name or comment that never ends.
    Unclosed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Token<'a> {
    pub kind: Kind,
    pub text: &'a str,
    /// The byte at which it starts.
    pub start: usize,
    /// How many parentheses are open round it.
    pub depth: i32,
}

impl Token<'_> {
    /// Whether this is `keyword` in the statement itself, not in a subquery.
    pub fn is_keyword(&self, keyword: &str) -> bool {
        self.kind == Kind::Word && self.depth == 0 && self.text.eq_ignore_ascii_case(keyword)
    }

    pub fn end(&self) -> usize {
        self.start + self.text.len()
    }
}

pub fn tokens(sql: &str) -> impl Iterator<Item = Token<'_>> {
    let (mut start, mut depth) = (0, 0);
    std::iter::from_fn(move || {
        let (kind, length) = next_token(&sql[start..])?;
        let text = &sql[start..start + length];
        depth -= i32::from(text == ")");
        let token = Token { kind, text, start, depth };
        depth += i32::from(text == "(");
        start += length;
        Some(token)
    })
}

/// The first `keyword` of the statement itself.
pub fn find_keyword<'a>(sql: &'a str, keyword: &str) -> Option<Token<'a>> {
    tokens(sql).find(|token| token.is_keyword(keyword))
}

fn next_token(rest: &str) -> Option<(Kind, usize)> {
    let mut chars = rest.chars();
    let (first, second) = (chars.next()?, chars.next().unwrap_or(' '));
    let closed = |kind, length: Option<usize>| {
        length.map_or((Kind::Unclosed, rest.len()), |length| (kind, length))
    };
    Some(match (first, second) {
        ('-', '-') => (Kind::Comment, rest.find('\n').unwrap_or(rest.len())),
        ('/', '*') => closed(Kind::Comment, block_comment(rest)),
        ('\'', _) => closed(Kind::Text, quoted(rest, b'\'', false)),
        ('e' | 'E', '\'') => {
            closed(Kind::Text, quoted(&rest[1..], b'\'', true).map(|length| length + 1))
        }
        ('"', _) => closed(Kind::QuotedName, quoted(rest, b'"', false)),
        ('$', _) if let Some(tag) = dollar_tag(rest) => {
            closed(Kind::Text, rest[tag.len()..].find(tag).map(|body| body + 2 * tag.len()))
        }
        (':', ':') => (Kind::Symbol, 2),
        (':', _) if second.is_alphabetic() || second == '_' => {
            (Kind::Parameter, 1 + span(&rest[1..], in_word))
        }
        _ if first.is_whitespace() => (Kind::Space, span(rest, char::is_whitespace)),
        _ if in_word(first) => (Kind::Word, span(rest, in_word)),
        _ => (Kind::Symbol, first.len_utf8()),
    })
}

fn in_word(letter: char) -> bool {
    letter.is_ascii_alphanumeric()
        || matches!(letter, '_' | '$')
        || !(letter.is_ascii() || letter.is_whitespace())
}

fn span(text: &str, belongs: impl Fn(char) -> bool) -> usize {
    text.find(|letter| !belongs(letter)).unwrap_or(text.len())
}

fn dollar_tag(text: &str) -> Option<&str> {
    let end = 1 + span(&text[1..], |letter| letter != '$' && in_word(letter));
    text[end..].starts_with('$').then(|| &text[..=end])
}

fn quoted(text: &str, quote: u8, backslash_escapes: bool) -> Option<usize> {
    let (bytes, mut at) = (text.as_bytes(), 1);
    loop {
        match *bytes.get(at)? {
            b'\\' if backslash_escapes => at += 2,
            byte if byte == quote && bytes.get(at + 1) == Some(&quote) => at += 2,
            byte if byte == quote => return Some(at + 1),
            _ => at += 1,
        }
    }
}

/// PostgreSQL's block comments nest.
fn block_comment(text: &str) -> Option<usize> {
    let (mut open, mut at) = (1, 2);
    while open > 0 {
        match text.as_bytes().get(at..at + 2)? {
            b"/*" => (open, at) = (open + 1, at + 2),
            b"*/" => (open, at) = (open - 1, at + 2),
            _ => at += 1,
        }
    }
    Some(at)
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use rand::rngs::Xoshiro256PlusPlus;
    use rand::seq::IndexedRandom;

    use super::*;

    #[test]
    fn parameters_are_found_only_in_code() {
        let sql = r#"SELECT :a::text, ':b', E'\':c', ":d", $x$ :e $x$, $1 /* :f /* :g */ :h */ -- :i
                     , :größe"#;
        let parameters: Vec<_> =
            tokens(sql).filter(|t| t.kind == Kind::Parameter).map(|t| t.text).collect();
        assert_eq!(parameters, [":a", ":größe"]);
    }

    #[test]
    fn a_subquerys_keywords_are_not_the_statements() {
        let sql = "WITH a AS (SELECT 1 WHERE true) select 'WHERE'";
        assert_eq!(find_keyword(sql, "SELECT").unwrap().text, "select");
        assert_eq!(find_keyword(sql, "WHERE"), None);
    }

    #[test]
    fn any_text_is_cut_without_loss() {
        let pieces = ["'", "\"", "$", "e", "\\", ":", "-", "/", "*", "é", "(", ")", " ", "\n"];
        let mut random = Xoshiro256PlusPlus::seed_from_u64(1);
        for _ in 0..2_000 {
            let sql: String = (0..12).map(|_| *pieces.choose(&mut random).unwrap()).collect();
            assert_eq!(tokens(&sql).map(|token| token.text).collect::<String>(), sql);
        }
    }
}
