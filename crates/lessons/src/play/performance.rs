//! One script being played. After each command it waits until every unanswered command is blocked,
//! by the server's own account, so that the next one always meets the same state.

use std::{collections::BTreeMap, time::Duration};

use anyhow::Result;
use tokio::{
    task::JoinSet,
    time::{Instant, timeout},
};

use super::{
    Reply,
    cast::{Blocked, Cast},
};
use crate::{Command, Failure, Played, Script};

/// For a statement to run, and for a wait's own time-out to be sat out.
const MAX_RUNNING: Duration = Duration::from_secs(30);
/// A time-out under this always ends its wait; otherwise it would race with the next commands.
const SHORT_TIME_OUT: Duration = Duration::from_secs(1);
/// For a release that is already under way, as after `pg_terminate_backend`.
const GRACE: Duration = Duration::from_millis(700);

/// What one command brought about.
#[derive(Debug)]
pub struct Step {
    /// `None` while the command is blocked.
    pub played: Option<Played>,
    /// The clients in its way, where the server names them.
    pub waits_for: Vec<String>,
    /// Earlier commands whose wait has now ended.
    pub resumed: Vec<Played>,
}

pub struct Performance<'a> {
    script: &'a Script,
    cast: Cast,
    on_users_server: bool,
    /// One for each command sent so far.
    played: Vec<Played>,
    /// The commands without a reply, by index, as last seen.
    unanswered: BTreeMap<usize, Option<Blocked>>,
    replies: JoinSet<(usize, Result<Reply>)>,
}

impl<'a> Performance<'a> {
    pub(super) fn new(script: &'a Script, cast: Cast, on_users_server: bool) -> Self {
        Self {
            script,
            cast,
            on_users_server,
            played: Vec::new(),
            unanswered: BTreeMap::new(),
            replies: JoinSet::new(),
        }
    }

    /// The command that the next step sends.
    pub fn upcoming(&self) -> Option<&'a Command> {
        self.script.commands.get(self.played.len())
    }

    /// Sends the upcoming command; `None` when there is none left.
    pub async fn step(&mut self) -> Result<Option<Step>> {
        if let Some(&blocked) = self.in_the_way().first() {
            return Err(self.still_blocked(blocked));
        }
        let Some(command) = self.upcoming() else { return Ok(None) };
        let waiters: Vec<usize> = self.unanswered.keys().copied().collect();
        let later_waiters = waiters.iter().skip(1).filter(|_| !self.on_users_server);
        let mut paused: BTreeMap<_, _> = later_waiters
            .map(|&index| (index, self.cast.pause(&self.script.commands[index])))
            .collect();
        let index = self.send(command);
        loop {
            self.settle(&Vec::from_iter(paused.keys().copied())).await?;
            if paused.pop_first().is_none() {
                break;
            }
        }
        for &blocked in self.unanswered.keys() {
            self.played[blocked].waited = true;
        }
        self.sit_out_time_outs().await?;

        let answered = |index: usize| {
            (!self.unanswered.contains_key(&index)).then(|| self.played[index].clone())
        };
        Ok(Some(Step {
            played: answered(index),
            waits_for: self.blockers(index).to_vec(),
            resumed: waiters.into_iter().filter_map(answered).collect(),
        }))
    }

    /// Plays what is left, and gives every command's result in the script's order.
    pub async fn finish(mut self) -> Result<Vec<Played>> {
        while self.step().await?.is_some() {}
        Ok(self.played)
    }

    fn send(&mut self, command: &Command) -> usize {
        let index = self.played.len();
        self.played.push(Played {
            block: self.script.block,
            line: command.place.line,
            client: command.client.clone(),
            command: command.text.clone(),
            waited: false,
            rows: None,
            earlier_rows: Vec::new(),
            error: None,
        });
        self.unanswered.insert(index, None);
        let reply = self.cast.send(command);
        self.replies.spawn(async move { (index, reply.await) });
        index
    }

    /// Returns once two looks in a row find every unanswered command, but for the paused, blocked
    /// and in no deadlock. One look is not enough, because it is not taken in an instant.
    async fn settle(&mut self, paused: &[usize]) -> Result<()> {
        let mut deadline = Instant::now() + MAX_RUNNING;
        let mut last_look = Vec::new();
        loop {
            let watched: Vec<usize> =
                self.unanswered.keys().copied().filter(|index| !paused.contains(index)).collect();
            let Some(&latest) = watched.last() else { return Ok(()) };
            if self.receive(self.cast.interval()).await? {
                deadline = Instant::now() + MAX_RUNNING;
                continue;
            }
            let commands =
                Vec::from_iter(watched.iter().map(|&index| &self.script.commands[index]));
            let look = Vec::from_iter(watched.into_iter().zip(self.cast.look(&commands).await?));
            self.unanswered.extend(look.clone());
            let moving = look
                .iter()
                .find(|(_, blocked)| blocked.as_ref().is_none_or(|blocked| blocked.is_fresh));
            if moving.is_none() && look == last_look && !self.has_cycle(paused) {
                return Ok(());
            }
            if Instant::now() > deadline {
                let command = &self.script.commands[moving.map_or(latest, |(index, _)| *index)];
                return Err(command.place.error(format!("{}'s command is still running after {MAX_RUNNING:?}, the most that a script may take for one", command.client)));
            }
            last_look = look;
        }
    }

    /// Strikes out whoever waits for nobody left; those who remain wait for each other.
    fn has_cycle(&self, paused: &[usize]) -> bool {
        let mut left: Vec<usize> =
            self.unanswered.keys().copied().filter(|index| !paused.contains(index)).collect();
        let waits_for = |waiter: usize, other: usize| {
            self.blockers(waiter).contains(&self.played[other].client)
        };
        while let Some(free) =
            left.iter().position(|&waiter| !left.iter().any(|&other| waits_for(waiter, other)))
        {
            left.remove(free);
        }
        !left.is_empty()
    }

    /// Takes in one reply, if one comes in time.
    async fn receive(&mut self, patience: Duration) -> Result<bool> {
        let Ok(Some(joined)) = timeout(patience, self.replies.join_next()).await else {
            return Ok(false);
        };
        let (index, reply) = joined?;
        let place = &self.script.commands[index].place;
        let Reply { mut result_sets, error } = reply.map_err(|cause| place.error(cause))?;
        if let Some(Failure { message, .. }) =
            error.as_ref().filter(|error| self.on_users_server && error.code == "42501")
        {
            return Err(place.error(format!("{message}. On your server a script has rights in its own database only: play it without --postgres-url")));
        }
        // A short time-out can end a wait before the player has settled on it.
        let was_seen_blocked = self.unanswered.remove(&index).flatten().is_some();
        let timed_out = error.as_ref().is_some_and(|error| {
            error.code == "55P03" && error.message.contains("timeout")
                || was_seen_blocked && !error.is_deadlock()
        });
        let played = &mut self.played[index];
        played.waited |= timed_out;
        played.rows = result_sets.pop();
        played.earlier_rows = result_sets;
        played.error = error;
        Ok(true)
    }

    /// Lets a wait run into its own time-out where that is short, or where the script cannot go on without.
    async fn sit_out_time_outs(&mut self) -> Result<()> {
        for index in Vec::from_iter(self.unanswered.keys().copied()) {
            let limit = self.time_limit(index);
            if !self.in_the_way().contains(&index)
                && limit.is_none_or(|limit| limit >= SHORT_TIME_OUT)
            {
                continue;
            }
            let deadline = Instant::now() + limit.unwrap_or_default() + GRACE;
            while self.unanswered.contains_key(&index)
                && self.receive(deadline - Instant::now()).await?
            {
                self.settle(&[]).await?;
            }
        }
        Ok(())
    }

    /// The latest time-out that the command's client has set. One for Redis holds for its own command alone.
    fn time_limit(&self, index: usize) -> Option<Duration> {
        let blocked = &self.script.commands[index];
        let earlier = self.script.commands[..index].iter().rev();
        let settings = earlier.filter(|command| {
            command.client == blocked.client && command.redis.is_none() && blocked.redis.is_none()
        });
        let limit = [blocked].into_iter().chain(settings).find_map(|command| command.time_limit)?;
        (!limit.is_zero() && limit <= MAX_RUNNING).then_some(limit)
    }

    /// The blocked commands that must end before the script can go on, or end.
    fn in_the_way(&self) -> Vec<usize> {
        let is_needed = |index: &usize| {
            self.upcoming().is_none_or(|next| next.client == self.played[*index].client)
        };
        self.unanswered.keys().copied().filter(is_needed).collect()
    }

    fn blockers(&self, index: usize) -> &[String] {
        self.unanswered.get(&index).and_then(Option::as_ref).map_or(&[], |blocked| &blocked.by)
    }

    fn still_blocked(&self, index: usize) -> anyhow::Error {
        let Command { client, place, .. } = &self.script.commands[index];
        let by = match self.blockers(index) {
            [] => String::new(),
            blockers => format!(" by {}", blockers.join(" and ")),
        };
        match self.upcoming() {
            Some(next) => next.place.error(format!(
                "{client} cannot send this: its command on line {} is still blocked{by}",
                place.line
            )),
            None => place.error(format!(
                "the script ends while {client} is still blocked{by} in this command"
            )),
        }
    }
}
