//! Plays one schedule: says whose turn it is, and writes down what happens.

mod mishaps;

use anyhow::{Result, bail};
use locklab_core::Step;
use locklab_results::Side;
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};

use super::actor::{Event, Leave};
use super::arena::Arena;
use super::take::{Entry, Heard, Order, Schedule, Take, Words};
use super::watch;
use crate::Told;

/// A request that has backed off this often would go on until its deadline.
const MOST_BACK_OFFS: usize = 8;

#[derive(Default)]
enum State {
    AtGate(Order, oneshot::Sender<Leave>),
    /// PostgreSQL has the command, and says that the rival blocks it.
    Blocked(Order),
    BackingOff(oneshot::Sender<Leave>),
    #[default]
    Ended,
}

pub struct Director<'a> {
    arena: &'a mut Arena,
    schedule: Schedule,
    states: [State; 2],
    back_offs: [usize; 2],
    take: Take,
    earlier_waiter_lost: bool,
}

impl<'a> Director<'a> {
    pub fn new(arena: &'a mut Arena, schedule: Schedule) -> Self {
        let (states, back_offs, take, earlier_waiter_lost) = Default::default();
        Self { arena, schedule, states, back_offs, take, earlier_waiter_lost }
    }

    /// None where a deadlock was decided by timing, so that the schedule must be played again.
    pub async fn play(mut self) -> Result<Option<Take>> {
        for side in Side::BOTH {
            self.arena.actors[side as usize].start(&self.arena.stage);
            self.await_next(side).await?;
        }
        let first = self.schedule.first;
        self.take.stopped = self.run(first, Some(self.schedule.stop_after)).await?;
        self.take.stopped_after_work = matches!(self.take.entries.last(),
            Some((_, Entry::Answered(order, _))) if order.step == Step::Work);

        // Inside an autocommit statement a rival can cut in, but the client's fate plays no part.
        let is_inside_statement = matches!(
            self.state(first),
            State::AtGate(Order { step: Step::Commit, words: Words::Implicit(_) }, _)
        );
        match self.schedule.fault {
            Some(fault) if self.take.stopped && !is_inside_statement => self.strike(fault).await?,
            _ => self.take_turns(first.other()).await?,
        }
        Ok((!self.earlier_waiter_lost).then_some(self.take))
    }

    /// Each keeps the turn until it ends or has to wait.
    async fn take_turns(&mut self, mut side: Side) -> Result<()> {
        loop {
            match (self.state(side), self.state(side.other())) {
                (State::Ended, State::Ended) => return Ok(()),
                // Each waits on one connection for the other's second one: the server sees no cycle.
                (State::Blocked(_), State::Blocked(_)) => self.time_out(side).await?,
                (State::Blocked(_), State::Ended) => self.settle(side).await?,
                _ => drop(self.run(side, None).await?),
            }
            side = side.other();
        }
    }

    /// Lets a client go on until it ends or has to wait, or has sent `limit` noticeable commands.
    /// Says whether the limit stopped it.
    async fn run(&mut self, side: Side, limit: Option<usize>) -> Result<bool> {
        if matches!(self.state(side), State::BackingOff(_)) {
            let is_hopeless = self.back_offs[side as usize] >= MOST_BACK_OFFS;
            self.end_back_off(side, if is_hopeless { Leave::TimeOut } else { Leave::GoOn }).await?;
        }
        let mut sent = 0;
        while let State::AtGate(order, _) = self.state(side) {
            if Some(sent) == limit && !order.is_private() {
                return Ok(true);
            }
            sent += usize::from(order.is_noticeable());
            self.step(side).await?;
        }
        Ok(false)
    }

    async fn step(&mut self, side: Side) -> Result<()> {
        let State::AtGate(order, leave) = self.take_state(side) else { return Ok(()) };
        if let Words::Redis { args, .. } = &order.words {
            self.arena.leases.note(args);
        }
        let (is_dull, is_private) = (self.is_dull(side, &order), order.is_private());
        let _ = leave.send(Leave::GoOn);

        let Some(heard) = self.reply_or_wait(side, &order).await? else {
            self.write(side, Entry::Waits(order.clone()));
            self.states[side as usize] = State::Blocked(order);
            if !self.arena.patience.is_zero() {
                sleep(self.arena.patience).await;
            }
            return Ok(());
        };
        if heard.is_deadlock() {
            self.write(side, Entry::Waits(order.clone()));
            self.write(side, Entry::Resumed(order, heard));
        } else if !is_dull || matches!(heard, Heard::Failed(_)) {
            self.write(side, Entry::Answered(order, heard));
        }
        self.await_next(side).await?;
        if is_private { Ok(()) } else { self.settle(side.other()).await }
    }

    /// Not worth a line: taking a first connection, and going through a local queue once more.
    fn is_dull(&self, side: Side, order: &Order) -> bool {
        match order.step {
            Step::Connect => self.arena.actors[side as usize].app.connections_in_use() == 0,
            Step::Queue => self.take.entries.iter().any(|(client, entry)| {
                *client == side && matches!(entry, Entry::Answered(it, _) if it.step == Step::Queue)
            }),
            _ => false,
        }
    }

    /// Finds out whether a blocked client has been let through.
    async fn settle(&mut self, side: Side) -> Result<()> {
        let State::Blocked(order) = self.state(side) else { return Ok(()) };
        let order = order.clone();
        match self.reply_or_wait(side, &order).await? {
            Some(heard) => self.resume(side, order, heard).await,
            None => Ok(()),
        }
    }

    async fn resume(&mut self, side: Side, order: Order, heard: Heard) -> Result<()> {
        self.earlier_waiter_lost |= heard.is_deadlock();
        self.write(side, Entry::Resumed(order, heard));
        self.await_next(side).await
    }

    /// The reply, however long it takes; or none, once the server says that the rival blocks it.
    async fn reply_or_wait(&mut self, side: Side, order: &Order) -> Result<Option<Heard>> {
        if !matches!(order.words, Words::Sql(_) | Words::Implicit(_)) {
            return self.reply(side).await.map(Some);
        }
        loop {
            if let Ok(heard) = timeout(watch::POLL_EVERY, self.reply(side)).await {
                return heard.map(Some);
            }
            let [waiter, holder] =
                [side, side.other()].map(|it| &self.arena.actors[it as usize].app);
            if watch::is_blocked(&mut self.arena.db, waiter, holder).await? {
                return Ok(None);
            }
        }
    }

    async fn reply(&mut self, side: Side) -> Result<Heard> {
        match self.arena.actors[side as usize].events.recv().await {
            Some(Event::Heard(heard)) => Ok(heard),
            Some(Event::Ended(Err(error))) => Err(error),
            _ => bail!("client {side} did not wait for a reply, so it cannot be stepped"),
        }
    }

    /// Waits until a client that has its reply is at the gate again, or has ended.
    async fn await_next(&mut self, side: Side) -> Result<()> {
        self.states[side as usize] = match self.arena.actors[side as usize].events.recv().await {
            Some(Event::AtGate(order, leave)) if order.step == Step::BackOff => {
                self.back_offs[side as usize] += 1;
                let entry = match self.state(side.other()) {
                    State::Ended => Entry::Answered(order, Heard::Nothing),
                    _ => Entry::Waits(order),
                };
                self.write(side, entry);
                State::BackingOff(leave)
            }
            Some(Event::AtGate(order, leave)) => State::AtGate(order, leave),
            Some(Event::Ended(attempt)) => {
                let attempt = attempt?;
                let told = Told::from(&attempt);
                let why = attempt.err().map(|setback| format!(": {setback}")).unwrap_or_default();
                self.take.answers[side as usize] = Some(told);
                self.write(side, Entry::Ends(format!("{}{why}", <&str>::from(told))));
                State::Ended
            }
            _ => bail!("client {side} sent two commands at once, so it cannot be stepped"),
        };
        Ok(())
    }

    async fn end_back_off(&mut self, side: Side, how: Leave) -> Result<()> {
        if let State::BackingOff(leave) = self.take_state(side) {
            let _ = leave.send(how);
            self.reply(side).await?;
            self.await_next(side).await?;
        }
        Ok(())
    }

    fn write(&mut self, side: Side, entry: Entry) {
        self.take.entries.push((side, entry));
    }

    fn state(&self, side: Side) -> &State {
        &self.states[side as usize]
    }

    fn take_state(&mut self, side: Side) -> State {
        std::mem::take(&mut self.states[side as usize])
    }
}
