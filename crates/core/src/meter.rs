//! What the gate adds up for one app instance.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use strum::EnumCount;

use crate::Step;

#[derive(Default)]
pub struct Meter {
    steps: [StepMeter; Step::COUNT],
    round_trips: AtomicU64,
    connections_locking: AtomicU64,
}

#[derive(Default)]
struct StepMeter {
    entered: AtomicU64,
    inside: AtomicU64,
    nanos: AtomicU64,
}

impl Meter {
    pub fn count(&self, step: Step) -> u64 {
        self.steps[step as usize].entered.load(Relaxed)
    }

    /// How many requests are in this step now.
    pub fn inside(&self, step: Step) -> u64 {
        self.steps[step as usize].inside.load(Relaxed)
    }

    pub fn time(&self, step: Step) -> Duration {
        Duration::from_nanos(self.steps[step as usize].nanos.load(Relaxed))
    }

    pub fn round_trips(&self) -> u64 {
        self.round_trips.load(Relaxed)
    }

    /// How many pooled connections are inside a locking statement now.
    pub fn connections_locking(&self) -> u64 {
        self.connections_locking.load(Relaxed)
    }

    pub(crate) fn count_round_trip(&self) {
        self.round_trips.fetch_add(1, Relaxed);
    }

    pub(crate) fn enter(&self, step: Step, on_connection: bool) -> Visit<'_> {
        let locking = (on_connection && step == Step::Lock).then_some(&self.connections_locking);
        locking.map(|gauge| gauge.fetch_add(1, Relaxed));
        let step = &self.steps[step as usize];
        step.entered.fetch_add(1, Relaxed);
        step.inside.fetch_add(1, Relaxed);
        Visit { step, locking, since: Instant::now() }
    }
}

/// Ends on drop, so that a request that dies inside a step leaves it too.
pub(crate) struct Visit<'a> {
    step: &'a StepMeter,
    locking: Option<&'a AtomicU64>,
    since: Instant,
}

impl Drop for Visit<'_> {
    fn drop(&mut self) {
        self.step.nanos.fetch_add(self.since.elapsed().as_nanos() as u64, Relaxed);
        self.step.inside.fetch_sub(1, Relaxed);
        self.locking.map(|gauge| gauge.fetch_sub(1, Relaxed));
    }
}
