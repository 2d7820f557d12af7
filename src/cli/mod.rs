//! The command line. Each command is a file with its `Args` and a `run`.

mod advise;
mod bench;
mod check;
mod exercise;
mod list;
mod mark;
mod new;
mod options;
mod play;
mod race;
mod report;
mod run;
mod run_remarks;
mod run_table;
pub(crate) mod table;
mod up;

use std::process::ExitCode;

use clap::{Parser, Subcommand};
pub use options::{LoadOptions, ServerOptions};

/// Redis lock or database lock? Runs each on real servers and checks that the data stayed right.
#[derive(Parser)]
#[command(name = "locklab", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    servers: ServerOptions,
}

#[derive(Subcommand)]
enum Command {
    /// List the workloads, the strategies and what each pair is expected to do
    List(list::Args),
    /// Put one load on some strategies, and check the data afterwards
    Run(Box<run::Args>),
    /// Run the whole suite, as `cargo bench` does, and write the report
    Bench(bench::Args),
    /// Draw the report again from saved results
    Report(report::Args),
    /// Step two clients through a strategy, and show the timeline
    Race(race::Args),
    /// Play a lesson's scripts on real servers, or list the built-in lessons
    Play(play::Args),
    /// Measure the strategies at your load, and recommend one
    Advise(Box<advise::Args>),
    /// Start a workload file of your own
    New(new::Args),
    /// Find out whether a workload file is sound
    Check(check::Args),
    /// Start an exercise, or list them
    Exercise(exercise::Args),
    /// Mark your answer to an exercise on real servers
    Mark(mark::Args),
    /// Start the lab's servers and say how to reach them, until Ctrl-C
    Up,
}

pub fn main() -> ExitCode {
    let cli = Cli::parse();
    crate::lab::run(cli.servers.into(), async |lab| match cli.command {
        Command::List(args) => list::run(args),
        Command::Run(args) => run::run(*args, lab).await,
        Command::Play(args) => play::run(args, lab).await,
        Command::Race(args) => race::run(args, lab).await,
        Command::Bench(args) => bench::run(args, lab).await,
        Command::Report(args) => report::run(args),
        Command::Advise(args) => advise::run(*args, lab).await,
        Command::New(args) => new::run(args),
        Command::Check(args) => check::run(args, lab).await,
        Command::Exercise(args) => exercise::run(args),
        Command::Mark(args) => mark::run(args, lab).await,
        Command::Up => up::run(lab).await,
    })
}
