//! `cargo bench`: throughput, pool exhaustion, the other experiments, and then REPORT.md.
//!
//! The loads are in `src/suite/experiments.rs`, and criterion's part in `src/suite/benchmarks.rs`.

fn main() -> std::process::ExitCode {
    locklab::suite::cargo_bench(env!("CARGO_MANIFEST_DIR").as_ref())
}
