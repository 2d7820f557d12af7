//! Puts load on a strategy, steps it, breaks things around it and checks the data.

mod checker;
mod faults;
mod load;
mod race;
mod serve;
mod stage;
mod trial;

pub use checker::{Judgement, Told};
pub use load::{Running, run};
pub use race::{race, race_trial};
pub use serve::serve;
pub use stage::{Stage, keep_out_of_other_schemas};
pub use trial::Trial;
