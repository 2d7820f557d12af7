//! `locklab bench`

use std::path::PathBuf;

use anstream::println;
use anyhow::Result;
use regex::Regex;

use crate::lab::Lab;
use crate::suite::{self, Order, Sampling};

#[derive(clap::Args)]
pub struct Args {
    /// Only the benchmarks that this regular expression matches; the report goes to DIR/partial
    filter: Option<Regex>,
    /// A subset that takes under a minute. It never replaces a whole report
    #[arg(long)]
    quick: bool,
    /// Where REPORT.md, REPORT.html and results/ go
    #[arg(long, value_name = "DIR", default_value = ".")]
    out: PathBuf,
    /// Name the benchmarks, and run none
    #[arg(long)]
    list: bool,
}

pub async fn run(Args { filter, quick, out, list }: Args, lab: &Lab) -> Result<()> {
    let order = Order { quick, filter, sampling: Sampling::default(), out };
    if list {
        suite::list(&order).iter().for_each(|id| println!("{id}"));
        return Ok(());
    }
    suite::run(order, lab).await
}
