use crate::limit::Limit;
use informerd_cacher::{Memory, STALLED_AFTER};
use std::{sync::Arc, time::Duration};
use tokio::time::{Instant, sleep, sleep_until};

const CHECK_INTERVAL: Duration = Duration::from_millis(250);

/// Roughly the bytes that HTTP and TLS have buffered for a client that has stopped reading.
const BUFFERED_BYTES: usize = 320 << 10;

/// How long a client may leave a response unread: `--stall-timeout`, or a second when memory is short.
#[derive(Clone)]
pub(crate) struct StallLimit {
    pub(crate) timeout_ms: Limit,
    pub(crate) memory: Arc<Memory>,
}

impl StallLimit {
    /// Resolves when a client that has read nothing `since` has to be dropped.
    pub(crate) async fn exceeded(&self, since: Instant) {
        let timeout = Duration::from_millis(self.timeout_ms.get() as u64);
        let interval = CHECK_INTERVAL.min(timeout);
        sleep_until(since + interval).await;
        let _buffered = self.memory.count_buffer(BUFFERED_BYTES);
        while since.elapsed() < timeout
            && !(since.elapsed() >= STALLED_AFTER && self.memory.stays_short())
        {
            sleep(interval).await;
        }
        tracing::debug!("dropped a client that stopped reading");
    }
}
