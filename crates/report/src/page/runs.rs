//! Every figure of the experiments, with its range and the command that repeats it.

use itertools::Itertools;
use locklab_results::{Cell, Experiment, Run};

use super::faults::verdict;
use crate::figure::{
    BYSTANDER_P99, CONNECTIONS, FAIRNESS, GOODPUT, LONGEST_WAIT, P50, P99, count, number, percent,
};
use crate::findings::{Cells, Findings};
use crate::markdown::Page;
use crate::words::{code, command, options};

pub const PATH: &str = "results/runs.md";
pub const TITLE: &str = "Every figure";

const COLUMNS: [&str; 12] = [
    "Strategy",
    "Verdict",
    "Goodput, a second",
    "p50, ms",
    "p99, ms",
    "Longest, ms",
    "Failed",
    "Fairness",
    "Attempts per success",
    "Round trips",
    "Deadlocks",
    "CPU",
];
pub const POOL_COLUMNS: [&str; 8] = [
    "Strategy",
    "Bystander p99, ms",
    "Bystanders timed out",
    "Connections in use",
    "Goodput, a second",
    "Pool wait, ms",
    "Lock wait, ms",
    "Work, ms",
];

pub fn page(findings: Findings) -> Page {
    let mut page = Page::new(PATH, TITLE);
    page.paragraph("Medians, with the range of the repeats in brackets. Waits and work are those of the mean request.");
    let on_other_pages = [Experiment::Throughput, Experiment::Faults, Experiment::OutsideCall];
    let experiments = findings.cells.iter().flat_map(|cell| &cell.experiments);
    for experiment in
        experiments.filter(|it| !on_other_pages.contains(it)).unique_by(|it| it.to_string())
    {
        page.heading(format!("Experiment: {experiment}"));
        let cells = findings.all(*experiment);
        let load = |cell: &Cell| (cell.workload().to_owned(), options(cell.load(), false));
        for first in cells.iter().unique_by(|cell| load(cell)) {
            let alike = cells.only(|cell| load(cell) == load(first));
            page.verbatim("sh", &command(&alike, first));
            page.table(COLUMNS, alike.iter().map(|cell| row(cell)));
            page.table(
                POOL_COLUMNS,
                alike.iter().filter(|cell| cell.load().bystanders > 0.0).map(|cell| pool_row(cell)),
            );
        }
    }
    if !findings.pgbench.is_empty() {
        page.heading("pgbench");
    }
    for same_script in findings.pgbench.chunk_by(|a, b| a.script == b.script) {
        page.verbatim("sql", &same_script[0].script);
        let rows = same_script.iter().map(|it| {
            vec![it.clients.to_string(), it.rates.iter().map(|rate| number(*rate)).join("; ")]
        });
        page.table(["Clients", "Transactions a second, round by round"], rows);
    }
    page
}

fn median(cell: &Cell, read: fn(&Run) -> f64) -> f64 {
    count("", read).of(cell).value
}

fn row(cell: &Cell) -> Vec<String> {
    let mut row = vec![code(cell.strategy()), verdict(cell)];
    row.extend([GOODPUT, P50, P99, LONGEST_WAIT].map(|metric| metric.of(cell).to_string()));
    row.extend([
        percent(P99.failure_rate(cell)),
        FAIRNESS.of(cell).to_string(),
        number(median(cell, |run| run.attempts_per_success.unwrap_or_default())),
        number(median(cell, |run| run.round_trips_per_request)),
        median(cell, |run| run.deadlocks as f64).to_string(),
        match cell.runs.iter().all(|run| run.cpu.is_some()) {
            true => percent(median(cell, |run| run.cpu.unwrap_or_default())),
            false => "–".to_owned(),
        },
    ]);
    row
}

pub fn pool_row(cell: &Cell) -> Vec<String> {
    vec![
        code(cell.strategy()),
        BYSTANDER_P99.of(cell).to_string(),
        percent(BYSTANDER_P99.failure_rate(cell)),
        number(CONNECTIONS.of(cell).value),
        GOODPUT.of(cell).to_string(),
        number(median(cell, |run| run.time_ms.pool_wait)),
        number(median(cell, |run| run.time_ms.lock_wait)),
        number(median(cell, |run| run.time_ms.work)),
    ]
}
