//! A workload, a strategy and a load: what one run is asked to do.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use locklab_core::{Fit, Inputs, Recipe, RedisUse, Request, Workload};
use locklab_results::{Fault, Load, Stop};
use locklab_servers::Servers;

/// The rate that a pool of items is stocked for. A faster run ends early rather than run out.
const STOCKED_RATE: f64 = 25_000.0;

#[derive(Clone)]
pub struct Trial {
    pub workload: Arc<dyn Workload>,
    pub strategy: &'static Recipe,
    pub load: Load,
}

impl Trial {
    pub fn fit(&self) -> Fit {
        (self.strategy.fit)(self.workload.shape())
    }

    /// Why the load's fault cannot touch this strategy, if it cannot.
    pub fn out_of_faults_reach(&self) -> Option<&'static str> {
        let spared = self.load.fault.is_some_and(Fault::strikes_redis)
            && self.strategy.redis == RedisUse::None;
        spared.then_some("It does not use Redis.")
    }

    /// Refuses a trial that cannot be run, with the reason. Needs no server.
    pub fn validate(&self) -> Result<()> {
        let (strategy, load) = (self.strategy.name, &self.load);
        load.validate()?;
        if let Fit::NotApplicable(reason) = self.fit() {
            bail!("{strategy} does not apply to {}. {reason}", self.workload.name());
        }
        let Some(fault) = load.fault else { return Ok(()) };
        if let Some(reason) = self.out_of_faults_reach() {
            bail!("{fault} cannot touch {strategy}. {reason}");
        }
        if let (Fault::HolderPaused, Stop::Duration(duration)) = (fault, load.stop) {
            ensure!(
                self.strategy.redis == RedisUse::None || load.lease() < duration.max(load.deadline),
                "the run would end before the paused holder's lease of {}, and test nothing: \
                 raise --duration or lower --lease",
                humantime::format_duration(load.lease())
            );
        }
        ensure!(
            load.busy_apps() >= 2,
            "{fault} needs a rival in another app instance: --apps and --clients must be at least 2"
        );
        Ok(())
    }

    /// Refuses a fault that needs control of a server that is not the lab's.
    pub fn check_rights(&self, servers: &Servers) -> Result<()> {
        let Some(fault) = self.load.fault else { return Ok(()) };
        let allowed = match fault {
            Fault::PostgresRestarted => servers.owns_postgres(),
            _ => servers.owns_redis() || !fault.strikes_redis(),
        };
        ensure!(allowed, "{fault} would stop a server that the lab did not start");
        Ok(())
    }

    pub fn inputs(&self) -> Inputs {
        let Load { keys, skew, contenders, seed, .. } = self.load;
        Inputs { keys, skew, contenders, seed }
    }

    pub fn request(&self, n: u64) -> Request {
        self.workload.request(n, &self.inputs())
    }

    /// Whether two requests want a key in common.
    pub(crate) fn are_rivals(&self, one: u64, other: u64) -> bool {
        let keys = self.request(one).keys;
        self.request(other).keys.iter().any(|key| keys.contains(key))
    }

    /// The time before a fault may strike, in which the run shows its usual goodput.
    pub fn lead_in(&self) -> Duration {
        let Load { hold, rtt, fault, .. } = self.load;
        fault.map_or(Duration::ZERO, |_| Duration::from_millis(200) + 10 * (hold + 6 * rtt))
    }

    /// How many requests the run may issue.
    pub(crate) fn most_requests(&self) -> u64 {
        let load = &self.load;
        let seconds = match load.stop {
            Stop::Requests(count) => return count + load.burst,
            Stop::Duration(duration) => (self.lead_in() + duration).as_secs_f64(),
        };
        match load.rate {
            Some(rate) => (rate * seconds).round() as u64 + load.burst,
            None if self.workload.needs_plan() => {
                let rate = STOCKED_RATE.min(f64::from(load.clients) / load.hold.as_secs_f64());
                ((rate * seconds) as u64 + u64::from(load.clients)).clamp(1_000, 5_000_000)
            }
            None => Load::MAX_REQUESTS,
        }
    }
}
