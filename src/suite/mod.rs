//! The benchmark suite, as both `cargo bench` and `locklab bench` run it.

mod benchmarks;
mod cargo_bench;
mod clock;
mod experiments;
mod facts;
mod pgbench;
mod plan;
mod runner;

use std::path::PathBuf;
use std::time::Instant;

use anyhow::Result;
pub use cargo_bench::cargo_bench;
use itertools::Itertools;
use locklab_report::Folder;
use locklab_results::Extent;
use regex::Regex;

pub use self::benchmarks::Sampling;
use self::clock::Clock;
use self::plan::Plan;
use self::runner::Runner;
use crate::catalogue;
use crate::lab::Lab;
use crate::wrong_call::wrong_call;

pub struct Order {
    pub quick: bool,
    /// Chooses among the names that [`list`] gives.
    pub filter: Option<Regex>,
    pub sampling: Sampling,
    pub out: PathBuf,
}

impl Order {
    fn plan(&self) -> Plan {
        let mut plan = if self.quick { Plan::quick() } else { Plan::whole() };
        if let Some(filter) = &self.filter {
            plan.keep_matching(|id| filter.is_match(id));
        }
        plan
    }

    fn extent(&self) -> Extent {
        match self {
            Self { filter: Some(_), .. } => Extent::Partial,
            Self { quick: true, .. } => Extent::Quick,
            _ => Extent::Whole,
        }
    }
}

/// The names of what an order would measure. Needs no server.
pub fn list(order: &Order) -> Vec<String> {
    let plan = order.plan();
    plan.benchmarks.iter().map(|it| it.id()).chain(plan.experiment_ids().unique()).collect()
}

/// Measures, and writes the results and the report once everything is there.
pub async fn run(order: Order, lab: &Lab) -> Result<()> {
    let (began, mut plan) = (Instant::now(), order.plan());
    if plan.trials().next().is_none() {
        return Err(wrong_call("no benchmark matches that filter; --list gives their names"));
    }
    let folder = Folder::claim(&order.out, order.extent())?;
    let nodes = catalogue::redis_nodes(plan.trials().map(|trial| trial.strategy));
    let servers = lab.servers(nodes).await?;
    let mut suite = facts::describe(&servers, order.extent()).await?;
    suite.left_out = facts::leave_out_the_impossible(&mut plan, &servers).await?;
    for omission in &suite.left_out {
        eprintln!("Left out: {omission}");
    }

    let clock = Clock::over(&plan, &order.sampling);
    let mut runner = Runner { servers, clock, suite };
    runner.races(&plan.races).await?;
    runner.suite.cells =
        benchmarks::run(&runner.servers, plan.benchmarks, order.sampling, &runner.clock).await?;
    runner.rounds(&plan.repeated, plan.rounds).await?;
    runner.rounds(&plan.once, 1).await?;
    runner.faults(&plan.faults).await?;

    runner.suite.seconds = began.elapsed().as_secs_f64();
    let report = folder.save(&runner.suite)?;
    anstream::println!("Wrote {}", report.display());
    Ok(())
}
