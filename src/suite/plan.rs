//! What the suite measures, and the ways to choose a part of it.

use locklab_harness::Trial;
use locklab_results::{Experiment, Fault};

use super::experiments::*;

const QUICK_WORKLOADS: &str = "create-once claim stock notify";
const QUICK_STRATEGIES: &str =
    "no-lock atomic unique skip-locked for-update advisory queued batched redlock";

#[derive(Clone)]
pub struct Entry {
    pub experiment: Experiment,
    pub trial: Trial,
    /// pgbench sends the strategy's SQL, in place of the lab's clients.
    pub by_pgbench: bool,
}

/// A run that criterion drives.
#[derive(Clone)]
pub struct Benchmark {
    pub group: String,
    pub name: String,
    pub entry: Entry,
}

#[derive(Default)]
pub struct Plan {
    pub races: Vec<Trial>,
    pub benchmarks: Vec<Benchmark>,
    /// Measured once in each round, in rotating order.
    pub repeated: Vec<Entry>,
    pub rounds: usize,
    /// Runs whose point is a course over time.
    pub once: Vec<Entry>,
    pub faults: Vec<Entry>,
}

impl Plan {
    pub fn whole() -> Self {
        Self {
            races: races(),
            benchmarks: [throughput(), pool_exhaustion()].concat(),
            repeated: [hot_key(), textbook(), beside_pgbench(), sweeps(), questions()].concat(),
            rounds: 3,
            once: burst(),
            faults: faults(),
        }
    }

    /// The best-known strategies on four workloads, a hot key and two faults.
    pub fn quick() -> Self {
        let mut plan = Self { rounds: 2, once: Vec::new(), repeated: hot_key(), ..Self::whole() };
        plan.repeated.iter_mut().for_each(|entry| entry.trial.load.stop = lasting(400));
        let is_chosen = |trial: &Trial| {
            QUICK_WORKLOADS.split(' ').any(|name| name == trial.workload.name())
                && QUICK_STRATEGIES.split(' ').any(|name| name == trial.strategy.name)
                && trial.load.idle_timeout.is_none()
                && matches!(
                    trial.load.fault,
                    None | Some(Fault::HolderPaused | Fault::HolderKilled)
                )
        };
        plan.races.retain(is_chosen);
        plan.benchmarks.retain(|benchmark| !benchmark.group.ends_with("spread"));
        plan.retain(|Entry { experiment, trial, .. }| {
            is_chosen(trial)
                && (*experiment != Experiment::PoolExhaustion
                    || [4, 64].contains(&trial.load.clients) && trial.strategy.name != "advisory")
        });
        plan
    }

    pub fn retain(&mut self, mut keep: impl FnMut(&Entry) -> bool) {
        self.benchmarks.retain(|benchmark| keep(&benchmark.entry));
        for entries in [&mut self.repeated, &mut self.once, &mut self.faults] {
            entries.retain(&mut keep);
        }
    }

    pub fn keep_matching(&mut self, matches: impl Fn(&str) -> bool) {
        self.races.retain(|_| matches(RACES));
        self.benchmarks.retain(|benchmark| matches(&benchmark.id()));
        for entries in [&mut self.repeated, &mut self.once, &mut self.faults] {
            entries.retain(|entry| matches(&entry.id()));
        }
    }

    pub fn own_entries(&self) -> impl Iterator<Item = &Entry> {
        self.repeated.iter().chain(&self.once).chain(&self.faults)
    }

    /// The names by which a filter can choose what criterion does not drive.
    pub fn experiment_ids(&self) -> impl Iterator<Item = String> {
        self.races.iter().map(|_| RACES.to_owned()).chain(self.own_entries().map(Entry::id))
    }

    pub fn trials(&self) -> impl Iterator<Item = &Trial> {
        let entries = self.benchmarks.iter().map(|it| &it.entry).chain(self.own_entries());
        entries.map(|entry| &entry.trial).chain(&self.races)
    }
}

pub const RACES: &str = "experiment/races";

impl Entry {
    pub fn id(&self) -> String {
        format!("experiment/{}", self.experiment)
    }
}

impl Benchmark {
    pub fn id(&self) -> String {
        format!("{}/{}", self.group, self.name)
    }
}
