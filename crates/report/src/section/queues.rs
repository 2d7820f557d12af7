//! How requests queue: near capacity, for whose turn, for any free row and behind the wrong lock.

use anyhow::Result;
use itertools::Itertools;
use locklab_results::{Cell, Experiment};

use super::sweeps::CLIENTS;
use crate::chart::bars::{Bars, by_strategy};
use crate::chart::lines::{Lines, Sweep};
use crate::figure::{FAIRNESS, GOODPUT, LONGEST_WAIT, P50, P99, count, number};
use crate::findings::{Cells, Findings};
use crate::markdown::Page;
use crate::words::{
    change, code, command, keys, plural, race_of_two, situation, time, with_figures,
};

const RATE: Sweep = Sweep {
    title: "Arrivals a second",
    option: "rate",
    order: |load| load.rate.unwrap_or_default(),
    label: |load| number(load.rate.unwrap_or_default()),
};
/// The knee is where the median wait passes this many times the quickest that was measured.
/// Goodput cannot tell: in a short run, requests that merely sleep long miss the window too.
const KNEE: f64 = 5.0;
/// Below this, Jain's index says that many clients got far less than their share.
const FAIR: f64 = 0.8;

pub fn knee(page: &mut Page, findings: Findings) -> Result<()> {
    let cells = findings.ranked(Experiment::Rate);
    let steps = RATE.steps(&cells);
    let [first, _, ..] = &steps[..] else { return Ok(()) };
    let quickest = cells.iter().map(|cell| P50.of(cell).value).fold(f64::INFINITY, f64::min);
    let bound = (KNEE * quickest).ceil();
    let limit = |name| {
        let line = steps.iter().filter_map(|step| step.named(name));
        match line.take_while(|cell| P50.of(cell).value <= bound).last() {
            Some(cell) => format!(
                "under {} up to {}/s, where the p99 was {}",
                code(name),
                (RATE.label)(cell.load()),
                P99.text(cell)
            ),
            None => format!("under {} at none of these rates", code(name)),
        }
    };
    page.heading("How long do users wait as the rate climbs?");
    page.paragraph(format!(
        "Requests arrive at random whether or not earlier ones are done, and each is timed from when \
         it was due. Once they arrive faster than they can be served, the queue grows for as long as \
         the load lasts. The median wait stayed within {} ms:",
        number(bound)
    ));
    page.bullets(cells.strategies().into_iter().map(limit));
    let chart = Lines {
        title: "Latency against the offered rate",
        setting: format!("From {}", situation(first[0].load())),
        cells: &cells,
        sweep: RATE,
        metrics: &[P50, P99],
        reference: None,
    };
    chart.add_to(page, "rate")
}

pub fn starvation(page: &mut Page, findings: Findings) -> Result<()> {
    let cells = findings.ranked(Experiment::HotKey);
    let Some(first) = cells.first() else { return Ok(()) };
    let unfair = cells.only(|cell| FAIRNESS.of(cell).high < FAIR);
    let longest = cells.iter().map(|cell| LONGEST_WAIT.of(cell).value).minmax().into_option();
    page.heading("Who starves?");
    page.sentences([
        Some("Fairness is Jain's index: 1 if all clients finish equally many requests, 0.5 if half of them do all.".to_owned()),
        Some(match &unfair[..] {
            [] => format!("No strategy stayed below {FAIR} in every run."),
            _ => format!("It stayed below {FAIR} under {}.", with_figures(&unfair, FAIRNESS)),
        }),
        longest.map(|(least, most)| format!("The longest wait ranges from {} ms to {} ms.", number(least), number(most))),
    ]);
    let chart = Bars {
        title: "Whose turn is it?",
        setting: situation(first.load()),
        rows: by_strategy(&cells),
        metrics: &[
            FAIRNESS,
            LONGEST_WAIT,
            count("Attempts per success", |run| run.attempts_per_success.unwrap_or_default()),
        ],
    };
    page.chart(
        "starvation",
        "Fairness, longest wait and attempts of each strategy",
        chart.draw()?,
        &command(&cells, first),
    );
    Ok(())
}

pub fn any_row(page: &mut Page, findings: Findings) -> Result<()> {
    let (cells, snapshots) =
        (findings.ranked(Experiment::AnyRow), findings.ranked(Experiment::LongTransaction));
    if cells.is_empty() && snapshots.len() < 2 {
        return Ok(());
    }
    page.heading("Is SKIP LOCKED really parallel?");
    if let [first, .., last] = &CLIENTS.steps(&cells)[..] {
        let (from, to) = (first[0].load(), last[0].load());
        page.paragraph(format!(
            "Each request claims any free row and works on it for {}. From {} to {}, goodput:",
            time(from.hold),
            from.clients,
            plural(to.clients.into(), "client")
        ));
        let line = |name| {
            Some(format!(
                "under {} {}",
                code(name),
                change(GOODPUT, first.named(name)?, last.named(name)?)
            ))
        };
        page.bullets(cells.strategies().into_iter().filter_map(line));
        let chart = Lines {
            title: "Claiming any free row",
            setting: format!("Up to {}", situation(to)),
            cells: &cells,
            sweep: CLIENTS,
            metrics: &[GOODPUT, P99],
            reference: None,
        };
        chart.add_to(page, "any-row")?;
    }
    let with = |open| snapshots.iter().copied().find(|cell| cell.load().long_transaction == open);
    let Some((clean, open)) = with(false).zip(with(true)) else { return Ok(()) };
    page.paragraph(format!(
        "While one long transaction is open, PostgreSQL cannot clear away the claimed rows' old versions, \
         and each claim steps over them. In a run of only {} s, that goodput {}.",
        number(open.runs[0].seconds),
        change(GOODPUT, clean, open),
    ));
    let chart = Bars {
        title: "SKIP LOCKED beside a long transaction",
        setting: situation(open.load()),
        rows: vec![("none open".to_owned(), clean), ("one open".to_owned(), open)],
        metrics: &[GOODPUT, P99],
    };
    page.chart(
        "long-transaction",
        "Goodput with and without a long transaction",
        chart.draw()?,
        &command(&snapshots, open),
    );
    Ok(())
}

pub fn wrong_lock(page: &mut Page, findings: Findings) -> Result<()> {
    let (orders, parents) =
        (findings.ranked(Experiment::LockOrder), findings.ranked(Experiment::Parent));
    if orders.len() < 2 && parents.is_empty() {
        return Ok(());
    }
    page.heading("What do the wrong order and too wide a lock cost?");
    lock_order(page, &orders)?;
    let Some((parent, exact)) = parents.named("for-update-parent").zip(parents.named("advisory"))
    else {
        return Ok(());
    };
    page.paragraph(format!(
        "Locking the parent makes all students of one assignment queue, where an advisory lock takes only the student's key: {}.",
        race_of_two(exact, parent)
    ));
    let chart = Bars {
        title: "The parent or the exact key",
        setting: situation(parent.load()),
        rows: by_strategy(&parents),
        metrics: &[GOODPUT, P99],
    };
    page.chart(
        "parent",
        "Goodput when locking the parent or the key",
        chart.draw()?,
        &command(&parents, parent),
    );
    Ok(())
}

fn lock_order(page: &mut Page, cells: &[&Cell]) -> Result<()> {
    let (ordered, unordered): (Vec<&Cell>, Vec<&Cell>) =
        cells.iter().partition(|cell| cell.workload() == "transfer");
    let (Some(&ordered), Some(last)) = (ordered.first(), unordered.last()) else { return Ok(()) };
    let timeout = |cell: &Cell| cell.load().deadlock_timeout.map_or("its default".to_owned(), time);
    let cost = |cell: &&Cell| {
        format!(
            "with `deadlock_timeout` at {}, goodput {}",
            timeout(cell),
            change(GOODPUT, ordered, cell)
        )
    };
    page.paragraph(format!(
        "Transfers among {} lock two rows with `for-update`. If they lock the payer first, and not the lower key, then {}.",
        keys(ordered.load()),
        unordered.iter().map(cost).join("; "),
    ));
    let rows =
        unordered.iter().map(|cell| (format!("payer first, time-out at {}", timeout(cell)), *cell));
    let chart = Bars {
        title: "Lock order, and how soon PostgreSQL looks for a deadlock",
        setting: situation(ordered.load()),
        rows: [("in key order".to_owned(), ordered)].into_iter().chain(rows).collect(),
        metrics: &[
            GOODPUT,
            P99,
            count("Deadlocks per request", |run| {
                run.deadlocks as f64 / run.requests().max(1) as f64
            }),
        ],
    };
    page.chart(
        "lock-order",
        "Goodput with ordered and unordered locks",
        chart.draw()?,
        &command(cells, last),
    );
    Ok(())
}
