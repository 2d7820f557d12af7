//! `locklab run`

use anstream::println;
use anyhow::Result;
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use indicatif::ProgressBar;
use locklab_harness::Trial;
use locklab_results::{Fault, Load};
use strum::VariantArray;

use super::{LoadOptions, run_table};
use crate::catalogue;
use crate::lab::Lab;
use crate::progress::Progress;
use crate::wrong_call::wrong_call;

#[derive(clap::Args)]
pub struct Args {
    /// A built-in workload's name, or a workload file
    workload: String,
    /// Which to run [default: all that apply]
    strategies: Vec<String>,
    /// Inject this fault under load
    #[arg(long, value_name = "NAME", value_parser = fault_parser())]
    fault: Option<Fault>,
    /// Show the pool, the queue, goodput and bystanders as they change
    #[arg(long)]
    watch: bool,
    /// One JSON object for each strategy
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    load: LoadOptions,
}

pub fn fault_parser() -> impl TypedValueParser<Value = Fault> {
    let values = Fault::VARIANTS
        .iter()
        .map(|fault| PossibleValue::new(<&str>::from(fault)).help(fault.story()));
    PossibleValuesParser::new(values).try_map(|name| name.parse::<Fault>())
}

pub async fn run(args: Args, lab: &Lab) -> Result<()> {
    let trials = trials(&args)?;
    let servers =
        lab.servers(catalogue::redis_nodes(trials.iter().map(|trial| trial.strategy))).await?;
    for trial in &trials {
        trial.check_rights(&servers).map_err(wrong_call)?;
    }
    crate::check::prepare(&servers, &trials[0].workload).await?;
    let progress =
        if args.watch { Progress(ProgressBar::hidden()) } else { Progress::over(trials.len()) };
    let mut runs = Vec::new();
    for trial in &trials {
        let run = match args.watch {
            true => crate::watch::run(&servers, trial.clone()).await?,
            false => progress.run(&servers, trial.clone()).await?,
        };
        if args.json {
            let line = serde_json::to_string(&run)?;
            progress.0.suspend(|| println!("{line}"));
        }
        runs.push((trial.clone(), run));
    }
    drop(progress);
    if !args.json {
        println!("{}", run_table::describe(&runs));
    }
    Ok(())
}

fn trials(args: &Args) -> Result<Vec<Trial>> {
    let workload = catalogue::workload(&args.workload)?;
    let load = Load { fault: args.fault, ..args.load.load()? };
    let strategies = match &args.strategies[..] {
        [] => catalogue::strategies_for(&*workload).collect(),
        names => names.iter().map(|name| catalogue::strategy(name)).collect::<Result<Vec<_>>>()?,
    };
    let trial = |strategy| Trial { workload: workload.clone(), strategy, load: load.clone() };
    let (trials, untouched): (Vec<_>, Vec<_>) =
        strategies.into_iter().map(trial).partition(|trial| trial.out_of_faults_reach().is_none());
    for trial in if trials.is_empty() { &untouched } else { &trials } {
        trial.validate().map_err(wrong_call)?;
    }
    for refusal in untouched.iter().filter_map(|trial| trial.validate().err()) {
        eprintln!("Left out: {refusal}");
    }
    Ok(trials)
}
