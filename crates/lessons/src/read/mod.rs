//! From a Markdown file to scripts and their commands. Needs no server.

mod lesson;
mod redis_words;
mod script;
pub(crate) mod sql;
#[cfg(test)]
mod tests;
mod time_limit;

pub use lesson::{Lesson, Place};
pub use script::{Command, Database, Script};
