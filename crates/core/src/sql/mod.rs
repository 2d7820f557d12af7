//! SQL as workloads write it and as strategies amend it.

mod statement;
mod template;
pub mod tokens;
mod value;

pub use statement::{Answer, Statement};
pub use template::Template;
pub use value::{Row, Value};
