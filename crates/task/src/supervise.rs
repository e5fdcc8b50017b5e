//! Restarts a background task that has panicked.

use futures_util::FutureExt;
use std::{
    panic::AssertUnwindSafe,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::Duration,
};
use tokio::time::sleep;

/// The pause before the restart of a task that costs upstream little.
pub const RESTART_PAUSE: Duration = Duration::from_secs(1);

static RESTARTS: AtomicU64 = AtomicU64::new(0);

/// Runs the future that `start` makes to its end. After a panic, it pauses and runs a new one.
pub async fn supervise<F: Future<Output = ()>>(
    name: &str,
    pause: Duration,
    mut start: impl FnMut() -> F,
) {
    while AssertUnwindSafe(start()).catch_unwind().await.is_err() {
        RESTARTS.fetch_add(1, Relaxed);
        tracing::error!(
            task = name,
            "a task has panicked, and starts again in {pause:?}"
        );
        sleep(pause).await;
    }
}

/// How often a supervised task of this process has panicked.
pub fn restarts() -> u64 {
    RESTARTS.load(Relaxed)
}

#[cfg(test)]
mod tests {
    use super::*;
    use tokio::time::Instant;

    #[tokio::test(start_paused = true)]
    async fn a_task_starts_again_after_each_panic() {
        let (started, mut runs) = (Instant::now(), 1..);
        supervise("test", Duration::from_secs(60), || {
            let run = runs.next();
            async move { assert_eq!(run, Some(3)) }
        })
        .await;
        assert_eq!((started.elapsed().as_secs(), restarts()), (120, 2));
    }
}
