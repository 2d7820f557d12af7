// A solution: queue inside the app instance before taking a connection. The database lock stays,
// to decide between instances. Retrying pg_try_advisory_xact_lock passes too.

use std::sync::Arc;

use locklab_core::KeyQueue;
use locklab_core::prelude::*;

pub fn start(_: &Arc<App>) -> Box<dyn Strategy> {
    Box::new(Mine { queue: KeyQueue::default() })
}

struct Mine {
    queue: KeyQueue,
}

#[async_trait]
impl Strategy for Mine {
    async fn attempt(&self, client: &Client, job: &Job) -> Attempt {
        let key = &job.keys()[0];
        let _turn = self.queue.turn(client, key).await?;
        let mut db = client.connection().await?;
        db.send(Begin, "BEGIN").await?;
        db.send(Lock, client.app.advisory_lock(key)).await?;
        job.run_and_commit(&mut db).await
    }
}
