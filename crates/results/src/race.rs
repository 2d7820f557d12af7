//! Two clients stepped through one strategy, and the one schedule that is worth showing.

use serde::{Deserialize, Serialize};

use crate::{Breach, Fault, Verdict};

/// Its `Display` is the two-column timeline with the verdict.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Race {
    pub workload: String,
    pub strategy: String,
    pub fault: Option<Fault>,
    /// Violated if any schedule broke an invariant.
    pub verdict: Verdict,
    /// How many schedules were tried, and how many of them broke an invariant.
    pub schedules: u64,
    pub schedules_violated: u64,

    /// The shortest schedule that breaks an invariant or, failing that, the most instructive.
    pub lines: Vec<Line>,
    /// What that schedule broke.
    pub breaches: Vec<Breach>,
    /// What A and B were told in it: `applied`, `declined`, `failed` or `unknown`.
    pub told: [String; 2],
    /// How many calls the outside service took in it, where the workload has one.
    pub calls: Option<u64>,
}

/// One of the two clients. Each is an app instance of its own. A sends request 1, and B request 2.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
pub enum Side {
    #[default]
    A,
    B,
}

/// One row of a timeline. A command that PostgreSQL blocks has two: one with `waits_for` and no
/// reply, and later one that is `resumed`, with the reply.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Line {
    pub client: Side,
    pub kind: LineKind,
    /// The gate's label, such as `lock`, `read` or `commit`; else `fault` or `outcome`.
    pub step: String,
    /// With its values filled in.
    pub command: String,
    /// Empty where there is nothing to tell, as after BEGIN.
    pub reply: String,
    /// The reply is an error.
    pub failed: bool,
    /// Who blocks this command, or holds the lock that this back-off waits for.
    pub waits_for: Option<Side>,
    pub resumed: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum LineKind {
    #[default]
    Sql,
    /// A BEGIN or COMMIT that the stepper puts round an autocommit statement, to stop inside it.
    Implicit,
    /// A command to this many Redis nodes at once.
    Redis(usize),
    /// Something that the application does by itself.
    Local,
    /// Something that is done to the client.
    Fault,
    /// The request has ended, and the command says what its client was told.
    Outcome,
}

impl Side {
    pub const BOTH: [Self; 2] = [Self::A, Self::B];

    pub fn other(self) -> Self {
        Self::BOTH[1 - self as usize]
    }
}

impl Line {
    /// Whether the strategy itself sends this line's command to a server.
    pub fn is_sent(&self) -> bool {
        matches!(self.kind, LineKind::Sql | LineKind::Redis(_)) && !self.resumed
    }
}

impl Race {
    /// The SQL and Redis commands of a client whose request applied, in order: the ones to copy.
    pub fn commands(&self) -> Vec<&Line> {
        let lines_of = |side| self.lines.iter().filter(move |line| line.client == side);
        let applied = Side::BOTH.into_iter().filter(|side| self.told[*side as usize] == "applied");
        let smoothest = applied.min_by_key(|side| lines_of(*side).count()).unwrap_or_default();
        lines_of(smoothest).filter(|line| line.is_sent()).collect()
    }
}
