//! The questions that the report asks of saved results.

use std::ops::Deref;

use itertools::Itertools;
use locklab_results::{Cell, Experiment, Fault, PairFit, Race, StrategyFacts, Suite, Verdict};

use crate::figure::{GOODPUT, Metric, P99};

#[derive(Clone, Copy)]
pub struct Findings<'a>(pub &'a Suite);

impl Deref for Findings<'_> {
    type Target = Suite;

    fn deref(&self) -> &Suite {
        self.0
    }
}

impl<'a> Findings<'a> {
    /// An experiment's cells, the simplest strategy first.
    pub fn all(self, experiment: Experiment) -> Vec<&'a Cell> {
        let place = |cell: &&Cell| self.strategies.iter().position(|it| it.name == cell.strategy());
        let cells = self.0.cells.iter().filter(|cell| cell.experiments.contains(&experiment));
        cells.sorted_by_key(place).collect()
    }

    /// Those of them that may be drawn and compared. A wrong answer voids the timing.
    pub fn ranked(self, experiment: Experiment) -> Vec<&'a Cell> {
        let mut cells = self.all(experiment);
        cells.retain(|cell| self.is_right(cell.workload(), cell.strategy()));
        cells
    }

    pub fn fit(self, workload: &str, strategy: &str) -> Option<&'a PairFit> {
        self.0.fits.iter().find(|fit| fit.workload == workload && fit.strategy == strategy)
    }

    pub fn race(self, workload: &str, strategy: &str, fault: Option<Fault>) -> Option<&'a Race> {
        let wanted = (workload, strategy, fault);
        self.0.races.iter().find(|race| (&*race.workload, &*race.strategy, race.fault) == wanted)
    }

    pub fn strategy(self, name: &str) -> &'a StrategyFacts {
        self.0.strategies.iter().find(|it| it.name == name).expect("loading checks the names")
    }

    /// A pair's cells without a fault, over all experiments.
    pub fn loads(self, workload: &str, strategy: &str) -> impl Iterator<Item = &'a Cell> {
        self.0.cells.iter().filter(move |cell| {
            cell.workload() == workload
                && cell.strategy() == strategy
                && cell.load().fault.is_none()
        })
    }

    /// Whether a pair was expected to hold, and nothing caught it out: no schedule and no load.
    pub fn is_right(self, workload: &str, strategy: &str) -> bool {
        self.fit(workload, strategy).is_some_and(|fit| fit.holds)
            && self.race(workload, strategy, None).is_none_or(|it| it.verdict != Verdict::Violated)
            && self.loads(workload, strategy).all(|cell| cell.verdict() != Verdict::Violated)
    }

    /// The faults under which a strategy damaged the data.
    pub fn broken_by(self, strategy: &str) -> Vec<Fault> {
        let cells = self.under_faults(strategy).filter(|cell| cell.verdict() == Verdict::Violated);
        let races = self
            .races
            .iter()
            .filter(|it| it.strategy == strategy && it.verdict == Verdict::Violated);
        let stepped = races.filter_map(|race| race.fault);
        cells.filter_map(|cell| cell.load().fault).chain(stepped).sorted().dedup().collect()
    }

    fn under_faults(self, strategy: &str) -> impl Iterator<Item = &'a Cell> {
        self.all(Experiment::Faults).into_iter().filter(move |cell| cell.strategy() == strategy)
    }

    /// Right, able to serve its requests, and not broken by any fault.
    pub fn is_safe(self, cell: &Cell) -> bool {
        self.is_right(cell.workload(), cell.strategy())
            && cell.verdict() == Verdict::Held
            && !is_starved(cell)
            && self.broken_by(cell.strategy()).is_empty()
    }
}

/// A list of cells, the simplest strategy first.
pub trait Cells<'a> {
    fn only(&self, wanted: impl Fn(&Cell) -> bool) -> Vec<&'a Cell>;
    fn named(&self, strategy: &str) -> Option<&'a Cell>;
    fn strategies(&self) -> Vec<&'a str>;
    /// Those that no other is clearly above.
    fn highest(&self, metric: Metric) -> Vec<&'a Cell>;
    /// Those that no other is clearly below.
    fn lowest(&self, metric: Metric) -> Vec<&'a Cell>;
}

impl<'a> Cells<'a> for [&'a Cell] {
    fn only(&self, wanted: impl Fn(&Cell) -> bool) -> Vec<&'a Cell> {
        self.iter().copied().filter(|cell| wanted(cell)).collect()
    }

    fn named(&self, strategy: &str) -> Option<&'a Cell> {
        self.iter().copied().find(|cell| cell.strategy() == strategy)
    }

    fn strategies(&self) -> Vec<&'a str> {
        self.iter().map(|cell| cell.strategy()).unique().collect()
    }

    fn highest(&self, metric: Metric) -> Vec<&'a Cell> {
        self.only(|cell| !self.iter().any(|other| metric.of(other).exceeds(metric.of(cell))))
    }

    fn lowest(&self, metric: Metric) -> Vec<&'a Cell> {
        self.only(|cell| !self.iter().any(|other| metric.of(cell).exceeds(metric.of(other))))
    }
}

pub fn is_faster(cell: &Cell, other: &Cell) -> bool {
    GOODPUT.of(cell).exceeds(GOODPUT.of(other))
}

/// The throughput grid has two loads. The other one spreads its requests over many keys.
pub fn is_hot(cell: &Cell) -> bool {
    cell.load().keys == 1
}

/// Most of its requests got no answer.
pub fn is_starved(cell: &Cell) -> bool {
    P99.failure_rate(cell) > 0.5
}
