//! A measurement with its spread, and the one rule by which two of them are told apart.

use std::fmt;

use itertools::Itertools;
use locklab_results::{Cell, Run, Sample};

/// Two whole runs on one machine give rates that differ by up to a quarter.
pub const RATE_NOISE: f64 = 1.3;
/// The samples of one short run say little about the next run.
pub const SINGLE_RUN_NOISE: f64 = 1.6;
/// A tail rests on a few requests.
pub const TAIL_NOISE: f64 = 2.5;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Figure {
    pub value: f64,
    pub low: f64,
    pub high: f64,
    /// A gap of less than this factor is no gap.
    noise: f64,
}

impl Figure {
    /// The median of some repeats, with their range.
    pub fn of(repeats: impl IntoIterator<Item = f64>, noise: f64) -> Option<Self> {
        let sorted = repeats.into_iter().sorted_by(f64::total_cmp).collect_vec();
        let (&low, &high) = (sorted.first()?, sorted.last()?);
        let value = sorted[(sorted.len() - 1) / 2].midpoint(sorted[sorted.len() / 2]);
        let noise = if sorted.len() == 1 { noise.max(SINGLE_RUN_NOISE) } else { noise };
        Some(Self { value, low, high, noise })
    }

    /// The rate that criterion prints, with two standard errors either way.
    fn of_samples(samples: &[Sample]) -> Option<Self> {
        let times = samples.iter().map(|it| it.seconds / it.requests as f64).collect_vec();
        let (count, least) = (times.len() as f64, times.iter().copied().reduce(f64::min)?);
        let mean = times.iter().sum::<f64>() / count;
        let squares = times.iter().map(|time| (time - mean).powi(2)).sum::<f64>();
        let margin = 2.0 * (squares / (count - 1.0).max(1.0) / count).sqrt();
        let (low, high) = (1.0 / (mean + margin), 1.0 / (mean - margin).max(least));
        Some(Self { value: 1.0 / mean, low, high, noise: SINGLE_RUN_NOISE })
    }

    /// Round by round, so that a slow minute slows both sides. None where it would divide by zero.
    pub fn ratio(above: &[f64], below: &[f64]) -> Option<Self> {
        let ratios = above.iter().zip(below).map(|(a, b)| (*b > 0.0).then(|| a / b));
        Self::of(ratios.collect::<Option<Vec<_>>>()?, RATE_NOISE)
    }

    /// Whether the ranges are apart and the gap is more than noise. Anything else is a tie.
    pub fn exceeds(self, other: Self) -> bool {
        self.low > other.high && self.value > other.value * self.noise.max(other.noise)
    }
}

impl fmt::Display for Figure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [value, low, high] = [self.value, self.low, self.high].map(number);
        if low == high {
            write!(formatter, "{value}")
        } else {
            write!(formatter, "{value} ({low}–{high})")
        }
    }
}

/// Something that each run measures.
#[derive(Clone, Copy)]
pub struct Metric {
    pub title: &'static str,
    unit: &'static str,
    read: fn(&Run) -> f64,
    noise: f64,
    is_goodput: bool,
    /// For a latency: the share of what it times that got no answer.
    unanswered: Option<fn(&Run) -> f64>,
}

pub const GOODPUT: Metric = Metric {
    title: "Goodput, requests a second",
    unit: "/s",
    read: |run| run.goodput,
    noise: RATE_NOISE,
    is_goodput: true,
    unanswered: None,
};
pub const P99: Metric = time("p99 latency, ms", |run| run.latency_ms.p99);
pub const P50: Metric = time("Median latency, ms", |run| run.latency_ms.p50);
pub const LONGEST_WAIT: Metric = time("Longest wait, ms", |run| run.latency_ms.max);
pub const BYSTANDER_P99: Metric = Metric {
    unanswered: Some(|run| run.bystander_timeouts as f64 / run.bystanders.max(1) as f64),
    ..time("Bystander p99, ms", |run| run.bystander_ms.p99)
};
pub const FAIRNESS: Metric = count("Fairness (1 is even)", |run| run.fairness);
pub const CONNECTIONS: Metric =
    count("Connections in use", |run| run.pool.working + run.pool.waiting_for_lock);

const fn time(title: &'static str, read: fn(&Run) -> f64) -> Metric {
    Metric {
        unit: " ms",
        noise: TAIL_NOISE,
        unanswered: Some(Run::failure_rate),
        ..count(title, read)
    }
}

pub const fn count(title: &'static str, read: fn(&Run) -> f64) -> Metric {
    Metric { title, unit: "", read, noise: RATE_NOISE, is_goodput: false, unanswered: None }
}

impl Metric {
    pub fn of(self, cell: &Cell) -> Figure {
        let sampled = Figure::of_samples(&cell.samples).filter(|_| self.is_goodput);
        sampled.or_else(|| Figure::of(self.rounds(cell), self.noise)).expect("a cell has a run")
    }

    /// Less of it is better.
    pub fn is_time(self) -> bool {
        self.unanswered.is_some()
    }

    pub fn failure_rate(self, cell: &Cell) -> f64 {
        let mean = |share| cell.runs.iter().map(share).sum::<f64>() / cell.runs.len() as f64;
        self.unanswered.map_or(0.0, mean)
    }

    /// What must stand beside a latency if some of what it times got no answer.
    pub fn failures(self, cell: &Cell) -> Option<String> {
        let rate = self.failure_rate(cell);
        (rate > 0.0).then(|| format!("{} failed", percent(rate)))
    }

    pub fn rounds(self, cell: &Cell) -> Vec<f64> {
        cell.runs.iter().map(self.read).collect()
    }

    /// The median with its unit, for a sentence.
    pub fn text(self, cell: &Cell) -> String {
        let failures = self.failures(cell).map(|text| format!(" with {text}")).unwrap_or_default();
        format!("{}{}{failures}", number(self.of(cell).value), self.unit)
    }
}

/// Two digits, or three from 100 up: 0.37, 4.2, 36, 153, 41,200.
pub fn number(value: f64) -> String {
    let digits = if value >= 100.0 { 2 } else { 1 };
    let rounded: f64 = format!("{value:.digits$e}").parse().unwrap_or(value);
    match rounded {
        0.0 => "0".to_owned(),
        ..0.001 => "<0.001".to_owned(),
        ..0.01 => format!("{rounded:.3}"),
        ..1.0 => format!("{rounded:.2}"),
        ..10.0 => format!("{rounded:.1}"),
        _ => whole(rounded as u64),
    }
}

pub fn whole(count: u64) -> String {
    count.to_string().as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).join(",")
}

pub fn percent(share: f64) -> String {
    match share * 100.0 {
        percent if percent > 0.0 && percent < 1.0 => "<1%".to_owned(),
        percent => format!("{percent:.0}%"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_winner_needs_ranges_apart_and_a_gap_beyond_noise() {
        let figure = |repeats: [f64; 3]| Figure::of(repeats, RATE_NOISE).unwrap();
        let base = figure([95.0, 100.0, 105.0]);
        assert!(figure([140.0, 150.0, 160.0]).exceeds(base));
        assert!(!figure([104.0, 150.0, 160.0]).exceeds(base), "the ranges overlap");
        assert!(!figure([119.0, 120.0, 121.0]).exceeds(base), "the gap is noise");
    }

    #[test]
    fn samples_give_the_rate_of_their_mean_time() {
        let samples = [0.1, 0.3].map(|seconds| Sample { requests: 100, seconds });
        assert!((Figure::of_samples(&samples).unwrap().value - 500.0).abs() < 1e-9);
    }

    #[test]
    fn numbers_keep_only_the_digits_that_mean_something() {
        let texts = [0.0, 0.371, 0.999, 4.24, 9.97, 36.4, 153.4, 41_234.0].map(number);
        assert_eq!(texts, ["0", "0.37", "1.0", "4.2", "10", "36", "153", "41,200"]);
    }
}
