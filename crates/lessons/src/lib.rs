//! Plays the scripts of a Markdown lesson on real servers.
//!
//! [`Lesson`] reads the file, [`Player`] plays a [`Script`] and returns one [`Played`] a command,
//! and [`Lesson::differences`] and [`Lesson::record`] hold those against the file's `→` lines.

mod play;
mod played;
mod read;
mod record;

pub use play::{Performance, Player, Step};
pub use played::{Failure, Played, Rows};
pub use read::{Command, Database, Lesson, Place, Script};
pub use record::Difference;
