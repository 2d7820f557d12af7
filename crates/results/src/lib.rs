//! What locklab measures, as it is saved.
//!
//! The harness fills these records; the report and the notebooks read nothing else.

mod fault;
mod load;
mod race;
mod race_text;
mod run;
mod suite;

pub use fault::{Fault, FaultEffect};
pub use load::{Load, Stop};
pub use race::{Line, LineKind, Race, Side};
pub use run::{Breach, Moment, Percentiles, PoolUse, Run, TimeSplit, Verdict};
pub use suite::{
    Cell, Experiment, Extent, Machine, PairFit, Pgbench, Sample, ServerFacts, StrategyFacts, Suite,
    WorkloadFacts,
};
