//! Turns saved results into REPORT.md, its charts, its linked pages and one HTML copy.
//!
//! It reads nothing but the results. A sentence that compares two figures is computed from them,
//! and calls a tie unless the gap is clear.

mod chart;
mod figure;
mod findings;
mod folder;
mod html;
mod markdown;
mod page;
mod section;
mod words;

use std::collections::BTreeMap;

use anyhow::Result;
pub use folder::Folder;
use locklab_results::Suite;

use crate::findings::Findings;
use crate::markdown::Page;

/// The text of each file, by its path from the report's folder.
pub type Files = BTreeMap<String, String>;

const REPORT: &str = "REPORT.md";
const REPORT_HTML: &str = "REPORT.html";
/// In every file that is drawn, so that no other is ever replaced or removed.
const MARK: &str = "<!-- Drawn by locklab from results/suite.json. Edits will be lost. -->";

pub fn render(suite: &Suite) -> Result<Files> {
    let findings = Findings(suite);
    let pages = page::all(findings)?.into_iter().chain([section::report(findings)?]);
    let mut files: Files = pages.flat_map(Page::into_files).collect();
    files.insert(REPORT_HTML.to_owned(), html::single_file(&files));
    Ok(files)
}
