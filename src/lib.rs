//! The catalogue, the experiments and the command line.

pub mod advise;
pub mod catalogue;
pub mod check;
pub mod cli;
pub mod exercises;
pub mod lab;
pub mod progress;
pub mod suite;
pub mod watch;
pub mod wrong_call;
