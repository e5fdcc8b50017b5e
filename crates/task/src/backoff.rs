use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use std::time::Duration;
use tokio::time::Instant;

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

/// Pauses between attempts that only someone else's change can make succeed, such as a new right.
///
/// Each pause is about as long as the attempts have failed so far. So a change that comes within
/// seconds is noticed within seconds, and one that never comes costs next to nothing.
#[derive(Debug)]
pub struct SlowBackoff {
    first_failure: Option<Instant>,
    max_pause: Duration,
}

impl SlowBackoff {
    const MIN_PAUSE: Duration = Duration::from_millis(500);

    pub fn up_to(max_pause: Duration) -> Self {
        Self {
            first_failure: None,
            max_pause,
        }
    }

    pub fn next_pause(&mut self) -> Duration {
        let failing_for = self.first_failure.get_or_insert(Instant::now()).elapsed();
        let pause = failing_for.clamp(Self::MIN_PAUSE, self.max_pause);
        pause.mul_f64(1.0 - fastrand::f64() / 4.0)
    }

    pub fn reset(&mut self) {
        self.first_failure = None;
    }
}
