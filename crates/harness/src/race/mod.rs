//! The stepper: two clients of the real strategy code, one command at a time.
//!
//! A schedule stops one client after so many commands. From then on, whoever has the turn keeps
//! it until it ends or has to wait. The search tries every such point, in both clients.

mod actor;
mod arena;
mod director;
mod leases;
mod masks;
mod take;
mod undo;
mod watch;
mod wording;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use locklab_core::{Recipe, Workload};
use locklab_results::{Fault, Load, Race, Side, Stop, Verdict};
use locklab_servers::Servers;

use self::arena::Arena;
use self::take::{Rank, Schedule, Take};
use crate::Trial;

/// Finds the schedule to show. Several races can run at once on the same servers.
pub async fn race(
    servers: &Arc<Servers>,
    workload: Arc<dyn Workload>,
    strategy: &'static Recipe,
    fault: Option<Fault>,
) -> Result<Race> {
    let trial = race_trial(workload, strategy, fault)?;
    let race = Race {
        workload: trial.workload.name().to_owned(),
        strategy: strategy.name.to_owned(),
        fault,
        ..Race::default()
    };
    let mut search = Search { arena: Arena::set_up(servers, trial).await?, race, shown: None };
    let searched = search.run().await;
    let removed = search.arena.remove().await;
    searched.and(removed).map(|()| search.race)
}

/// What a race runs: two requests that want the same thing. Refuses one that cannot be stepped.
pub fn race_trial(
    workload: Arc<dyn Workload>,
    strategy: &'static Recipe,
    fault: Option<Fault>,
) -> Result<Trial> {
    if let Some(fault) = fault {
        ensure!(fault.strikes_holder(), "{fault} cannot be stepped; use it with `locklab run`");
    }
    let load = Load {
        clients: 2,
        apps: 2,
        pool: 2,
        keys: 1,
        contenders: 2,
        stop: Stop::Requests(2),
        // No clock may end anything. Where a lease or a wait ends, that is a step.
        deadline: Duration::from_secs(60),
        lease: Some(Duration::from_secs(600)),
        fault,
        ..Load::default()
    };
    let trial = Trial { workload, strategy, load };
    trial.validate().map(|()| trial)
}

struct Search {
    arena: Arena,
    race: Race,
    shown: Option<Rank>,
}

impl Search {
    async fn run(&mut self) -> Result<()> {
        self.try_every_point(self.race.fault).await?;
        // A client that never comes back overwrites nothing, so even no lock at all would hold.
        let is_final = matches!(self.race.fault, Some(Fault::HolderKilled | Fault::HolderCutOff));
        if is_final && self.race.verdict != Verdict::Violated {
            self.try_every_point(None).await?;
        }
        Ok(())
    }

    async fn try_every_point(&mut self, fault: Option<Fault>) -> Result<()> {
        // Without a fault, to stop before the first command is to let the other go first.
        let earliest = usize::from(fault.is_none());
        for first in Side::BOTH {
            for stop_after in earliest.. {
                let schedule = Schedule { first, stop_after, fault, back_after: None };
                let take = self.try_schedule(schedule).await?;
                if take.is_overtaken_holder() && fault == Some(Fault::HolderPaused) {
                    self.try_every_waking(schedule).await?;
                }
                if !take.stopped {
                    break;
                }
            }
        }
        Ok(())
    }

    /// A paused holder may wake in the middle of its successor's turn, which is what defeats a
    /// fence that is checked at the write alone.
    async fn try_every_waking(&mut self, schedule: Schedule) -> Result<()> {
        for commands in 1.. {
            let schedule = Schedule { back_after: Some(commands), ..schedule };
            if !self.try_schedule(schedule).await?.came_back {
                break;
            }
        }
        Ok(())
    }

    async fn try_schedule(&mut self, schedule: Schedule) -> Result<Take> {
        let take = self.arena.play(schedule).await?;
        // A point that was never reached makes this a schedule that has been counted already.
        if (schedule.back_after.is_some() && !take.came_back)
            || (schedule.fault != self.race.fault && !take.stopped)
        {
            return Ok(take);
        }
        let judgement = self.arena.judge(take.told()).await?;
        let race = &mut self.race;
        race.schedules += 1;
        race.schedules_violated += u64::from(judgement.verdict == Verdict::Violated);
        if race.verdict != Verdict::Violated && judgement.verdict != Verdict::Inconclusive {
            race.verdict = judgement.verdict;
        }

        let rank = take.rank(judgement.verdict);
        if self.shown.is_none_or(|shown| rank > shown) {
            self.shown = Some(rank);
            let stage = &self.arena.stage;
            let calls_out = stage.trial.workload.shape().calls_out;
            race.calls = calls_out.then(|| stage.service.calls().len() as u64);
            race.told = take.told().map(|told| <&str>::from(told).to_owned());
            let mut wording = self.arena.wording();
            race.lines = wording.lines(&take.entries).await;
            race.breaches = wording.breaches(judgement.breaches);
        }
        Ok(take)
    }
}
