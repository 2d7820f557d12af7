//! The stepper: every pair of the grid, the holder faults, and workloads that are hard to step.

use std::sync::Arc;

use futures::{StreamExt, stream};
use locklab::catalogue;
use locklab_core::Workload;
use locklab_results::{Fault, Line, LineKind, Race, Side, Verdict};

use crate::support::{json_lines, locklab, servers, text};

async fn race_of(workload: Arc<dyn Workload>, strategy: &str, fault: Option<Fault>) -> Race {
    let (name, recipe) = (workload.name().to_owned(), catalogue::strategy(strategy).unwrap());
    let servers = servers().await;
    let race =
        tokio::spawn(async move { locklab_harness::race(&servers, workload, recipe, fault).await });
    race.await.unwrap().unwrap_or_else(|error| panic!("{name} {strategy}: {error:#}"))
}

async fn race(workload: &str, strategy: &str, fault: Option<Fault>) -> Race {
    race_of(catalogue::workload(workload).unwrap(), strategy, fault).await
}

#[tokio::test(flavor = "multi_thread")]
async fn each_pair_holds_or_breaks_as_listed() {
    let mut pairs = Vec::new();
    for workload in catalogue::workloads() {
        pairs
            .extend(catalogue::strategies_for(&*workload).map(|recipe| (workload.clone(), recipe)));
    }
    let checks = stream::iter(pairs).for_each_concurrent(3, async |(workload, recipe)| {
        let holds = (recipe.fit)(workload.shape()).holds();
        let race = race_of(workload, recipe.name, None).await;
        assert_eq!(race.verdict, if holds { Verdict::Held } else { Verdict::Violated }, "{race}");
        assert_eq!(race.breaches.is_empty(), holds, "{race}");
        // One client after the other is always right, so a reset that left anything behind shows.
        assert!(race.schedules >= race.schedules_violated + 2, "{race}");
        assert!(!race.told.contains(&"failed".to_owned()), "{race}");
        assert!(!race.to_string().contains("locklab_"), "{race}");
        assert!(race.to_string().lines().all(|line| line.chars().count() <= 87), "{race}");
    });
    checks.await;
}
