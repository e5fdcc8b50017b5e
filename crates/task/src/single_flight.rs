//! Work that many callers need, and that must run only once at a time.

use std::sync::Arc;
use tokio::{
    runtime::Handle,
    sync::{Mutex, OwnedMutexGuard},
    task::JoinError,
};

/// Runs one piece of work at a time. The work leaves its result in a state `S`, where the callers
/// that have waited for it find it.
///
/// The work is a task of its own. Otherwise a caller that gave up would cancel it, and each caller
/// in the queue would start it again with less time left.
#[derive(Default)]
pub struct SingleFlight<S>(Arc<Mutex<S>>);

/// The state of a [`SingleFlight`]. No other work starts until this is dropped.
pub type Flight<S> = OwnedMutexGuard<S>;

impl<S> SingleFlight<S> {
    pub fn new(state: S) -> Self {
        Self(Arc::new(Mutex::new(state)))
    }

    /// Waits for the work that is under way, and returns what `reuse` finds in the state. If that
    /// is nothing, it runs `work` on `runtime`. It fails if the work panics or the runtime stops.
    pub async fn run<F>(
        &self,
        runtime: &Handle,
        reuse: impl FnOnce(&S) -> Option<F::Output>,
        work: impl FnOnce(Flight<S>) -> F,
    ) -> Result<F::Output, JoinError>
    where
        F: Future<Output: Send> + Send + 'static,
    {
        let flight = self.0.clone().lock_owned().await;
        match reuse(&flight) {
            Some(result) => Ok(result),
            None => runtime.spawn(work(flight)).await,
        }
    }

    /// Starts `work` in the background, unless other work is under way.
    pub fn start<F>(&self, runtime: &Handle, work: impl FnOnce(Flight<S>) -> F)
    where
        F: Future<Output: Send> + Send + 'static,
    {
        if let Ok(flight) = self.0.clone().try_lock_owned() {
            runtime.spawn(work(flight));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::time::Duration;
    use tokio::time::{Instant, sleep, timeout};

    const MINUTE: Duration = Duration::from_secs(60);

    async fn count_slowly(mut runs: Flight<u32>) -> u32 {
        sleep(MINUTE).await;
        *runs += 1;
        *runs
    }

    async fn first_count(flight: &SingleFlight<u32>) -> u32 {
        let reuse = |runs: &u32| (*runs > 0).then_some(*runs);
        let runtime = Handle::current();
        flight.run(&runtime, reuse, count_slowly).await.unwrap()
    }

    #[tokio::test(start_paused = true)]
    async fn work_outlives_its_caller_and_serves_those_who_wait() {
        let (flight, began) = (SingleFlight::default(), Instant::now());
        assert!(timeout(MINUTE / 2, first_count(&flight)).await.is_err());
        let counts = tokio::join!(first_count(&flight), first_count(&flight));
        assert_eq!((counts, began.elapsed()), ((1, 1), MINUTE));
    }

    #[tokio::test(start_paused = true)]
    async fn no_work_starts_in_the_background_beside_other_work() {
        let flight = SingleFlight::default();
        flight.start(&Handle::current(), count_slowly);
        flight.start(&Handle::current(), count_slowly);
        assert_eq!(first_count(&flight).await, 1);
    }

    #[tokio::test(start_paused = true)]
    async fn a_panic_fails_only_its_own_caller() {
        let (flight, runtime) = (SingleFlight::default(), Handle::current());
        let panics = async |runs: Flight<u32>| assert_eq!(*runs, 1);
        assert!(flight.run(&runtime, |_| None, panics).await.is_err());
        assert_eq!(first_count(&flight).await, 1);
    }
}
