//! The loads of each experiment. `docs/method.md` gives their shares of the time.

use std::time::Duration;

use itertools::iproduct;
use locklab_core::{Recipe, Workload};
use locklab_harness::Trial;
use locklab_results::{Experiment, Fault, Load, Stop};
use strum::VariantArray;

use super::plan::{Benchmark, Entry};
use super::runner::stops_a_server;
use crate::catalogue::{self, STRATEGIES};

/// Keys enough that two requests seldom meet.
const SPREAD: u64 = 10_000;
/// PostgreSQL's default of a second would leave a short run with one deadlock and no rate.
const SHORT_DEADLOCK_TIMEOUT: Duration = ms(10);

const fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

pub fn lasting(milliseconds: u64) -> Stop {
    Stop::Duration(ms(milliseconds))
}

/// 64 clients after one key, through 16 connections.
fn crowd(milliseconds: u64) -> Load {
    Load { clients: 64, stop: lasting(milliseconds), ..Load::default() }
}

fn slow_crowd(milliseconds: u64) -> Load {
    Load { hold: ms(5), bystanders: 400.0, ..crowd(milliseconds) }
}

/// Each of the strategies at each of the loads, with those that share a load side by side.
fn entries(
    experiment: Experiment,
    workload: &str,
    strategies: &str,
    loads: impl IntoIterator<Item = Load>,
) -> Vec<Entry> {
    let workload = catalogue::workload(workload).expect("the plan names built-in workloads");
    let entry = |(load, name)| {
        let strategy = catalogue::strategy(name).expect("the plan names known strategies");
        let trial = Trial { workload: workload.clone(), strategy, load };
        Entry { experiment, trial, by_pgbench: false }
    };
    iproduct!(loads, strategies.split(' ')).map(entry).collect()
}

fn by_pgbench(entry: Entry) -> Entry {
    Entry { by_pgbench: true, ..entry }
}

pub fn races() -> Vec<Trial> {
    let pairs = iproduct!(catalogue::workloads(), STRATEGIES)
        .map(|(workload, strategy)| Trial { workload, strategy, load: Load::default() })
        .filter(|trial| trial.fit().applies());
    let paused = [Load { fault: Some(Fault::HolderPaused), ..Load::default() }];
    let paused = entries(Experiment::Faults, "stock", "for-update redlock redlock-fenced", paused);
    pairs.chain(paused.into_iter().map(|entry| entry.trial)).collect()
}

pub fn throughput() -> Vec<Benchmark> {
    let mut benchmarks = Vec::new();
    for (workload, keys) in iproduct!(catalogue::workloads(), ["hot", "spread"]) {
        for strategy in catalogue::strategies_for(&*workload) {
            let mut load = Load { deadline: ms(1000), ..Load::default() };
            if keys == "spread" {
                (load.keys, load.contenders) = (SPREAD, 1);
            }
            if workload.shape().keys == locklab_core::Keys::Unordered {
                load.deadlock_timeout = Some(SHORT_DEADLOCK_TIMEOUT);
            }
            // It starves its own pool, and a longer wait would show nothing more.
            if strategy.name == "advisory-two-connections" {
                load.deadline = ms(200);
            }
            let trial = Trial { workload: workload.clone(), strategy, load };
            benchmarks.push(Benchmark {
                group: format!("throughput/{}/{keys}", workload.name()),
                name: strategy.name.to_owned(),
                entry: Entry { experiment: Experiment::Throughput, trial, by_pgbench: false },
            });
        }
    }
    benchmarks
}

pub fn pool_exhaustion() -> Vec<Benchmark> {
    let load = |clients| Load { clients, deadline: ms(1000), ..slow_crowd(0) };
    ["for-update", "advisory", "advisory-try", "queued", "redlock"]
        .into_iter()
        .flat_map(|name| {
            entries(Experiment::PoolExhaustion, "stock", name, [4, 12, 24, 64].map(load))
        })
        .map(|entry| Benchmark {
            group: format!("pool-exhaustion/{}", entry.trial.strategy.name),
            name: entry.trial.load.clients.to_string(),
            entry,
        })
        .collect()
}

const HOT_KEY_MS: u64 = 800;
const SWEEP_MS: u64 = 300;
const BYSTANDERS_MS: u64 = 600;

pub fn hot_key() -> Vec<Entry> {
    let strategies = "atomic batched for-update advisory optimistic serializable queued \
                      redis-lock redlock redlock-tuned redlock-fenced";
    entries(Experiment::HotKey, "stock", strategies, [crowd(HOT_KEY_MS)])
}

/// The three strategies that set out to beat the textbook, where they should win and where not.
pub fn textbook() -> Vec<Entry> {
    let at = |strategies, loads: &[Load]| {
        entries(Experiment::Textbook, "stock", strategies, loads.to_vec())
    };
    let short = crowd(SWEEP_MS);
    let one_waiter_each = Load { clients: 16, apps: 16, pool: 1, ..short.clone() };
    let ceiling = [1, 2, 4, 16].map(|clients| Load { clients, ..crowd(1000) });
    [
        at("atomic", &ceiling).into_iter().map(by_pgbench).collect(),
        at("atomic batched for-update redlock redlock-tuned", &[crowd(HOT_KEY_MS)]),
        at("atomic batched", &[Load { rtt: ms(1), ..short.clone() }]),
        at("atomic batched", &[Load { keys: SPREAD, ..short.clone() }]),
        at("atomic batched", &[Load { clients: 1, ..short }]),
        at("for-update queued", &[slow_crowd(BYSTANDERS_MS)]),
        at("atomic batched for-update queued redlock redlock-tuned", &[one_waiter_each]),
    ]
    .concat()
}

pub fn beside_pgbench() -> Vec<Entry> {
    // An app instance is a thread, so both sides get the same number of them.
    let apps = super::pgbench::threads(Load::default().clients);
    let pool = Load::default().clients / apps;
    let load = Load { keys: SPREAD, apps, pool, stop: lasting(1000), ..Load::default() };
    entries(Experiment::Pgbench, "stock", "for-update advisory atomic", [load])
        .into_iter()
        .flat_map(|entry| [by_pgbench(entry.clone()), entry])
        .collect()
}

/// One setting at a time moves away from the crowd.
pub fn sweeps() -> Vec<Entry> {
    let base = || crowd(SWEEP_MS);
    let lines = "atomic batched for-update redlock redlock-fenced";
    let clients = [1, 8, 64].map(|clients| Load { clients, ..base() });
    let keys = [(1, 0.0), (16, 0.0), (SPREAD, 1.2), (SPREAD, 0.0)];
    let keys = keys.map(|(keys, skew)| Load { keys, skew, ..base() });
    let rtts = [0, 250, 1000].map(|micros| Load { rtt: Duration::from_micros(micros), ..base() });
    let holds = [0, 1, 5].map(|hold| Load { hold: ms(hold), ..base() });
    let map = iproduct!(holds.clone(), [1, 16, SPREAD]).map(|(load, keys)| Load { keys, ..load });
    [
        entries(Experiment::Clients, "stock", lines, clients),
        entries(Experiment::Keys, "stock", lines, keys),
        entries(Experiment::RoundTrip, "stock", lines, rtts),
        entries(Experiment::Hold, "stock", "atomic for-update redlock redlock-fenced", holds),
        entries(Experiment::Map, "stock", "for-update optimistic queued redlock-fenced", map),
    ]
    .concat()
}

pub fn questions() -> Vec<Entry> {
    use Experiment::*;
    let slow = || slow_crowd(BYSTANDERS_MS);
    let pools = [8, 20].map(|pool| Load { pool, ..slow() });
    let rates = [200.0, 400.0, 600.0, 900.0].map(|rate| Load {
        rate: Some(rate),
        clients: 256,
        hold: ms(1),
        ..crowd(500)
    });
    let claimers = [1, 4, 16].map(|clients| Load { clients, hold: ms(2), ..crowd(SWEEP_MS) });
    let few = || Load { clients: 16, ..crowd(SWEEP_MS) };
    let snapshots = [false, true].map(|long_transaction| Load {
        long_transaction,
        stop: lasting(1200),
        ..few()
    });
    let transfers = Load { keys: 8, deadline: ms(1500), stop: lasting(1200), ..few() };
    let impatient =
        Load { deadlock_timeout: Some(SHORT_DEADLOCK_TIMEOUT), stop: lasting(500), ..transfers };
    let students = [Load { hold: ms(2), contenders: 2, ..few() }];
    [
        entries(Bystanders, "stock", "for-update advisory-try queued redlock", [slow()]),
        entries(Bystanders, "stock", "for-update", pools),
        entries(Rate, "stock", "for-update redlock redlock-fenced", rates),
        entries(AnyRow, "claim", "skip-locked for-update redlock", claimers),
        entries(LongTransaction, "claim", "skip-locked", snapshots),
        entries(LockOrder, "transfer", "for-update", [Load { stop: lasting(500), ..transfers }]),
        entries(LockOrder, "transfer-unordered", "for-update", [impatient, transfers]),
        entries(Parent, "submit", "unique advisory for-update-parent", students),
    ]
    .concat()
}

pub fn burst() -> Vec<Entry> {
    let load = Load { rate: Some(40.0), burst: 100, clients: 256, ..slow_crowd(2000) };
    entries(Experiment::Burst, "stock", "for-update queued redlock", [load])
}

/// Few clients and a hold make these runs light, so that several can go at once.
pub fn faults() -> Vec<Entry> {
    let struck = |fault| Load {
        fault: Some(fault),
        clients: 4,
        apps: 2,
        // More of the others go at once, so each must be lighter.
        hold: ms(if stops_a_server(fault) { 5 } else { 10 }),
        deadline: ms(1000),
        stop: lasting(1500),
        ..Load::default()
    };
    let mut planned = Vec::new();
    for (&fault, strategy) in iproduct!(Fault::VARIANTS, STRATEGIES) {
        if let Some(home) = home_of(strategy) {
            planned.extend(entries(Experiment::Faults, home, strategy.name, [struck(fault)]));
        }
    }
    let guarded = [Load { idle_timeout: Some(ms(300)), ..struck(Fault::HolderCutOff) }];
    planned.extend(entries(Experiment::Faults, "stock", "for-update advisory", guarded));

    let notify = catalogue::workload("notify").expect("it is built in");
    let killed = Load { stop: lasting(800), ..struck(Fault::HolderKilled) };
    for strategy in STRATEGIES.iter().filter(|strategy| holds_on(&*notify, strategy)) {
        let loads = [false, true].map(|idempotent| Load { idempotent, ..killed });
        planned.extend(entries(Experiment::OutsideCall, "notify", strategy.name, loads));
    }
    planned.retain(|entry| entry.trial.out_of_faults_reach().is_none());
    planned
}

/// The workload on which a strategy meets the faults: one where it holds without them.
fn home_of(strategy: &Recipe) -> Option<&'static str> {
    ["stock", "claim", "create-once", "submit", "notify"]
        .into_iter()
        .find(|name| catalogue::workload(name).is_ok_and(|it| holds_on(&*it, strategy)))
}

fn holds_on(workload: &dyn Workload, strategy: &Recipe) -> bool {
    (strategy.fit)(workload.shape()).holds()
}
