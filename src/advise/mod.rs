//! Which lock for this load? The simplest that cannot be stepped into a wrong result, keeps up
//! with the rate and meets the p99.
//!
//! Time is short, so it is spent unevenly. Every candidate is stepped and gets a short run. Only
//! one that could be recommended is also run flat out and at length.

mod demand;
mod faults;
mod limits;
mod measure;
mod standing;
mod words;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use locklab_core::{Fit, Recipe, Workload};
use locklab_results::{Fault, Load, Race, Run, Stop, Verdict};
use locklab_servers::Servers;
use locklab_workloads::WorkloadFile;
pub use standing::{Standing, served};
pub use words::millis;

use self::demand::Demand;
use self::measure::{Meter, OutOfTime};
use crate::check::{broken, check};

/// Leaves room within 45 s to start the servers and to clear up.
pub const TIME: Duration = Duration::from_secs(38);
/// A short run can miss by one hiccup, so the simplest few that miss narrowly get a long one.
const SECOND_CHANCES: u32 = 3;

pub struct Question {
    pub workload: Arc<dyn Workload>,
    /// An open loop. Its `stop` is not used.
    pub load: Load,
    pub p99: Duration,
    /// The length of a deciding run, where the user has set it. Such runs are off the clock.
    pub length: Option<Stop>,
    /// The simplest first.
    pub strategies: Vec<&'static Recipe>,
    pub time: Duration,
}

#[derive(Default)]
pub struct Advice {
    pub candidates: Vec<Candidate>,
    /// The recommended strategy. If that needs the one-statement form, then also the simplest that
    /// passes without it.
    pub picks: Vec<Pick>,
    /// What binds, where no strategy passes that does the work between the read and the write.
    pub limits: Vec<String>,
}

#[derive(Clone)]
pub struct Candidate {
    pub strategy: &'static Recipe,
    pub standing: Standing,
    pub race: Option<Race>,
    /// Its longest run at the rate that was asked for.
    pub run: Option<Run>,
    /// A closed loop, which shows the most that it can serve.
    pub flat_out: Option<Run>,
    lost_flat_out: bool,
}

pub struct Pick {
    pub candidate: Candidate,
    /// Runs at higher rates, each with whether it met the target.
    pub probes: Vec<(Run, bool)>,
    pub faults: Vec<UnderFault>,
    ran_out_flat_out: bool,
}

pub struct UnderFault {
    pub fault: Fault,
    pub verdict: Verdict,
    pub what_happens: String,
}

impl Question {
    pub fn rate(&self) -> f64 {
        self.load.rate.expect("advice is for an open loop")
    }

    /// Such a strategy does the application's work before it reads, and so outside any lock.
    pub fn needs_one_statement(&self, strategy: &Recipe) -> bool {
        strategy.needs_one_statement(self.workload.shape())
    }
}

/// `on_progress` hears the name of each strategy as its turn comes.
pub async fn advise(
    servers: &Arc<Servers>,
    question: &Question,
    on_progress: impl Fn(&str),
) -> Result<Advice> {
    let demand = Demand::of(question);
    let mut meter = Meter::new(servers, question, &demand);
    let name = question.workload.name();
    if let Some(fault) = check(servers, &question.workload).await?.fault() {
        let file = WorkloadFile::behind(&*question.workload).map_or(name, WorkloadFile::path);
        bail!(
            "{name} is not sound, so no measurement of it would mean anything.\n{}",
            fault.in_file(file)
        );
    }
    let mut advice = Advice::default();
    let mut second_chances = SECOND_CHANCES;
    // The contest comes first, and the rest share the time that it leaves.
    let (mut turns, mut also_rans) = (question.strategies.iter().copied(), Vec::new());
    while question.load.hold < question.p99
        && let Some(strategy) = turns.next()
    {
        if !advice.could_pick(strategy, question) {
            also_rans.push(strategy);
            continue;
        }
        on_progress(strategy.name);
        let candidate = examine(&mut meter, strategy, Some(&mut second_chances)).await?;
        advice.candidates.push(candidate.clone());
        match candidate.standing {
            Standing::Passes => {
                advice.picks.push(pick(&meter, candidate, advice.picks.is_empty()).await?)
            }
            // Every other strategy would run out as well.
            Standing::RanOut => return Ok(Advice { picks: Vec::new(), ..advice }),
            _ => {}
        }
    }
    for strategy in also_rans {
        on_progress(strategy.name);
        advice.candidates.push(examine(&mut meter, strategy, None).await?);
    }
    let place = |it: &Candidate| {
        question.strategies.iter().position(|known| known.name == it.strategy.name)
    };
    advice.candidates.sort_by_key(place);
    if advice.picks.iter().all(|pick| question.needs_one_statement(pick.candidate.strategy)) {
        advice.limits = limits::that_bind(question, &demand, &advice, servers.owns_postgres());
    }
    Ok(advice)
}

impl Advice {
    pub fn recommended(&self) -> Option<&'static str> {
        self.picks.first().map(|pick| pick.candidate.strategy.name)
    }

    fn could_pick(&self, strategy: &Recipe, question: &Question) -> bool {
        self.picks.last().is_none_or(|last| {
            question.needs_one_statement(last.candidate.strategy)
                && !question.needs_one_statement(strategy)
        })
    }
}

/// Only a candidate in the contest has `second_chances` to draw on.
async fn examine(
    meter: &mut Meter<'_>,
    strategy: &'static Recipe,
    second_chances: Option<&mut u32>,
) -> Result<Candidate> {
    let mut candidate = Candidate {
        strategy,
        standing: Standing::OutOfTime,
        race: None,
        run: None,
        flat_out: None,
        lost_flat_out: false,
    };
    let is_in_the_contest = second_chances.is_some();
    let standing = async {
        if let Some(standing) = step(meter, &mut candidate).await? {
            return Ok(standing);
        }
        candidate.run = meter.short_run(strategy).await?;
        let first_look = match &candidate.run {
            Some(run) => meter.judge(strategy, run),
            None if meter.is_past_the_ceiling(strategy, meter.question.rate()) => {
                Standing::FallsBehind
            }
            None => Standing::OutOfTime,
        };
        let Some(second_chances) = second_chances else { return Ok(first_look) };
        match first_look {
            Standing::Passes | Standing::OutOfTime => {}
            Standing::Slow { narrowly: true } if *second_chances > 0 => *second_chances -= 1,
            lost => return Ok(lost),
        }
        decide(meter, &mut candidate).await
    };
    candidate.standing = match in_time(standing.await)?.unwrap_or(Standing::OutOfTime) {
        Standing::Passes | Standing::OutOfTime if !is_in_the_contest => Standing::NotNeeded,
        standing => standing,
    };
    Ok(candidate)
}

/// Why the strategy is out before any load, if it is.
async fn step(meter: &Meter<'_>, candidate: &mut Candidate) -> Result<Option<Standing>> {
    let fit = (candidate.strategy.fit)(meter.question.workload.shape());
    if candidate.strategy.name == locklab_advisory::ADVISORY_TWO_CONNECTIONS.name {
        return Ok(Some(Standing::Fails(format!("It is here as a mistake. {}", fit.reason()))));
    }
    let race = match meter.step(candidate.strategy, None).await {
        Err(error) if !error.is::<OutOfTime>() => {
            return Ok(Some(Standing::Fails(format!("It cannot run here: {error:#}"))));
        }
        Err(_) if !fit.holds() => return Ok(Some(Standing::Breaks(fit.reason().into()))),
        race => candidate.race.insert(race?),
    };
    Ok(match (race.breaches.first(), fit) {
        (Some(_), Fit::Breaks(why)) => Some(Standing::Breaks(format!("Stepping broke it. {why}"))),
        (Some(breach), _) => {
            Some(Standing::Breaks(format!("Stepping broke it; {}.", broken(breach))))
        }
        (None, Fit::Breaks(why)) => Some(Standing::Breaks(format!(
            "Two stepped requests did not break it, but by the workload's shape it is unsafe. {why}"
        ))),
        (None, _) => None,
    })
}

/// A backlog that grows slowly looks fine for some seconds, so the run flat out comes first.
async fn decide(meter: &mut Meter<'_>, candidate: &mut Candidate) -> Result<Standing> {
    candidate.flat_out = meter.flat_out(candidate.strategy, candidate.run.as_ref()).await?;
    if let Some(lost) = candidate.flat_out.as_ref().and_then(|run| meter.judge_flat_out(run)) {
        candidate.lost_flat_out = true;
        return Ok(lost);
    }
    let run = candidate.run.insert(meter.long_run(candidate.strategy).await?);
    Ok(meter.judge(candidate.strategy, run))
}

async fn pick(meter: &Meter<'_>, candidate: Candidate, is_first: bool) -> Result<Pick> {
    let ran_out_flat_out = candidate.flat_out.as_ref().is_some_and(|run| meter.ran_out(run));
    let mut pick = Pick { candidate, probes: Vec::new(), faults: Vec::new(), ran_out_flat_out };
    let strategy = pick.candidate.strategy;
    for fault in [Fault::HolderPaused, Fault::HolderKilled, Fault::HolderCutOff] {
        let race = in_time(meter.step(strategy, Some(fault)).await)?;
        pick.faults.push(faults::describe(fault, race.as_ref()));
    }
    if is_first && !ran_out_flat_out {
        in_time(meter.probe_headroom(&mut pick).await)?;
    }
    Ok(pick)
}

fn in_time<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.is::<OutOfTime>() => Ok(None),
        result => result.map(Some),
    }
}
