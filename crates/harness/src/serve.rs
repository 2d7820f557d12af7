//! One request, from its first attempt to its answer.

use std::time::Duration;

use locklab_core::{Attempt, Cause, Client, Job, Setback, Strategy};

/// Repeats an attempt that certainly did not commit, until the deadline. Never an unknown one.
pub async fn serve(
    strategy: &dyn Strategy,
    client: &Client,
    job: &Job,
    mut on_retry: impl FnMut(Cause),
) -> Attempt {
    let mut failed_attempts = 0;
    loop {
        client.check_deadline()?;
        match strategy.attempt(client, job).await {
            Err(Setback::Retry(cause)) => on_retry(cause),
            answer => return answer,
        }
        failed_attempts += 1;
        let pause = strategy.back_off(failed_attempts).unwrap_or_else(|| back_off(failed_attempts));
        let sleep = async {
            if !pause.is_zero() {
                tokio::time::sleep(pause).await;
            }
        };
        client.back_off("sleep, then try again", sleep).await?;
    }
}

/// The lab's one policy: a random time up to 1 ms, and up to twice as long each time, to 64 ms.
fn back_off(failed_attempts: u32) -> Duration {
    Duration::from_micros(rand::random_range(0..1_000 << (failed_attempts - 1).min(6)))
}
