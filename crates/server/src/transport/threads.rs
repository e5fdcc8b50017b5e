//! Which thread a connection lives on.

use std::sync::Arc;
use tokio::runtime::Handle;

/// A thread that mostly sleeps spends a third of a GET's time on being woken. So each is given this
/// many connections before the next gets any.
const BATCH: usize = 8;

/// A connection stays on its thread. Sharing tasks among threads would cost more CPU in wake-ups
/// than a GET does.
pub(super) struct Threads(Vec<Arc<Handle>>);

impl Threads {
    pub(super) fn new(threads: &[Handle]) -> Self {
        Self(threads.iter().cloned().map(Arc::new).collect())
    }

    /// The connection counts for as long as it holds this.
    pub(super) fn assign(&self) -> Arc<Handle> {
        let batches = |thread: &&Arc<Handle>| (Arc::strong_count(thread) - 1) / BATCH;
        let emptiest = self.0.iter().min_by_key(batches);
        emptiest.expect("there is a thread").clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn few_connections_share_a_thread_and_many_are_spread() {
        let threads = Threads::new(&vec![Handle::current(); 3]);
        let open = || Vec::from_iter(threads.0.iter().map(|it| Arc::strong_count(it) - 1));
        let mut connections = Vec::from_iter((0..5).map(|_| threads.assign()));
        assert_eq!(open(), [5, 0, 0]);
        connections.extend((5..50).map(|_| threads.assign()));
        assert_eq!(open(), [18, 16, 16]);

        connections.retain(|it| !Arc::ptr_eq(it, &threads.0[1]));
        connections.extend((0..16).map(|_| threads.assign()));
        assert_eq!(open(), [18, 16, 16]);
    }
}
