use futures_util::future::BoxFuture;
use informerd_task::{Backoff, Flight, SingleFlight};
use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};
use tokio::{runtime::Handle, time::Instant};

/// An attempt may run a credential plugin, so a busy client must not cause one with each request.
const RETRY_PAUSE: Duration = Duration::from_secs(2);

pub(crate) type Start<T> = Box<dyn Fn() -> BoxFuture<'static, Result<T, String>> + Send + Sync>;

/// When the last attempt failed, and why.
type LastFailure = Option<(Instant, String)>;

/// Something that is started on first use, and tried again on a later use if that fails.
pub(crate) struct Lazy<T> {
    start: Start<T>,
    runtime: Handle,
    started: OnceLock<T>,
    attempts: SingleFlight<LastFailure>,
}

impl<T: Send + Sync + 'static> Lazy<T> {
    /// `start` will run on the runtime that this is called in.
    pub(crate) fn new(start: Start<T>) -> Arc<Self> {
        Arc::new(Self {
            start,
            runtime: Handle::current(),
            started: OnceLock::new(),
            attempts: SingleFlight::default(),
        })
    }

    pub(crate) fn get(&self) -> Option<&T> {
        self.started.get()
    }

    pub(crate) async fn keep_trying(self: Arc<Self>) {
        let mut backoff = Backoff::new();
        while self.start().await.is_err() {
            backoff.pause(RETRY_PAUSE).await;
        }
    }

    pub(crate) async fn start(self: &Arc<Self>) -> Result<(), String> {
        let reuse = |last_failure: &LastFailure| match last_failure {
            _ if self.get().is_some() => Some(Ok(())),
            Some((at, cause)) if at.elapsed() < RETRY_PAUSE => Some(Err(cause.clone())),
            _ => None,
        };
        let attempt = |flight| self.clone().attempt(flight);
        let started = self.attempts.run(&self.runtime, reuse, attempt).await;
        started.map_err(|panic| panic.to_string())?
    }

    async fn attempt(self: Arc<Self>, mut last_failure: Flight<LastFailure>) -> Result<(), String> {
        let started = (self.start)().await;
        let cause = started.as_ref().err();
        *last_failure = cause.map(|cause| (Instant::now(), cause.clone()));
        started.map(|started| _ = self.started.set(started))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use futures_util::FutureExt;
    use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
    use tokio::time::{sleep, timeout};

    /// Each attempt takes a minute and gives its number. Those before `succeeds_at` fail.
    fn attempts(succeeds_at: u32) -> Arc<Lazy<u32>> {
        let count = AtomicU32::new(1);
        Lazy::new(Box::new(move || {
            let attempt = count.fetch_add(1, Relaxed);
            let outcome = (attempt >= succeeds_at).then_some(attempt);
            let outcome = outcome.ok_or(format!("attempt {attempt}"));
            sleep(Duration::from_secs(60)).map(|()| outcome).boxed()
        }))
    }

    #[tokio::test(start_paused = true)]
    async fn waiters_share_a_failure_and_a_later_use_tries_again() {
        let lazy = attempts(2);
        let failure = Err("attempt 1".to_owned());
        let both = tokio::join!(lazy.start(), lazy.start());
        assert_eq!(both, (failure.clone(), failure));
        sleep(RETRY_PAUSE).await;
        assert_eq!(tokio::join!(lazy.start(), lazy.start()), (Ok(()), Ok(())));
        assert_eq!(lazy.get(), Some(&2));
    }

    #[tokio::test(start_paused = true)]
    async fn an_attempt_outlives_the_request_that_began_it() {
        let lazy = attempts(1);
        let impatient = timeout(Duration::from_secs(1), lazy.start());
        assert!(impatient.await.is_err());
        assert_eq!((lazy.start().await, lazy.get()), (Ok(()), Some(&1)));
    }
}
