//! What locklab measures, as it is saved.
//!
//! The harness fills these records; the report and the notebooks read nothing else.

mod fault;
mod load;
mod run;

pub use fault::{Fault, FaultEffect};
pub use load::{Load, Stop};
pub use run::{Breach, Moment, Percentiles, PoolUse, Run, TimeSplit, Verdict};
