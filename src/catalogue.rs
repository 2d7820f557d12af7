//! Every strategy and workload, by name. No list of pairs exists: fit follows from the shape.

use std::path::Path;
use std::sync::{Arc, LazyLock};

use anyhow::Result;
use locklab_core::{Recipe, RedisUse, Workload};
use locklab_workloads::WorkloadFile;

use crate::wrong_call::{unknown_name, wrong_call};

/// From the simplest to run in production to the most involved.
pub const STRATEGIES: &[Recipe] = &[
    locklab_no_lock::NO_LOCK,
    locklab_atomic::ATOMIC,
    locklab_unique::UNIQUE,
    locklab_unique::UNIQUE_CATCH,
    locklab_unique::UNIQUE_CLAIM_FIRST,
    locklab_skip_locked::SKIP_LOCKED,
    locklab_for_update::FOR_UPDATE,
    locklab_for_update::FOR_UPDATE_PARENT,
    locklab_advisory::ADVISORY,
    locklab_for_update::FOR_UPDATE_LOCK_TABLE,
    locklab_optimistic::OPTIMISTIC,
    locklab_serializable::SERIALIZABLE,
    locklab_advisory::ADVISORY_TRY,
    locklab_advisory::ADVISORY_TWO_CONNECTIONS,
    locklab_queued::QUEUED,
    locklab_batched::BATCHED,
    locklab_redis_lock::REDIS_LOCK,
    locklab_redlock::REDLOCK,
    locklab_redlock::REDLOCK_EARLY_UNLOCK,
    locklab_redlock_tuned::REDLOCK_TUNED,
    locklab_redlock_tuned::REDLOCK_FENCED,
];

pub fn strategy(name: &str) -> Result<&'static Recipe> {
    let found = STRATEGIES.iter().find(|recipe| recipe.name.eq_ignore_ascii_case(name));
    found.ok_or_else(|| unknown_name("strategy", name, STRATEGIES.iter().map(|recipe| recipe.name)))
}

/// The strategies that can be run on `workload`, those that break included.
pub fn strategies_for(workload: &dyn Workload) -> impl Iterator<Item = &'static Recipe> {
    STRATEGIES.iter().filter(|recipe| (recipe.fit)(workload.shape()).applies())
}

pub fn workloads() -> Vec<Arc<dyn Workload>> {
    static PARSED: LazyLock<Vec<Arc<dyn Workload>>> = LazyLock::new(locklab_workloads::built_in);
    PARSED.clone()
}

/// A built-in workload's name, or the path of a workload file.
pub fn workload(name: &str) -> Result<Arc<dyn Workload>> {
    let (known, path) = (workloads(), Path::new(name));
    match known.iter().find(|workload| workload.name().eq_ignore_ascii_case(name)) {
        Some(built_in) => Ok(built_in.clone()),
        None if path.exists() => Ok(Arc::new(WorkloadFile::read(path)?)),
        None if name.contains(['/', '.']) && !name.contains("://") => {
            Err(wrong_call(format!("there is no file {name}")))
        }
        None => Err(unknown_name("workload", name, known.iter().map(|workload| workload.name()))),
    }
}

/// How many Redis nodes the lab must start for these strategies.
pub fn redis_nodes<'a>(strategies: impl IntoIterator<Item = &'a Recipe>) -> usize {
    let nodes = |recipe: &Recipe| match recipe.redis {
        RedisUse::None => 0,
        RedisUse::OneNode => 1,
        RedisUse::AllNodes => 5,
    };
    strategies.into_iter().map(nodes).max().unwrap_or(0)
}
