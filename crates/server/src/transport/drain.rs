//! Ends connections in waves, so that their clients don't all reach the next replica at once.

use parking_lot::Mutex;
use std::{
    mem,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

const WAVES: usize = 32;
const SPREAD_PER_CONNECTION: Duration = Duration::from_millis(5);
const MAX_SPREAD: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct Drain {
    /// The next wave to end is first.
    waves: Mutex<[CancellationToken; WAVES]>,
    has_begun: AtomicBool,
}

impl Drain {
    /// A token that is cancelled with one of the waves, chosen at random.
    pub(super) fn token(&self) -> CancellationToken {
        self.waves.lock()[fastrand::usize(..WAVES)].child_token()
    }

    pub(super) fn has_begun(&self) -> bool {
        self.has_begun.load(Relaxed)
    }

    /// Ends a few of the connections. New ones are not affected.
    pub(super) fn end_one_wave(&self) {
        let mut waves = self.waves.lock();
        mem::take(&mut waves[0]).cancel();
        waves.rotate_left(1);
    }

    /// Ends all connections. The listener must be closed by now.
    pub(super) async fn run(&self, connections: usize) {
        self.has_begun.store(true, Relaxed);
        let spread = SPREAD_PER_CONNECTION
            .mul_f64(connections as f64)
            .min(MAX_SPREAD);
        // Each sleep would be rounded up to a millisecond, and `informerd run` waits for them all.
        let began = Instant::now();
        for wave in 1..=WAVES as u32 {
            self.end_one_wave();
            sleep_until(began + spread * wave / WAVES as u32).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use futures_util::future::join_all;

    #[tokio::test(start_paused = true)]
    async fn many_connections_end_over_five_seconds() {
        fastrand::seed(1);
        let (drain, began) = (Drain::default(), Instant::now());
        let end = |token: CancellationToken| async move {
            token.cancelled().await;
            began.elapsed().as_secs()
        };
        let ends = join_all((0..2000).map(|_| end(drain.token())));
        let (ends, ()) = tokio::join!(ends, drain.run(2000));
        let each_second =
            [0, 1, 2, 3, 4].map(|second| ends.iter().filter(|it| **it == second).count());
        assert!(
            each_second.iter().all(|it| (300..500).contains(it)),
            "{each_second:?}"
        );
        assert_eq!(each_second.iter().sum::<usize>(), 2000);
    }
}
