//! One statement with named parameters: `UPDATE product SET stock = :stock - 1 WHERE id = :key`.

use super::tokens::{Kind, tokens};
use super::{Row, Statement, Value};
use crate::Request;

#[derive(Clone, Debug)]
pub struct Template {
    /// On one line, with no comment and no final semicolon, so that a clause can follow.
    text: String,
    /// The same with `$1`, `$2`, ... for the parameters.
    numbered: String,
    parameters: Vec<String>,
}

impl Template {
    pub fn new(sql: &str) -> Self {
        let (mut text, mut parameters) = (String::new(), Vec::<String>::new());
        for token in tokens(sql) {
            match token.kind {
                Kind::Space | Kind::Comment if text.ends_with(' ') => {}
                Kind::Space | Kind::Comment => text.push(' '),
                _ => text.push_str(token.text),
            }
            if token.kind == Kind::Parameter
                && !parameters.iter().any(|known| *known == token.text[1..])
            {
                parameters.push(token.text[1..].to_owned());
            }
        }
        let text = text.trim_start().trim_end_matches([' ', ';']).to_owned();
        let mut template = Self { text, numbered: String::new(), parameters };
        template.numbered = template.render(|index| format!("${}", index + 1));
        template
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// The names of the parameters, each once, without the colon.
    pub fn parameters(&self) -> &[String] {
        &self.parameters
    }

    /// The text with each parameter replaced, by its place in [`Template::parameters`].
    pub fn render(&self, replace: impl Fn(usize) -> String) -> String {
        let index = |name: &str| self.parameters.iter().position(|known| known == name);
        tokens(&self.text)
            .map(|token| match token.kind {
                Kind::Parameter if let Some(index) = index(&token.text[1..]) => replace(index),
                _ => token.text.to_owned(),
            })
            .collect()
    }

    /// Takes each parameter from the request or else from the latest row with such a column.
    /// One that neither has is left out, and the server then names it in its error.
    pub fn bind(&self, request: &Request, found: &[Option<Row>]) -> Statement {
        let value = |name: &String| {
            let column = || found.iter().rev().flatten().find_map(|row| row.get(name));
            request.parameter(name).map(Value::Int).or_else(column)
        };
        Statement {
            sql: self.numbered.clone(),
            args: self.parameters.iter().map_while(value).collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_statement_is_made_ready_for_a_clause() {
        let template =
            Template::new("\n SELECT 'a  ;', :key -- why\r\n\tFROM t WHERE :n = :key; -- done\n");
        let request = Request { n: 7, parameters: vec![("key", 3)], keys: vec![] };
        let statement = template.bind(&request, &[]);
        assert_eq!(statement.sql, "SELECT 'a  ;', $1 FROM t WHERE $2 = $1");
        assert!(matches!(statement.args[..], [Value::Int(3), Value::Int(7)]));
    }
}
