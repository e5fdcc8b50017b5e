//! When an evicted cache is listed again.

use crate::{Cacher, ListWatch, collection::Collection, memory::Evictable};
use std::time::Duration;
use tokio::time::{Instant, sleep};

const CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// How often upstream is asked how many objects it has.
const COUNT_INTERVAL: Duration = Duration::from_secs(15);
/// After this long a list is tried in any case, since the objects may have become smaller.
const MAX_WAIT: Duration = Duration::from_secs(300);

#[derive(Default)]
pub(super) struct RoomWait {
    last_return: Option<Instant>,
    /// It doubles each time that the cache is evicted soon after its return.
    pause: Duration,
}

impl RoomWait {
    /// Waits until the cache is wanted, and likely to fit.
    pub(super) async fn wait(&mut self, cacher: &Cacher, collection: &Collection<impl ListWatch>) {
        let evicted = Instant::now();
        self.pause = match self.last_return.is_some_and(|at| at.elapsed() < MAX_WAIT) {
            true => (self.pause * 2).clamp(2 * CHECK_INTERVAL, MAX_WAIT),
            false => Duration::ZERO,
        };
        // A higher limit is a reason to hope for better than the last time.
        let (memory, limit) = (&cacher.context.memory, cacher.context.memory.limit());
        while evicted.elapsed() < self.pause && memory.limit() <= limit {
            sleep(CHECK_INTERVAL).await;
        }
        let (mut count, mut next_count) = (None, Instant::now());
        loop {
            if !cacher.usage().is_idle() {
                if Instant::now() >= next_count {
                    count = collection.count(None).await.ok().flatten();
                    next_count = Instant::now() + COUNT_INTERVAL;
                }
                if cacher.would_fit(count) {
                    break;
                }
                if evicted.elapsed() >= MAX_WAIT {
                    cacher.put_on_trial();
                    break;
                }
            }
            sleep(CHECK_INTERVAL).await;
        }
        self.last_return = Some(Instant::now());
    }
}
