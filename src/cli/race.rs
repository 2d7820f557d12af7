//! `locklab race`

use std::io::{self, IsTerminal, Write};

use anstream::{print, println};
use anyhow::Result;
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use locklab_results::{Fault, Race};
use strum::VariantArray;

use crate::catalogue;
use crate::lab::Lab;
use crate::wrong_call::wrong_call;

#[derive(clap::Args)]
pub struct Args {
    /// A built-in workload's name, or a workload file
    workload: String,
    /// The strategy to step
    strategy: String,
    /// Strike the interrupted client with this fault
    #[arg(long, value_name = "NAME", value_parser = holder_fault_parser())]
    fault: Option<Fault>,
    /// Show the next line on Enter
    #[arg(long, conflicts_with = "json")]
    step: bool,
    /// One JSON object, with the verdict and the timeline
    #[arg(long)]
    json: bool,
}

fn holder_fault_parser() -> impl TypedValueParser<Value = Fault> {
    let faults = Fault::VARIANTS.iter().filter(|fault| fault.strikes_holder());
    let names = faults.map(|fault| PossibleValue::new(<&str>::from(fault)));
    PossibleValuesParser::new(names).try_map(|name| name.parse::<Fault>())
}

pub async fn run(args: Args, lab: &Lab) -> Result<()> {
    let workload = catalogue::workload(&args.workload)?;
    let strategy = catalogue::strategy(&args.strategy)?;
    locklab_harness::race_trial(workload.clone(), strategy, args.fault).map_err(wrong_call)?;
    let servers = lab.servers(catalogue::redis_nodes([strategy])).await?;
    crate::check::prepare(&servers, &workload).await?;
    let race = locklab_harness::race(&servers, workload, strategy, args.fault).await?;
    if args.json {
        println!("{}", serde_json::to_string(&race)?);
    } else if args.step {
        tokio::task::spawn_blocking(move || reveal(&race)).await??;
    } else {
        print!("{race}");
    }
    Ok(())
}

/// At the end of the input, the rest comes at once.
fn reveal(race: &Race) -> io::Result<()> {
    let echoes = io::stdin().is_terminal() && io::stdout().is_terminal();
    let frames = race.frames();
    let (verdict, steps) = frames.split_last().expect("a race ends with its verdict");
    eprintln!("Enter shows the next step.");
    for frame in steps {
        print!("{}", frame.trim_end_matches('\n'));
        io::stdout().flush()?;
        let entered = io::stdin().read_line(&mut String::new())? > 0;
        // A terminal has already ended the line, by echoing Enter.
        if !(entered && echoes) {
            println!();
        }
    }
    print!("{verdict}");
    Ok(())
}
