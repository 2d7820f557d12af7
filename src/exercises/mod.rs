//! Exercises that mark themselves. Each is a folder under `exercises/`: a starter, a solution, and
//! the checks in `exercise.toml`, which the learner's copy cannot change.

pub mod compile;
mod mark;
mod script;
mod strategy;
mod workload;

use std::sync::Arc;

use anyhow::Result;
use include_dir::{Dir, include_dir};
use itertools::Itertools;
use locklab_servers::{Choice, Servers};
pub use mark::{Failure, Mark};
use serde::Deserialize;
pub use strategy::Start;

use crate::wrong_call::unknown_name;

static FOLDERS: Dir = include_dir!("$CARGO_MANIFEST_DIR/exercises");

pub struct Exercise {
    pub name: &'static str,
    pub level: String,
    pub task: String,
    pub starter: &'static str,
    pub solution: &'static str,
    checks: Checks,
}

#[derive(Deserialize)]
struct Description {
    level: String,
    task: String,
    #[serde(flatten)]
    checks: Checks,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Checks {
    Script(script::Checks),
    Workload(workload::Checks),
    Strategy(strategy::Checks),
}

/// What the learner hands in.
#[derive(Clone, Copy)]
pub enum Answer<'a> {
    /// A lesson or a workload file. `file` stands in messages.
    Text {
        file: &'a str,
        text: &'a str,
    },
    Compiled(Start),
}

/// In the order of their folders' numbers, which is the workshop's.
pub fn all() -> Vec<Exercise> {
    FOLDERS.dirs().sorted_by_key(|folder| folder.path()).map(Exercise::read).collect()
}

pub fn find(name: &str) -> Result<Exercise> {
    let found = all().into_iter().find(|exercise| exercise.name.eq_ignore_ascii_case(name));
    let names = all().into_iter().map(|exercise| exercise.name);
    found.ok_or_else(|| unknown_name("exercise", name, names.collect_vec().into_iter()))
}

impl Exercise {
    fn read(folder: &'static Dir) -> Self {
        let text = |stem: &str| {
            let file = folder.files().find(|file| file.path().file_stem() == Some(stem.as_ref()));
            file.and_then(|file| file.contents_utf8()).expect("an exercise has its three files")
        };
        let Description { level, task, checks } =
            toml::from_str(text("exercise")).expect("a built-in exercise is sound");
        let numbered = folder.path().to_str().and_then(|name| name.split_once('-'));
        let (_, name) = numbered.expect("a folder is called NUMBER-NAME");
        Self { name, level, task, starter: text("starter"), solution: text("solution"), checks }
    }

    pub fn extension(&self) -> &'static str {
        match self.checks {
            Checks::Script(_) => "md",
            Checks::Workload(_) => "toml",
            Checks::Strategy(_) => "rs",
        }
    }

    pub fn is_in_rust(&self) -> bool {
        matches!(self.checks, Checks::Strategy(_))
    }

    /// Always the lab's own: an attempt is unfinished code, and may do anything.
    pub async fn start_servers(&self) -> Result<Arc<Servers>> {
        let uses_redis = matches!(&self.checks, Checks::Strategy(checks) if checks.may_use_redis);
        Ok(Arc::new(Servers::start(&Choice::default(), if uses_redis { 5 } else { 0 }).await?))
    }

    /// An error means that the attempt could not be run, as with a mistake in the file's syntax.
    pub async fn mark(&self, servers: &Arc<Servers>, answer: Answer<'_>) -> Result<Mark> {
        // Each of these futures is too large to sit on the stack of an unoptimised build.
        Mark::of(async |passed| match (&self.checks, answer) {
            (Checks::Script(checks), Answer::Text { file, text }) => {
                Box::pin(checks.apply(self, servers, file, text, passed)).await
            }
            (Checks::Workload(checks), Answer::Text { file, text }) => {
                Box::pin(checks.apply(self, servers, file, text, passed)).await
            }
            (Checks::Strategy(checks), Answer::Compiled(start)) => {
                Box::pin(checks.apply(servers, start, passed)).await
            }
            _ => anyhow::bail!("{} is answered in a .{} file", self.name, self.extension()),
        })
        .await
    }
}

/// Layout and letter case make no difference to SQL.
fn plain(sql: &str) -> String {
    use locklab_core::sql::tokens::{Kind, tokens};
    let code = tokens(sql).filter(|it| !matches!(it.kind, Kind::Space | Kind::Comment));
    code.map(|it| if it.kind == Kind::Word { it.text.to_lowercase() } else { it.text.into() })
        .join(" ")
}
