//! Runs what criterion does not: the races, the repeated experiments and the faults.

use std::sync::Arc;

use anyhow::{Context, Result};
use futures::future::{BoxFuture, try_join_all};
use futures::{StreamExt, TryStreamExt, stream};
use locklab_harness::{Running, Trial};
use locklab_results::{Cell, Experiment, Fault, Load, Run, Suite};
use locklab_servers::{Choice, Servers};
use tokio::sync::watch;

use super::clock::{self, Clock};
use super::pgbench;
use super::plan::{Entry, RACES};

/// Races measure no time, and runs with a fault are mostly asleep, so several go at once.
const RACE_LANES: usize = 4;
pub const FAULT_LANES: usize = 10;
/// A run that stops a server needs a set of servers to itself.
pub const SPARE_SERVERS: usize = 3;

pub struct Runner {
    pub servers: Arc<Servers>,
    pub clock: Clock,
    pub suite: Suite,
}

/// An entry, with all the experiments that ask for the same run.
pub struct Turn<'a> {
    pub entry: &'a Entry,
    experiments: Vec<Experiment>,
}

pub fn turns(entries: &[Entry]) -> Vec<Turn<'_>> {
    fn identity(Entry { trial, by_pgbench, .. }: &Entry) -> (&str, &str, &Load, bool) {
        (trial.workload.name(), trial.strategy.name, &trial.load, *by_pgbench)
    }
    let mut turns: Vec<Turn> = Vec::new();
    for entry in entries {
        match turns.iter_mut().find(|turn| identity(turn.entry) == identity(entry)) {
            Some(turn) => turn.experiments.push(entry.experiment),
            None => turns.push(Turn { entry, experiments: vec![entry.experiment] }),
        }
    }
    turns
}

impl Runner {
    pub async fn races(&mut self, trials: &[Trial]) -> Result<()> {
        let race = async |trial: &Trial| {
            self.clock.begin(RACES, clock::A_RACE);
            let Trial { workload, strategy, load } = trial.clone();
            let race = locklab_harness::race(&self.servers, workload, strategy, load.fault).await;
            race.with_context(|| format!("could not step {}", name_of(trial)))
        };
        let lanes = self.lanes(RACE_LANES, 12).await?;
        let mut races: Vec<_> = stream::iter(trials.iter().enumerate())
            .map(async |(place, trial)| anyhow::Ok((place, race(trial).await?)))
            .buffer_unordered(lanes)
            .try_collect()
            .await?;
        races.sort_by_key(|(place, _)| *place);
        self.suite.races = races.into_iter().map(|(_, race)| race).collect();
        Ok(())
    }

    /// A round goes through all experiments, so a cell's repeats are minutes apart and its range
    /// takes in the machine's drift. Within an experiment, each round starts somewhere else.
    pub async fn rounds(&mut self, entries: &[Entry], rounds: usize) -> Result<()> {
        let turns = turns(entries);
        let mut results = vec![(Vec::new(), Vec::new()); turns.len()];
        for round in 0..rounds {
            for place in rotated(&turns, round, rounds) {
                let (Entry { trial, by_pgbench, .. }, (runs, rates)) =
                    (turns[place].entry, &mut results[place]);
                let what = format!("{}, round {} of {rounds}", turns[place].entry.id(), round + 1);
                self.clock.begin(&what, clock::cost(trial));
                if *by_pgbench {
                    rates.push(pgbench::run(&self.servers, trial).await?);
                } else {
                    runs.push(measure(&self.servers, trial, Box::pin(async {})).await?);
                }
            }
        }
        for (turn, (runs, rates)) in turns.into_iter().zip(results) {
            match rates.into_iter().reduce(pgbench::merge) {
                Some(pgbench) => self.suite.pgbench.push(pgbench),
                None => self.suite.cells.push(cell(turn.experiments, runs)),
            }
        }
        Ok(())
    }

    pub async fn faults(&mut self, entries: &[Entry]) -> Result<()> {
        let (alone, together): (Vec<_>, Vec<_>) =
            entries.iter().partition(|entry| entry.trial.load.fault.is_some_and(stops_a_server));
        let each = entries.iter().map(|entry| connections_for(&entry.trial.load)).max();
        let lanes = self.lanes(FAULT_LANES, each.unwrap_or(1)).await?;
        self.in_waves(&together, vec![self.servers.clone(); lanes]).await?;

        let mut lanes = vec![self.servers.clone()];
        if !alone.is_empty() && self.servers.owns_postgres() && self.servers.owns_redis() {
            let (own, nodes) = (Choice::default(), self.servers.redis().len());
            let spares = try_join_all((0..SPARE_SERVERS).map(|_| Servers::start(&own, nodes)));
            lanes.extend(spares.await?.into_iter().map(Arc::new));
        }
        self.in_waves(&alone, lanes).await
    }

    /// The runs of a wave start together. Otherwise one's set-up would slow another's lead-in,
    /// and a fault would seem to raise goodput.
    async fn in_waves(&mut self, entries: &[&Entry], lanes: Vec<Arc<Servers>>) -> Result<()> {
        for wave in entries.chunks(lanes.len()) {
            let all_set_up = &watch::Sender::new(());
            let runs = wave.iter().zip(&lanes).map(|(entry, servers)| {
                self.clock.begin(&entry.id(), clock::cost(&entry.trial));
                let setting_up = all_set_up.subscribe();
                async move {
                    if entry.trial.load.fault == Some(Fault::PostgresRestarted) {
                        servers.checkpoint_postgres().await?;
                    }
                    let ready = async {
                        drop(setting_up);
                        all_set_up.closed().await;
                    };
                    let run = measure(servers, &entry.trial, Box::pin(ready)).await?;
                    anyhow::Ok(cell(vec![entry.experiment], vec![run]))
                }
            });
            let cells = try_join_all(runs).await?;
            self.suite.cells.extend(cells);
        }
        Ok(())
    }

    /// As many as are wanted, if PostgreSQL has twice the connections for them.
    async fn lanes(&self, wanted: usize, connections_each: u32) -> Result<usize> {
        let room = self.servers.free_connections().await? / (2 * connections_each);
        Ok(wanted.min(room as usize).max(1))
    }
}

/// The places of the turns, with those of each experiment rotated by its share of the rounds.
fn rotated(turns: &[Turn], round: usize, rounds: usize) -> Vec<usize> {
    let mut order: Vec<usize> = (0..turns.len()).collect();
    let experiment = |place: &usize| turns[*place].entry.experiment;
    for chunk in order.chunk_by_mut(|a, b| experiment(a) == experiment(b)) {
        chunk.rotate_left(chunk.len() * round / rounds);
    }
    order
}

/// A run that could not be carried out gets one more try, so that a hiccup does not cost the
/// whole suite. A run that has a verdict never does.
async fn measure(servers: &Arc<Servers>, trial: &Trial, ready: BoxFuture<'_, ()>) -> Result<Run> {
    let first =
        async { Running::start_after(servers, trial.clone(), ready).await?.finish().await }.await;
    let Err(error) = &first else { return first };
    eprintln!("Trying {} once more: {error:#}", name_of(trial));
    let second = locklab_harness::run(servers, trial.clone()).await;
    second.with_context(|| format!("could not run {}", name_of(trial)))
}

/// Keeps the course over time only where a chart can use it.
pub fn cell(experiments: Vec<Experiment>, mut runs: Vec<Run>) -> Cell {
    for run in &mut runs {
        let is_drawn = match experiments[0] {
            Experiment::Burst => true,
            Experiment::Faults => {
                ["for-update", "redlock", "redlock-fenced"].contains(&&*run.strategy)
            }
            _ => false,
        };
        run.moments.retain(|_| is_drawn);
    }
    Cell { experiments, runs, samples: Vec::new() }
}

pub fn stops_a_server(fault: Fault) -> bool {
    fault.strikes_redis() || fault == Fault::PostgresRestarted
}

/// The pools, and the lab's own.
pub fn connections_for(load: &Load) -> u32 {
    load.busy_apps() * load.pool + 3
}

fn name_of(trial: &Trial) -> String {
    let fault = trial.load.fault.map(|fault| format!(" under {fault}")).unwrap_or_default();
    format!("{} {}{fault}", trial.workload.name(), trial.strategy.name)
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::super::plan::Plan;
    use super::*;

    #[test]
    fn every_planned_run_is_one_that_the_harness_accepts() {
        for entry in Plan::whole().own_entries() {
            entry.trial.validate().unwrap();
        }
    }

    #[test]
    fn each_round_runs_every_cell_once_and_starts_somewhere_else() {
        let plan = Plan::whole();
        let turns = turns(&plan.repeated);
        assert!(turns.len() < plan.repeated.len(), "experiments share cells");
        let orders = [0, 1, 2].map(|round| rotated(&turns, round, 3));
        assert!(orders.iter().map(|order| order[0]).all_unique());
        assert!(orders.into_iter().all(|order| order.into_iter().sorted().eq(0..turns.len())));
    }
}
