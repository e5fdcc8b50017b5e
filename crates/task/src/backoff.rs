use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use std::time::Duration;

/// Pauses between attempts: from 0.1 s up to between 3 and 6 s.
#[derive(Debug)]
pub struct Backoff(ExponentialBackoff);

impl Default for Backoff {
    fn default() -> Self {
        Self::new()
    }
}

impl Backoff {
    const MAX_PAUSE: Duration = Duration::from_secs(3);

    pub fn new() -> Self {
        let pauses = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(100))
            .with_max_delay(Self::MAX_PAUSE)
            .with_jitter()
            .with_jitter_seed(fastrand::u64(..))
            .without_max_times();
        Self(pauses.build())
    }

    /// The next pause comes on top of `at_least`, so that those who got the same `Retry-After`
    /// don't come back together.
    pub async fn pause(&mut self, at_least: Duration) {
        let pause = self.0.next().unwrap_or(Self::MAX_PAUSE);
        tokio::time::sleep(at_least + pause).await;
    }
}
