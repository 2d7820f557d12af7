//! The pages that the report links to: the full tables and the timelines.

pub mod faults;
pub mod races;
pub mod runs;
pub mod strategies;
pub mod throughput;

use anyhow::Result;

use crate::findings::Findings;
use crate::markdown::Page;

pub fn all(findings: Findings) -> Result<Vec<Page>> {
    let tables = [
        faults::page(findings),
        runs::page(findings),
        strategies::page(findings),
        throughput::page(findings)?,
    ];
    Ok(tables.into_iter().chain(races::pages(findings)?).collect())
}
