//! An axis with ticks of our choosing. plotters' own log axis has them only at powers of ten.

use std::ops::Range;

use itertools::iproduct;
use plotters::coord::ranged1d::{KeyPointHint, NoDefaultFormatting, Ranged, ValueFormatter};

use crate::figure::whole;

#[derive(Clone)]
pub struct Axis {
    pub title: String,
    range: Range<f64>,
    is_log: bool,
    ticks: Vec<(f64, String)>,
}

impl Axis {
    /// Evenly spaced names, at 0, 1, 2, ...
    pub fn steps(title: &str, names: &[String]) -> Self {
        let ticks = (0..).map(f64::from).zip(names.iter().cloned()).collect();
        Self {
            title: title.to_owned(),
            range: -0.15..names.len() as f64 - 0.85,
            is_log: false,
            ticks,
        }
    }

    /// From zero to `most`, with about five round ticks.
    pub fn linear(title: &str, most: f64) -> Self {
        let most = if most > 0.0 { most } else { 1.0 };
        let step = round_numbers(&[1.0, 2.0, 5.0]).find(|step| most / step <= 6.0).unwrap_or(most);
        let ticks = (0..=6).map(|count| f64::from(count) * step).filter(|tick| *tick <= most);
        Self {
            title: title.to_owned(),
            range: 0.0..most,
            is_log: false,
            ticks: ticks.map(tick).collect(),
        }
    }

    /// From the round number below the least of the values to the one above the greatest.
    pub fn log(values: impl Iterator<Item = f64> + Clone) -> Self {
        let positive = values.filter(|value| *value > 0.0);
        let least = positive.clone().reduce(f64::min).unwrap_or(1.0);
        let most = positive.fold(least * 2.0, f64::max);
        let marks: &[f64] = match most / least {
            ..30.0 => &[1.0, 2.0, 5.0],
            ..2000.0 => &[1.0, 3.0],
            _ => &[1.0],
        };
        let low = round_numbers(marks).take_while(|it| *it <= least).last().unwrap_or(least);
        let high = round_numbers(marks).find(|it| *it >= most).unwrap_or(most);
        let ticks = round_numbers(marks).filter(|it| (low..=high).contains(it)).map(tick).collect();
        Self { title: String::new(), range: low..high, is_log: true, ticks }
    }
}

fn round_numbers(marks: &[f64]) -> impl Iterator<Item = f64> {
    iproduct!(-3..10, marks).map(|(power, mark)| mark * 10f64.powi(power))
}

fn tick(value: f64) -> (f64, String) {
    let short = (value * 1e3).round() / 1e3;
    (value, if short.fract() == 0.0 { whole(short as u64) } else { short.to_string() })
}

impl Ranged for Axis {
    type FormatOption = NoDefaultFormatting;
    type ValueType = f64;

    /// A value that is off the scale, such as zero on a log axis, is drawn at its edge.
    fn map(&self, value: &f64, (first, last): (i32, i32)) -> i32 {
        let Range { start, end } = self.range;
        let scaled = |value: f64| if self.is_log { value.ln() } else { value };
        let share =
            (scaled(value.max(start).min(end)) - scaled(start)) / (scaled(end) - scaled(start));
        first + (share * f64::from(last - first)).round() as i32
    }

    fn key_points<Hint: KeyPointHint>(&self, hint: Hint) -> Vec<f64> {
        let ticks = self.ticks.iter().map(|(value, _)| *value);
        ticks.filter(|_| !hint.weight().allow_light_points()).collect()
    }

    fn range(&self) -> Range<f64> {
        self.range.clone()
    }
}

impl ValueFormatter<f64> for Axis {
    fn format_ext(&self, value: &f64) -> String {
        let tick = self.ticks.iter().find(|(tick, _)| tick == value);
        tick.map(|(_, text)| text.clone()).unwrap_or_default()
    }
}
