//! The first screen: which lock to use for which problem.

use anyhow::Result;
use itertools::Itertools;
use locklab_results::{Cell, Experiment, Extent, Fault, Verdict};

use crate::chart::bars::Bars;
use crate::figure::{BYSTANDER_P99, GOODPUT, P99};
use crate::findings::{Cells, Findings, is_faster, is_hot};
use crate::markdown::Page;
use crate::page::faults::is_stuck;
use crate::page::throughput;
use crate::words::{code, command, list, names, plain, plural, race_of_two, situation};

/// The problem, its workload, and whether the request may be reduced to one statement.
const PROBLEMS: [(&str, &str, bool); 7] = [
    ("Create a row only once", "create-once", true),
    ("Accept one submission per parent and user", "submit", true),
    ("Take any free row from a pool", "claim", false),
    ("Change a row, and SQL can decide", "stock", true),
    ("Change a row, and your code decides", "stock", false),
    ("Change two rows, locked in key order", "transfer", false),
    ("Call an outside service once", "notify", false),
];

pub fn write(page: &mut Page, findings: Findings) -> Result<()> {
    let grid = findings.ranked(Experiment::Throughput).only(is_hot);
    let hot_key = findings.ranked(Experiment::HotKey);
    if grid.is_empty() && hot_key.is_empty() {
        return Ok(());
    }
    page.heading("Which lock do I use?");
    let answers = [speed(findings, &hot_key), safety(findings), silence(findings), pool(findings)];
    page.bullets(answers.into_iter().flatten());

    // The simplest of a few chosen strategies is no advice.
    let has_every_strategy = |workload: &str| {
        let measured =
            findings.all(Experiment::Throughput).only(|it| it.workload() == workload && is_hot(it));
        findings.extent != Extent::Partial
            || measured.len() == findings.fits.iter().filter(|fit| fit.workload == workload).count()
    };
    let problems = PROBLEMS.iter().filter(|(_, workload, _)| has_every_strategy(workload));
    let rows = problems.filter_map(|problem| row(page, findings, &grid, *problem)).collect_vec();
    let is_named = |name: &str| rows.iter().any(|row| row[1..4].concat().contains(&code(name)));
    let named = findings.strategies.iter().filter(|it| is_named(&it.name));
    let legend =
        named.map(|it| format!("{}: {}", code(&it.name), plain(&it.summary))).collect_vec();
    if !rows.is_empty() {
        page.table(
            [
                "Your problem",
                "Use",
                "Clearly faster",
                "Fastest Redis lock",
                "Your choice held under",
            ],
            rows,
        );
        page.paragraph(format!(
"*Use* is the simplest strategy that nothing in this run broke. Rates are goodput (requests \
             applied a second) from one short run of {} on a hot key. † A fault broke it.",
            plural(grid[0].load().clients.into(), "client")
        ));
    }
    page.bullets(legend);
    headline(page, findings, &hot_key)
}

fn row(
    page: &Page,
    findings: Findings,
    grid: &[&Cell],
    (problem, workload, one_statement): (&str, &str, bool),
) -> Option<Vec<String>> {
    let cells = grid.only(|cell| cell.workload() == workload);
    cells.first()?;
    let calls = findings.all(Experiment::OutsideCall).only(|cell| cell.workload() == workload);
    let survivors = |idempotent| {
        calls.only(|it| it.load().idempotent == idempotent && it.verdict() == Verdict::Held)
    };
    let needs_key = !calls.is_empty() && survivors(false).is_empty();
    let safe = cells.only(|cell| {
        findings.is_safe(cell)
            && (one_statement || !findings.strategy(cell.strategy()).one_statement)
            && (calls.is_empty() || survivors(needs_key).named(cell.strategy()).is_some())
    });

    let problem =
        format!("[{problem}]({})", page.address(throughput::PATH, &throughput::heading(workload)));
    let with_rate = |cell: &Cell| format!("{} {}", code(cell.strategy()), GOODPUT.text(cell));
    let redis = fastest(&cells.only(|cell| findings.strategy(cell.strategy()).uses_redis));
    let redis = redis.map_or("–".to_owned(), |cell| with_rate(cell) + dagger(findings, cell));
    let Some(simplest) = safe.first() else {
        return Some(vec![problem, "none was safe".into(), "–".into(), redis, "–".into()]);
    };
    let faster = safe.only(|cell| is_faster(cell, simplest)).highest(GOODPUT);
    let struck =
        if calls.is_empty() { findings.all(Experiment::Faults) } else { survivors(needs_key) };
    let faults =
        struck.only(|it| it.strategy() == simplest.strategy() && it.verdict() == Verdict::Held);
    Some(vec![
        problem,
        with_rate(simplest) + if needs_key { ", with an idempotency key" } else { "" },
        faster.first().map_or("none".to_owned(), |cell| with_rate(cell)),
        redis,
        match faults.iter().unique_by(|cell| cell.load().fault).count() {
            0 => "no fault tried".to_owned(),
            count => plural(count as u64, "fault"),
        },
    ])
}

fn fastest<'a>(cells: &[&'a Cell]) -> Option<&'a Cell> {
    cells.iter().copied().max_by(|a, b| GOODPUT.of(a).value.total_cmp(&GOODPUT.of(b).value))
}

fn dagger(findings: Findings, cell: &Cell) -> &'static str {
    if findings.broken_by(cell.strategy()).is_empty() { "" } else { " †" }
}

/// The best of each side, among those that run the application's code under the lock.
fn speed(findings: Findings, hot_key: &[&Cell]) -> Option<String> {
    let best = |redis| {
        let side = hot_key.only(|cell| {
            let facts = findings.strategy(cell.strategy());
            facts.uses_redis == redis && !facts.one_statement
        });
        fastest(&side)
    };
    let (database, redis) = (best(false)?, best(true)?);
    let outcome = match (is_faster(database, redis), is_faster(redis, database)) {
        (true, _) => "The database lock is faster",
        (_, true) => "The Redis lock is faster",
        _ => "Neither is clearly faster",
    };
    Some(format!(
        "**{outcome} on a hot key:** of the best measured on each side, {}.",
        race_of_two(database, redis)
    ))
}

fn safety(findings: Findings) -> Option<String> {
    let tried =
        findings.all(Experiment::Faults).only(|cell| cell.workload() != "notify").strategies();
    let side = |redis, kind: &str| {
        let all =
            tried.iter().filter(|name| findings.strategy(name).uses_redis == redis).collect_vec();
        let broken = all.iter().filter(|name| !findings.broken_by(name).is_empty()).collect_vec();
        (!all.is_empty()).then(|| match &broken[..] {
            [] => format!("no {kind} strategy ({} tried)", all.len()),
            _ => format!(
                "{} of {} on {kind} ({})",
                broken.len(),
                all.len(),
                list(broken.iter().map(code))
            ),
        })
    };
    let sides =
        [side(true, "Redis"), side(false, "PostgreSQL")].into_iter().flatten().collect_vec();
    let calls = findings.all(Experiment::OutsideCall).only(|cell| !cell.load().idempotent);
    let no_call_is_safe =
        !calls.is_empty() && calls.iter().all(|cell| cell.verdict() == Verdict::Violated);
    let calls = if no_call_is_safe {
        " No strategy by itself made an outside call happen exactly once across a crash."
    } else {
        ""
    };
    (!sides.is_empty()).then(|| {
        format!("**Faults** damaged the database under {}.{calls}", sides.join(", and under "))
    })
}

/// A database lock has no lease to end it.
fn silence(findings: Findings) -> Option<String> {
    let cut_off = findings
        .all(Experiment::Faults)
        .only(|cell| cell.load().fault == Some(Fault::HolderCutOff));
    let (guarded, bare): (Vec<&Cell>, Vec<&Cell>) =
        cut_off.iter().partition(|cell| cell.load().idle_timeout.is_some());
    let cured =
        guarded.only(|cell| !is_stuck(cell) && bare.named(cell.strategy()).is_some_and(is_stuck));
    (!cured.is_empty()).then(|| format!(
        "**Set `idle_in_transaction_session_timeout`.** Without it, one holder that went silent blocked {} to the end of the run.",
        names(&cured)
    ))
}

fn pool(findings: Findings) -> Option<String> {
    let crowd = super::pool::at_usual_size(findings);
    let usual = crowd.named("for-update")?;
    let spares = crowd
        .only(|it| findings.is_safe(it) && BYSTANDER_P99.of(usual).exceeds(BYSTANDER_P99.of(it)));
    let best = *spares.highest(GOODPUT).lowest(P99).lowest(BYSTANDER_P99).first()?;
    Some(format!(
        "**If waiters fill your connection pool,** use {}: other queries' p99 was {}, against {} under `for-update`.",
        code(best.strategy()),
        BYSTANDER_P99.text(best),
        BYSTANDER_P99.text(usual),
    ))
}

fn headline(page: &mut Page, findings: Findings, cells: &[&Cell]) -> Result<()> {
    let Some(first) = cells.first() else { return Ok(()) };
    let label = |cell: &Cell| {
        let star = if findings.strategy(cell.strategy()).one_statement { " *" } else { "" };
        format!("{}{star}{}", cell.strategy(), dagger(findings, cell))
    };
    let fastest_first =
        cells.iter().sorted_by(|a, b| GOODPUT.of(b).value.total_cmp(&GOODPUT.of(a).value));
    let chart = Bars {
        title: "One hot row",
        setting: format!("{}. * One statement only. † A fault broke it", situation(first.load())),
        rows: fastest_first.map(|cell| (label(cell), *cell)).collect(),
        metrics: &[GOODPUT, P99],
    };
    page.chart(
        "hot-key",
        "Goodput and p99 of each strategy on one hot row",
        chart.draw()?,
        &command(cells, first),
    );
    Ok(())
}
