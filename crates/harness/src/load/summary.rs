//! From counters to the figures of a [`Run`].

use std::sync::Arc;
use std::time::Duration;

use hdrhistogram::Histogram;
use locklab_core::{App, Cause, Step};
use locklab_results::{FaultEffect, Moment, Percentiles, PoolUse, Run, TimeSplit};
use strum::VariantArray;

use super::milliseconds;
use super::monitor::Watched;
use super::schedule::Schedule;
use super::tally::{Tally, Window};
use crate::{Judgement, Stage, Told};

pub fn summarise(
    stage: &Stage,
    tally: &Tally,
    apps: &[Arc<App>],
    judgement: Judgement,
    watched: Watched,
) -> Run {
    let told = |what| tally.ledger.iter().filter(|told| **told == what).count() as u64;
    let count = |step| apps.iter().map(|app| app.meter.count(step)).sum::<u64>();
    let time = |steps: &[Step]| {
        milliseconds(
            apps.iter().flat_map(|app| steps.iter().map(|step| app.meter.time(*step))).sum(),
        )
    };
    let requests = tally.ledger.len().max(1) as f64;
    let successes = told(Told::Applied) + told(Told::Declined);
    let (pool_wait, lock_wait) =
        (time(&[Step::Connect]), time(&[Step::Queue, Step::Lock, Step::BackOff]));
    let work = time(Step::VARIANTS) - time(&[Step::Renew]) - pool_wait - lock_wait;
    let round_trips: u64 = apps.iter().map(|app| app.meter.round_trips()).sum();

    let mut errors = tally.errors.clone();
    let orphans = (told(Told::Failed) + told(Told::Unknown)) - errors.values().sum::<u64>();
    errors.extend((orphans > 0).then(|| ("its app instance died".to_owned(), orphans)));

    Run {
        workload: stage.trial.workload.name().to_owned(),
        strategy: stage.trial.strategy.name.to_owned(),
        load: stage.trial.load.clone(),
        verdict: judgement.verdict,
        violations: judgement.breaches.iter().map(|breach| breach.violations).sum(),
        breaches: judgement.breaches,
        applied: told(Told::Applied),
        declined: told(Told::Declined),
        failed: told(Told::Failed),
        unknown: told(Told::Unknown),
        errors,
        seconds: length(&tally.window).as_secs_f64(),
        goodput: rate(tally.window.applied, length(&tally.window)),
        latency_ms: percentiles(&tally.latency),
        fairness: jain(&tally.window.successes_by_client, tally.ledger.len()),
        bystanders: tally.bystander_latency.len(),
        bystander_timeouts: tally.bystander_timeouts,
        bystander_ms: percentiles(&tally.bystander_latency),
        attempts_per_success: (successes > 0)
            .then(|| (requests + count(Step::BackOff) as f64) / successes as f64),
        retries: tally.retries.iter().map(|(cause, count)| (cause.to_string(), *count)).collect(),
        deadlocks: tally.retries.get(&Cause::Deadlock).copied().unwrap_or(0),
        round_trips_per_request: round_trips as f64 / requests,
        time_ms: TimeSplit {
            pool_wait: pool_wait / requests,
            lock_wait: lock_wait / requests,
            work: work / requests,
        },
        pool: PoolUse {
            size: apps.iter().map(|app| app.settings.pool).sum(),
            ..mean_pool(tally, &watched.moments)
        },
        measured_hold_ms: time(&[Step::Work]) / count(Step::Work).max(1) as f64,
        measured_rtt_ms: 0.0,
        cpu: watched.cpu,
        redis_nodes: stage.redis_nodes(),
        fault: None,
        moments: watched.moments,
    }
}

pub fn fault_effect(tally: &Tally, schedule: &Schedule, holder_kept: Duration) -> FaultEffect {
    let window = &tally.window;
    let lead_in = window.opened - tally.started;
    let goodput_before = rate(window.applied_before, lead_in);
    let final_gap = (window.opened + length(window)).saturating_duration_since(window.last_applied);
    FaultEffect {
        struck_at_ms: milliseconds(lead_in),
        goodput_before,
        goodput_kept: match schedule.arrivals_from(lead_in) {
            // An open loop's lead-in has too few arrivals to compare with, and needs no comparing.
            Some(arrivals) => (window.successes_by_client.iter().sum::<u64>() as f64
                / arrivals.max(1) as f64)
                .min(1.0),
            None if goodput_before > 0.0 => rate(window.applied, length(window)) / goodput_before,
            None => 0.0,
        },
        stall_ms: milliseconds(window.longest_gap.max(final_gap)),
        // Where nothing stalled, the last gap can be the longest by chance.
        recovered: final_gap < window.longest_gap.max(length(window) / 2),
        holder_kept_ms: milliseconds(holder_kept),
    }
}

fn length(window: &Window) -> Duration {
    window.closes.expect("the run has stopped").saturating_duration_since(window.opened)
}

fn rate(count: u64, time: Duration) -> f64 {
    if time.is_zero() { 0.0 } else { count as f64 / time.as_secs_f64() }
}

fn percentiles(microseconds: &Histogram<u64>) -> Percentiles {
    let at = |quantile| microseconds.value_at_quantile(quantile) as f64 / 1e3;
    Percentiles { p50: at(0.5), p99: at(0.99), max: at(1.0) }
}

/// Jain's index. Where there were fewer requests than clients, some clients could have none.
fn jain(shares: &[u64], requests: usize) -> f64 {
    let (sum, squares) =
        shares.iter().map(|share| *share as f64).fold((0.0, 0.0), |(s, q), x| (s + x, q + x * x));
    if sum == 0.0 { 0.0 } else { sum * sum / (shares.len().min(requests) as f64 * squares) }
}

fn mean_pool(tally: &Tally, moments: &[Moment]) -> PoolUse {
    let opened = milliseconds(tally.window.opened - tally.started);
    let timed = opened..=opened + milliseconds(length(&tally.window));
    let pools: Vec<PoolUse> = moments
        .iter()
        .filter(|moment| timed.contains(&moment.at_ms))
        .map(|moment| moment.pool)
        .collect();
    let mean = |part: fn(&PoolUse) -> f64| {
        pools.iter().map(part).fold(0.0, |sum, x| sum + x) / pools.len().max(1) as f64
    };
    PoolUse {
        working: mean(|pool| pool.working),
        waiting_for_lock: mean(|pool| pool.waiting_for_lock),
        size: 0,
    }
}

#[cfg(test)]
mod tests {
    use super::jain;

    #[test]
    fn fairness_runs_from_one_taking_all_to_even_shares() {
        assert_eq!(jain(&[5, 5, 5, 5], 20), 1.0);
        assert_eq!(jain(&[20, 0, 0, 0], 20), 0.25);
        assert_eq!(jain(&[1, 0, 1, 0], 2), 1.0);
    }
}
