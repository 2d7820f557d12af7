//! Whether a workload is sound: it must hold when requests come one at a time, and break when two
//! race with no lock. Only then does "held" say anything about a strategy.

mod prepare;
mod serial;
mod stepping;

use std::fmt;
use std::sync::Arc;

use anyhow::Result;
use locklab_core::Workload;
use locklab_results::{Race, Verdict};
use locklab_servers::Servers;
use locklab_workloads::{Remark, Source, WorkloadFile};
pub use prepare::prepare;
use serde::Serialize;
pub use serial::{REQUESTS, broken};
pub use stepping::{step, surprises};

/// Enough to show a set-up that makes rows for the first few keys only.
const MANY_KEYS: u64 = 50;

#[derive(Debug, Default)]
pub struct Checked {
    /// Notes, and then at most one fault: the check stops there.
    pub findings: Vec<Finding>,
    /// Two requests under `no-lock`, if the check got that far.
    pub race: Option<Race>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Finding {
    pub problem: Problem,
    /// None for a workload in Rust, or where no one line is to blame.
    pub line: Option<usize>,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Problem {
    /// The loader or PostgreSQL refuses the file.
    Refused,
    FailsAlone,
    NeverApplies,
    BreaksAlone,
    NoParentRow,
    OneStatementDiffers,
    /// A constraint in the set-up stops the race with an error.
    AlreadyGuarded,
    /// There is no race, or no invariant sees it.
    NoRace,
    /// No fault: a strategy that fits the workload's shape does not work on its SQL.
    Surprise,
    /// No fault: something worth knowing.
    Note,
}

pub async fn check(servers: &Arc<Servers>, workload: &Arc<dyn Workload>) -> Result<Checked> {
    let file = WorkloadFile::behind(&**workload);
    let mut checked = Checked { findings: file.map(notes).unwrap_or_default(), race: None };
    let fault = match fault_alone(servers, workload).await {
        Ok(None) => {
            let race = step(servers, workload, &locklab_no_lock::NO_LOCK, None).await?;
            missing_race(checked.race.insert(race), file)
        }
        Ok(fault) => fault,
        Err(error) => Some(Finding::refusal(error)?),
    };
    checked.findings.extend(fault);
    Ok(checked)
}

fn notes(file: &WorkloadFile) -> Vec<Finding> {
    let note = |remark: &Remark| Finding::from_remark(Problem::Note, remark);
    let mut notes: Vec<_> = file.notes.iter().map(note).collect();
    if !file.scales_with_keys() {
        notes.push(note(&file.sources.setup.remark(
            "`setup` does not use :keys. If a request needs a row for its :key, keep --keys within the rows that it makes.",
        )));
    }
    notes
}

async fn fault_alone(servers: &Servers, workload: &Arc<dyn Workload>) -> Result<Option<Finding>> {
    prepare(servers, workload).await?;
    let file = WorkloadFile::behind(&**workload);
    let mut loads = vec![(workload.clone(), 1)];
    loads.extend(stepping::among_strangers(workload).map(|strangers| (strangers, 1)));
    if file.is_none_or(WorkloadFile::scales_with_keys) {
        loads.push((workload.clone(), MANY_KEYS));
    }
    for (workload, keys) in loads {
        if let Some(fault) = serial::fault_in(servers, &workload, keys).await? {
            return Ok(Some(fault));
        }
    }
    Ok(None)
}

fn missing_race(race: &Race, file: Option<&WorkloadFile>) -> Option<Finding> {
    let sources = file.map(|file| &file.sources);
    match race.lines.iter().find(|line| line.failed) {
        _ if race.verdict == Verdict::Violated => None,
        Some(line) => Some(Finding::at(
            Problem::AlreadyGuarded,
            sources.map(|sql| &sql.setup),
            format!(
                "With no lock the data stays right, because PostgreSQL stops the second request: {}. Keep that \
                 constraint in production. Here it would hide a broken lock, so take it out of `setup`; the `unique` \
                 strategies add their own index.",
                line.reply
            ),
        )),
        None => Some(Finding::at(
            Problem::NoRace,
            sources.map(|sql| &sql.offenders[0]),
            format!(
                "Two requests with no lock broke nothing in {} schedules, so either there is no race or the \
                 invariants are blind to it. A lost update leaves a plausible number: compare the data with what \
                 clients were `told` in lab_request. If the race is only for the last unit, give the amount as \
                 :supply in `setup`. If the write's own WHERE settles it, you need no lock.",
                race.schedules
            ),
        )),
    }
}

impl Checked {
    pub fn fault(&self) -> Option<&Finding> {
        self.findings.iter().find(|finding| finding.is_fault())
    }

    pub fn is_sound(&self) -> bool {
        self.fault().is_none()
    }
}

impl Finding {
    /// The finding in an error that blames a line of a file. Any other error is passed on.
    pub fn refusal(error: anyhow::Error) -> Result<Self> {
        Ok(Self::from_remark(Problem::Refused, &error.downcast()?))
    }

    pub fn is_fault(&self) -> bool {
        !matches!(self.problem, Problem::Surprise | Problem::Note)
    }

    /// As `FILE:LINE: message`, which editors can follow.
    pub fn in_file(&self, file: &str) -> impl fmt::Display {
        let line = self.line.map(|line| format!(":{line}")).unwrap_or_default();
        format!("{file}{line}: {}", self.message)
    }

    fn from_remark(problem: Problem, remark: &Remark) -> Self {
        Self { problem, line: Some(remark.line), message: remark.message.clone() }
    }

    fn at(problem: Problem, place: Option<&Source>, message: String) -> Self {
        Self { problem, line: place.map(|sql| sql.remark("").line), message }
    }
}
