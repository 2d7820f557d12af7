//! Tests of the whole lab, on real servers.

mod checker;
mod command_line;
mod faults;
mod lessons;
mod loads;
mod race;
mod real_pause;
mod strategies;
mod support;
