//! `locklab report`

use std::path::PathBuf;

use anstream::println;
use anyhow::Result;
use locklab_report::Folder;

#[derive(clap::Args)]
pub struct Args {
    /// The folder that `locklab bench` wrote to
    #[arg(long, value_name = "DIR", default_value = ".")]
    out: PathBuf,
}

pub fn run(args: Args) -> Result<()> {
    println!("Wrote {}", Folder::redraw(&args.out)?.display());
    Ok(())
}
