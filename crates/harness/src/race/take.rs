//! A schedule, and the record of one go at it.

use std::cmp::Reverse;

use locklab_core::sql::{Statement, Value};
use locklab_core::{Cause, Setback, Step};
use locklab_results::{Fault, Side, Verdict};

use crate::Told;

/// Only commands that another client could notice are counted: see [`Order::is_noticeable`].
#[derive(Clone, Copy)]
pub struct Schedule {
    pub first: Side,
    /// The first client stops after this many commands.
    pub stop_after: usize,
    /// What strikes it there.
    pub fault: Option<Fault>,
    /// It comes back this many of its rival's commands after its lease has ended.
    /// With none, it comes back when its rival ends or has to wait.
    pub back_after: Option<usize>,
}

/// A command at the gate.
#[derive(Clone)]
pub struct Order {
    pub step: Step,
    pub words: Words,
}

#[derive(Clone)]
pub enum Words {
    Sql(Statement),
    Implicit(Statement),
    Redis { args: Vec<String>, nodes: usize },
    Local(String),
}

pub enum Heard {
    Nothing,
    Rows(Vec<Vec<(String, Value)>>),
    Changed(u64),
    Text(String),
    Failed(Setback),
}

pub enum Entry {
    Answered(Order, Heard),
    /// PostgreSQL blocks the command, or it is a back-off while the rival has yet to end.
    Waits(Order),
    Resumed(Order, Heard),
    Suffers(String),
    Ends(String),
}

#[derive(Default)]
pub struct Take {
    pub entries: Vec<(Side, Entry)>,
    /// None for a client that never answered.
    pub answers: [Option<Told>; 2],
    /// False where the first client ended before it came to the point.
    pub stopped: bool,
    pub stopped_after_work: bool,
    pub lease_ended: bool,
    pub came_back: bool,
}

/// The greater, the better worth showing.
pub type Rank = (bool, [bool; 6], Reverse<usize>);

impl Order {
    /// To stop after a local step or a BEGIN, which takes no snapshot, is to stop before it.
    pub fn is_noticeable(&self) -> bool {
        !self.is_private() && self.step != Step::Begin
    }

    /// Whether it stays inside the app instance.
    pub fn is_private(&self) -> bool {
        matches!(self.words, Words::Local(_)) && self.step != Step::Call
    }
}

impl Heard {
    pub fn is_deadlock(&self) -> bool {
        matches!(self, Self::Failed(Setback::Retry(Cause::Deadlock)))
    }
}

impl Take {
    pub fn told(&self) -> [Told; 2] {
        self.answers.map(|told| told.unwrap_or(Told::Unknown))
    }

    /// Whether the first client lost its lease between its read and its write.
    pub fn is_overtaken_holder(&self) -> bool {
        self.stopped_after_work && self.lease_ended
    }

    /// Of those that break an invariant, the shortest. Of the rest, the shortest in which the
    /// lock has most to do.
    pub fn rank(&self, verdict: Verdict) -> Rank {
        let any = |is: fn(&Entry) -> bool| self.entries.iter().any(|(_, entry)| is(entry));
        let struck = any(|entry| matches!(entry, Entry::Suffers(_)));
        let interest = [
            self.stopped,
            struck,
            struck && self.stopped_after_work,
            !self.came_back,
            any(|entry| matches!(entry, Entry::Resumed(_, heard) if heard.is_deadlock())),
            any(|entry| match entry {
                Entry::Answered(order, _) => order.step == Step::BackOff,
                entry => matches!(entry, Entry::Waits(_)),
            }),
        ];
        let violated = verdict == Verdict::Violated;
        (violated, interest.map(|it| it && !violated), Reverse(self.entries.len()))
    }
}
