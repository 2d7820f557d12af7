//! `locklab new`

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::PathBuf;

use anstream::println;
use anyhow::{Context, Result, bail};

#[derive(clap::Args)]
pub struct Args {
    /// Where to write it, such as orders.toml
    file: PathBuf,
}

pub fn run(args: Args) -> Result<()> {
    let path = args.file.display();
    let start = locklab_workloads::START.as_bytes();
    match File::create_new(&args.file).and_then(|mut file| file.write_all(start)) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            bail!("{path} exists, and is left as it is; choose another name")
        }
        written => written.with_context(|| format!("cannot write {path}"))?,
    }
    println!(
        "Wrote {path}. It works as it is. Put your own SQL in, then run `locklab check` on it."
    );
    Ok(())
}
