//! `locklab mark`

use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::exercises::{self, Answer, compile};
use crate::lab::Lab;
use crate::wrong_call::wrong_call;

const MOST_BYTES: u64 = 1_000_000;

#[derive(clap::Args)]
pub struct Args {
    /// Your answer. Its name, up to the first dot, is the exercise's
    file: PathBuf,
}

pub async fn run(args: Args, lab: &Lab) -> Result<()> {
    let file = &args.file.display().to_string();
    let exercise = exercises::find(&args.file.file_prefix().unwrap_or_default().to_string_lossy())?;
    if !args.file.is_file() {
        let hint = format!("`locklab exercise {}` writes the starter", exercise.name);
        return Err(wrong_call(format!("there is no file {file}; {hint}")));
    }
    anyhow::ensure!(args.file.metadata()?.len() <= MOST_BYTES, "an answer may be 1 MB at most");
    if lab.choice.postgres_url.is_some() || !lab.choice.redis_urls.is_empty() {
        eprintln!("Exercises are marked on the lab's own servers, not on yours.");
    }
    if exercise.is_in_rust() {
        return compile::compile_and_mark(&exercise, &args.file).await;
    }
    let text = &std::fs::read_to_string(file).with_context(|| format!("cannot read {file}"))?;
    let servers = exercise.start_servers().await?;
    exercise.mark(&servers, Answer::Text { file, text }).await?.announce(exercise.name)
}
