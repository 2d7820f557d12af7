//! The built-in workloads and the loader of workload files.

mod file;
mod transfer;

use std::sync::Arc;

pub use file::{Read, Remark, Source, Sources, WorkloadFile, parameters};
use locklab_core::Workload;
use transfer::Transfer;

pub fn built_in() -> Vec<Arc<dyn Workload>> {
    let file = |name, text| {
        Arc::new(WorkloadFile::parse(name, text).expect("a built-in workload is sound"))
    };
    vec![
        file("create-once", include_str!("../builtin/create-once.toml")),
        file("submit", include_str!("../builtin/submit.toml")),
        file("claim", include_str!("../builtin/claim.toml")),
        file("stock", include_str!("../builtin/stock.toml")),
        Arc::new(Transfer::ordered()),
        Arc::new(Transfer::unordered()),
        file("notify", include_str!("../builtin/notify.toml")),
    ]
}

/// What `locklab new` writes.
pub const START: &str = include_str!("../start.toml");
