//! Waiting on conditions.

use anyhow::{Context, Result};
use std::time::Duration;
use tokio::time::{Instant, sleep, timeout};

/// The longest that any wait may take. The limit only turns a hang into a failure, so it is
/// generous.
pub const WAIT_TIMEOUT: Duration = Duration::from_secs(90);

/// Repeats `attempt` until it succeeds, and fails with its last error if it never does.
pub async fn eventually<T, F>(what: &str, mut attempt: impl FnMut() -> F) -> Result<T>
where
    F: Future<Output = Result<T>>,
{
    let deadline = Instant::now() + WAIT_TIMEOUT;
    let mut pause = Duration::from_millis(2);
    loop {
        match attempt().await {
            Err(_) if Instant::now() < deadline => sleep(pause).await,
            outcome => return outcome.with_context(|| format!("gave up waiting for {what}")),
        }
        pause = (pause * 2).min(Duration::from_millis(200));
    }
}

/// Awaits `future`, but not forever.
pub async fn with_timeout<T>(what: &str, future: impl Future<Output = T>) -> Result<T> {
    timeout(WAIT_TIMEOUT, future)
        .await
        .with_context(|| format!("gave up waiting for {what}"))
}
