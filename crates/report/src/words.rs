//! Pieces of sentences. Each comparison here gives way to a tie unless the data is clear.

use std::fmt::Display;
use std::time::Duration;

use itertools::Itertools;
use locklab_results::{Cell, Load, Stop};

use crate::figure::{GOODPUT, Metric, number, whole};
use crate::findings::Cells;

pub fn code(name: impl Display) -> String {
    format!("`{name}`")
}

/// Text from the results, made to stay text in Markdown.
pub fn plain(text: &str) -> String {
    let escape = |letter: char| match letter {
        '\\' | '`' | '*' | '_' | '[' | ']' | '<' | '>' | '|' | '&' | '#' | '~' => {
            format!("\\{letter}")
        }
        _ if letter.is_control() => " ".to_owned(),
        _ => letter.to_string(),
    };
    text.chars().map(escape).collect()
}

/// "a, b and c"
pub fn list(items: impl IntoIterator<Item: Display>) -> String {
    let items = items.into_iter().map(|item| item.to_string()).collect_vec();
    match items.split_last() {
        Some((last, rest)) if !rest.is_empty() => format!("{} and {last}", rest.join(", ")),
        _ => items.concat(),
    }
}

pub fn names(cells: &[&Cell]) -> String {
    list(cells.strategies().into_iter().map(code))
}

/// "`a` (12 ms)"
pub fn with_figure(cell: &Cell, metric: Metric) -> String {
    format!("{} ({})", code(cell.strategy()), metric.text(cell))
}

pub fn with_figures(cells: &[&Cell], metric: Metric) -> String {
    list(cells.iter().map(|cell| with_figure(cell, metric)))
}

/// "`a` (9/s) leads" or "`a` (9/s) and `b` (8/s) tie for the lead"
pub fn lead(cells: &[&Cell]) -> String {
    match &cells.highest(GOODPUT)[..] {
        [only] => format!("{} leads", with_figure(only, GOODPUT)),
        tied if tied.len() == cells.len() => format!("{} tie", names(tied)),
        tied => format!("{} tie for the lead", with_figures(tied, GOODPUT)),
    }
}

/// "rises 3.1×, from 10 ms to 31 ms", "falls ..." or "does not clearly change ..."
pub fn change(metric: Metric, before: &Cell, after: &Cell) -> String {
    let (from, to) = (metric.of(before), metric.of(after));
    let figures = format!("from {} to {}", metric.text(before), metric.text(after));
    if to.exceeds(from) {
        format!("rises {}{figures}", factor(to.value, from.value))
    } else if from.exceeds(to) {
        format!("falls {}{figures}", factor(from.value, to.value))
    } else {
        format!("does not clearly change ({figures})")
    }
}

fn factor(more: f64, less: f64) -> String {
    if less > 0.0 { format!("{}×, ", number(more / less)) } else { String::new() }
}

/// "`a` (30/s) is 3.0× as fast as `b` (10/s)", whichever way round it is, or a tie.
pub fn race_of_two(one: &Cell, other: &Cell) -> String {
    let (a, b) = (GOODPUT.of(one), GOODPUT.of(other));
    let (first, second) = (with_figure(one, GOODPUT), with_figure(other, GOODPUT));
    if b.exceeds(a) {
        race_of_two(other, one)
    } else if !a.exceeds(b) {
        format!("{first} and {second} tie")
    } else if b.value > 0.0 {
        format!("{first} is {}× as fast as {second}", number(a.value / b.value))
    } else {
        format!("{first} is faster than {second}")
    }
}

pub fn time(duration: Duration) -> String {
    match duration.as_secs_f64() {
        0.0 => "none".to_owned(),
        ..1.0 => format!("{} ms", duration.as_micros() as f64 / 1e3),
        seconds => format!("{seconds} s"),
    }
}

pub fn plural(count: u64, thing: &str) -> String {
    format!("{} {thing}{}", whole(count), if count == 1 { "" } else { "s" })
}

pub fn keys(load: &Load) -> String {
    let skew = if load.skew > 0.0 { ", skewed" } else { "" };
    format!("{}{skew}", plural(load.keys, "key"))
}

/// "64 clients, 1 key, 4 app instances with 4 connections each, 5 ms hold"
pub fn situation(load: &Load) -> String {
    let mut parts = vec![
        match load.rate {
            Some(rate) => format!("{} arrivals a second", number(rate)),
            None => plural(load.clients.into(), "client"),
        },
        keys(load),
        format!(
            "{} × {}",
            plural(load.busy_apps().into(), "app instance"),
            plural(load.pool.into(), "connection")
        ),
    ];
    parts.extend((!load.hold.is_zero()).then(|| format!("{} hold", time(load.hold))));
    parts.extend((!load.rtt.is_zero()).then(|| format!("{} round trip", time(load.rtt))));
    parts.join(", ")
}

/// The `locklab run` that repeats the load of `like`, for each of the cells that share it.
pub fn command(cells: &[&Cell], like: &Cell) -> String {
    let alike = cells.only(|cell| {
        cell.workload() == like.workload()
            && options(cell.load(), false) == options(like.load(), false)
    });
    format!(
        "locklab run {} {}{}",
        like.workload(),
        alike.strategies().join(" "),
        options(like.load(), true)
    )
}

/// The options that differ from the defaults.
pub fn options(load: &Load, with_stop: bool) -> String {
    let (text, usual) = (all_options(load), all_options(&Load::default()));
    let needed = |option: &&String| match option.split(' ').next() {
        // With --rate, this one has another default.
        Some("clients") => true,
        Some("duration" | "requests") => with_stop,
        _ => !usual.contains(option),
    };
    text.iter().filter(needed).map(|option| format!(" --{option}")).collect()
}

fn all_options(load: &Load) -> Vec<String> {
    let Load {
        clients,
        apps,
        pool,
        keys,
        skew,
        contenders,
        hold,
        stop,
        rate,
        burst,
        bystanders,
        rtt,
        deadline,
        lease,
        seed,
        fault,
        idempotent,
        long_transaction,
        idle_timeout,
        deadlock_timeout,
    } = *load;
    let timed = |name: &str, time: Duration| match time.as_micros() {
        micros if micros % 1_000_000 == 0 => format!("{name} {}s", time.as_secs()),
        micros if micros % 1_000 == 0 => format!("{name} {}ms", time.as_millis()),
        micros => format!("{name} {micros}us"),
    };
    let always = [
        format!("clients {clients}"),
        format!("apps {apps}"),
        format!("pool {pool}"),
        format!("keys {keys}"),
        format!("skew {skew}"),
        format!("contenders {contenders}"),
        format!("burst {burst}"),
        format!("bystanders {bystanders}"),
        format!("seed {seed}"),
        timed("hold", hold),
        timed("rtt", rtt),
        timed("deadline", deadline),
        match stop {
            Stop::Duration(duration) => timed("duration", duration),
            Stop::Requests(count) => format!("requests {count}"),
        },
    ];
    let sometimes = [
        rate.map(|rate| format!("rate {rate}")),
        lease.map(|time| timed("lease", time)),
        idle_timeout.map(|time| timed("idle-timeout", time)),
        deadlock_timeout.map(|time| timed("deadlock-timeout", time)),
        idempotent.then(|| "idempotent".to_owned()),
        long_transaction.then(|| "long-transaction".to_owned()),
        fault.map(|fault| format!("fault {fault}")),
    ];
    always.into_iter().chain(sometimes.into_iter().flatten()).collect()
}
