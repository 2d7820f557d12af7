//! `locklab up`

use anstream::println;
use anyhow::Result;

use crate::catalogue::{STRATEGIES, redis_nodes};
use crate::lab::{Lab, interrupted};

pub async fn run(lab: &Lab) -> Result<()> {
    let servers = lab.servers(redis_nodes(STRATEGIES)).await?;
    let interrupted = interrupted();
    println!("{}", servers.how_to_connect());
    eprintln!("Press Ctrl-C to stop the servers and remove their data.");
    interrupted.await;
    Ok(())
}
