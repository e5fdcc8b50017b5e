//! Chooses the thread that a connection lives on.

use std::sync::Arc;
use tokio::runtime::Handle;

/// The serving threads. A connection stays on its thread, because a work-stealing runtime would
/// spend more CPU on wake-ups than a GET takes.
pub(super) struct Threads(Vec<Arc<Handle>>);

impl Threads {
    pub(super) fn new(threads: &[Handle]) -> Self {
        Self(threads.iter().cloned().map(Arc::new).collect())
    }

    /// Returns the thread with the fewest connections. A connection counts for as long as it holds
    /// the returned `Arc`.
    pub(super) fn assign(&self) -> Arc<Handle> {
        let least_loaded = self.0.iter().min_by_key(|thread| Arc::strong_count(thread));
        least_loaded.expect("there is a thread").clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_connection_goes_to_the_thread_that_has_the_fewest() {
        let threads = Threads::new(&vec![Handle::current(); 3]);
        let open = || Vec::from_iter(threads.0.iter().map(|it| Arc::strong_count(it) - 1));
        let mut connections = Vec::from_iter((0..5).map(|_| threads.assign()));
        assert_eq!(open(), [2, 2, 1]);

        connections.retain(|it| !Arc::ptr_eq(it, &threads.0[1]));
        connections.extend((0..3).map(|_| threads.assign()));
        assert_eq!(open(), [2, 2, 2]);
    }
}
