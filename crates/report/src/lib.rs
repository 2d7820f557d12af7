//! Turns saved results into REPORT.md and its charts.

mod folder;

pub use folder::Folder;

type Files = std::collections::BTreeMap<String, String>;
const REPORT: &str = "REPORT.md";
const REPORT_HTML: &str = "REPORT.html";
const MARK: &str = "<!-- Drawn by locklab from results/suite.json. Edits will be lost. -->";

/// Goodput, p99 and bystander p99 of each run, and pgbench's rates.
fn render(suite: &locklab_results::Suite) -> anyhow::Result<Files> {
    let mut text = format!("{MARK}\n");
    for cell in &suite.cells {
        let (load, rates) = (
            cell.load(),
            cell.runs
                .iter()
                .map(|run| (run.goodput.round(), run.latency_ms.p99, run.bystander_ms.p99)),
        );
        text += &format!(
            "- {:?} {} {} clients {} apps {} keys {} hold {:?} rtt {:?}: {:?}\n",
            cell.experiments,
            cell.workload(),
            cell.strategy(),
            load.clients,
            load.apps,
            load.keys,
            load.hold,
            load.rtt,
            rates.collect::<Vec<_>>()
        );
    }
    for it in &suite.pgbench {
        text += &format!(
            "- pgbench {} clients {} keys {}: {:?}\n",
            it.strategy, it.clients, it.keys, it.rates
        );
    }
    Ok([(REPORT.to_owned(), text)].into())
}
