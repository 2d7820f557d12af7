//! The holder faults, and the ends of leases and deadlines. Each is a step; no clock is involved.

use anyhow::Result;
use locklab_results::{Fault, Side};

use super::{Director, State};
use crate::race::actor::Leave;
use crate::race::take::Entry;
use crate::race::watch;

impl Director<'_> {
    /// Strikes the first client where it has stopped, and plays the rest.
    pub(super) async fn strike(&mut self, fault: Fault) -> Result<()> {
        let (holder, rival) = (self.schedule.first, self.schedule.first.other());
        // The rival has sent nothing yet, so these are all the holder's.
        let leases = self.arena.leases.held().await?;
        match fault {
            Fault::HolderPaused => self.suffer(holder, "pauses, watchdog and all"),
            Fault::HolderCutOff => self.suffer(holder, "goes silent; its sockets stay open"),
            _ => {
                self.suffer(holder, "dies; its sockets close");
                self.kill(holder).await?;
            }
        }

        self.run(rival, None).await?;
        if matches!(self.state(rival), State::BackingOff(_)) && !leases.is_empty() {
            self.arena.leases.end(&leases).await?;
            self.suffer(holder, "its lease ends; Redis drops the lock");
            self.take.lease_ended = true;
            self.take.came_back = self.run(rival, self.schedule.back_after).await?;
        }

        if fault == Fault::HolderPaused {
            self.suffer(holder, "wakes, and carries on");
            return self.take_turns(holder).await;
        }
        while !matches!(self.state(rival), State::Ended) {
            self.time_out(rival).await?;
            self.run(rival, None).await?;
        }
        self.write(holder, Entry::Ends("unknown: no answer".into()));
        self.kill(holder).await
    }

    /// Ends a wait that nothing else would end.
    pub(super) async fn time_out(&mut self, side: Side) -> Result<()> {
        self.suffer(side, &format!("its deadline passes; {} still has the lock", side.other()));
        let State::Blocked(order) = self.state(side) else {
            return self.end_back_off(side, Leave::TimeOut).await;
        };
        let order = order.clone();
        watch::cancel(&mut self.arena.db, &self.arena.actors[side as usize].app).await?;
        let heard = self.reply(side).await?;
        self.resume(side, order, heard).await
    }

    async fn kill(&mut self, side: Side) -> Result<()> {
        let actor = &mut self.arena.actors[side as usize];
        actor.kill();
        watch::until_gone(&mut self.arena.db, &actor.app).await
    }

    fn suffer(&mut self, side: Side, what: &str) {
        self.write(side, Entry::Suffers(what.to_owned()));
    }
}
