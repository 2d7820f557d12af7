//! Sends a script's commands, each on its client's own connection, and learns who waits.

mod cast;
mod mysql;
mod pause;
mod performance;
mod player;
mod postgres;
mod redis;
mod sql_client;
mod watch;

pub use performance::{Performance, Step};
pub use player::Player;

use crate::{Failure, Rows};

/// All that a server said to one command.
#[derive(Default)]
struct Reply {
    result_sets: Vec<Rows>,
    error: Option<Failure>,
}

impl Reply {
    /// A script may end a connection on purpose, so this is a result and not the player's failure.
    fn connection_lost() -> Self {
        let error =
            Failure { code: "08006".to_owned(), message: "the connection is closed".to_owned() };
        Self { result_sets: Vec::new(), error: Some(error) }
    }
}

/// Bytes that are no text are written as PostgreSQL writes a `bytea`.
fn text_of(bytes: &[u8]) -> String {
    match str::from_utf8(bytes) {
        Ok(text) => text.to_owned(),
        Err(_) => bytes.iter().fold("\\x".to_owned(), |text, byte| text + &format!("{byte:02x}")),
    }
}
