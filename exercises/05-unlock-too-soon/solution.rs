// A solution: lock, begin, commit, unlock. `job.transaction` is the connection, BEGIN, read, write
// and COMMIT. It has no `?` after it, so the lock is released after an error too, as in `finally`.

use std::sync::Arc;

use locklab_core::prelude::*;
use locklab_redlock::Locks;

pub fn start(app: &Arc<App>) -> Box<dyn Strategy> {
    Box::new(Mine { redis: Locks::new(app) })
}

struct Mine {
    redis: Locks,
}

#[async_trait]
impl Strategy for Mine {
    async fn attempt(&self, client: &Client, job: &Job) -> Attempt {
        let held = self.redis.lock(client, job.keys()).await?;
        let attempt = job.transaction(client).await;
        self.redis.unlock(client, held).await;
        attempt
    }
}
