//! The catalogue, the experiments and the command line.

pub mod advise;
pub mod catalogue;
pub mod check;
pub mod cli;
pub mod lab;
pub mod progress;
pub mod suite;
pub mod wrong_call;
