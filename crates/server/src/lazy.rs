//! Something that is started on first use, and again on the first use after a failure or a stop.

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use std::{mem, sync::Arc, time::Duration};
use tokio::{runtime::Handle, time::Instant};
use tokio_util::sync::CancellationToken;

/// An attempt may run a credential plugin, so a busy client must not cause one with each request.
pub(crate) const RETRY_PAUSE: Duration = Duration::from_secs(2);

pub(crate) type Start<T> = Box<dyn Fn() -> BoxFuture<'static, Result<T, String>> + Send + Sync>;

pub(crate) trait Stop: Send + Sync + 'static {
    fn stop(&self) -> impl Future<Output = ()> + Send;
}

pub(crate) struct Lazy<T> {
    start: Start<T>,
    runtime: Handle,
    phase: Mutex<Phase<T>>,
    /// Locked through a start or a stop, so that all who come meanwhile wait for its end.
    changing: Arc<tokio::sync::Mutex<()>>,
    /// Gives up a start that is under way, which may be waiting for a login or for its successor.
    removed: CancellationToken,
}

enum Phase<T> {
    Stopped,
    Failed {
        at: Instant,
        cause: String,
    },
    Running(Arc<T>),
    /// It never starts again.
    Removed,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum StartError {
    Failed(String),
    Removed,
}

impl<T: Stop> Lazy<T> {
    /// Starts and stops will run on the runtime that this is called in.
    pub(crate) fn new(start: Start<T>) -> Arc<Self> {
        Arc::new(Self {
            start,
            runtime: Handle::current(),
            phase: Mutex::new(Phase::Stopped),
            changing: Arc::default(),
            removed: CancellationToken::new(),
        })
    }

    pub(crate) fn running(&self) -> Option<Arc<T>> {
        match &*self.phase.lock() {
            Phase::Running(running) => Some(running.clone()),
            _ => None,
        }
    }

    /// Why the last attempt to start has failed.
    pub(crate) fn failure(&self) -> Option<String> {
        match &*self.phase.lock() {
            Phase::Failed { cause, .. } => Some(cause.clone()),
            _ => None,
        }
    }

    pub(crate) async fn start(self: &Arc<Self>) -> Result<(), StartError> {
        let changing = self.changing.clone().lock_owned().await;
        match &*self.phase.lock() {
            Phase::Running(_) => return Ok(()),
            Phase::Removed => return Err(StartError::Removed),
            Phase::Failed { at, cause } if at.elapsed() < RETRY_PAUSE => {
                return Err(StartError::Failed(cause.clone()));
            }
            Phase::Stopped | Phase::Failed { .. } => {}
        }
        // A task of its own, so that a login goes on when the request that began it has gone.
        let this = self.clone();
        let attempt = self.runtime.spawn(async move {
            let _changing = changing;
            let started = this.removed.run_until_cancelled((this.start)()).await;
            this.finish_start(started.ok_or(StartError::Removed)?)
        });
        let panicked = |panic: tokio::task::JoinError| StartError::Failed(panic.to_string());
        attempt.await.map_err(panicked)?
    }

    fn finish_start(&self, started: Result<T, String>) -> Result<(), StartError> {
        let mut phase = self.phase.lock();
        match (&*phase, started) {
            (Phase::Removed, started) => {
                if let Ok(unwanted) = started {
                    self.runtime.spawn(async move { unwanted.stop().await });
                }
                Err(StartError::Removed)
            }
            (_, Ok(running)) => {
                *phase = Phase::Running(running.into());
                Ok(())
            }
            (_, Err(cause)) => {
                let (at, error) = (Instant::now(), StartError::Failed(cause.clone()));
                *phase = Phase::Failed { at, cause };
                Err(error)
            }
        }
    }

    /// Begins to stop, if this is running and `is_idle`. The next start waits for the end of that.
    pub(crate) fn stop_if(&self, is_idle: impl FnOnce(&T) -> bool) {
        let Ok(changing) = self.changing.clone().try_lock_owned() else {
            return;
        };
        let mut phase = self.phase.lock();
        if let Phase::Running(running) = &*phase
            && is_idle(running)
        {
            let running = running.clone();
            *phase = Phase::Stopped;
            self.runtime.spawn(async move {
                running.stop().await;
                drop(changing);
            });
        }
    }

    /// Begins to stop for good. A start that is under way is given up.
    pub(crate) fn remove(&self) {
        if let Phase::Running(running) = mem::replace(&mut *self.phase.lock(), Phase::Removed) {
            self.runtime.spawn(async move { running.stop().await });
        }
        self.removed.cancel();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use futures_util::FutureExt;
    use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
    use tokio::time::{sleep, timeout};

    const MINUTE: Duration = Duration::from_secs(60);

    type Stops = Arc<Mutex<Vec<u32>>>;

    /// The number of an attempt, which goes to the list a minute after a stop has begun.
    struct Attempt(u32, Stops);

    impl Stop for Attempt {
        async fn stop(&self) {
            sleep(MINUTE).await;
            self.1.lock().push(self.0);
        }
    }

    /// Each attempt takes a second. Those before `succeeds_at` fail.
    fn attempts(succeeds_at: u32) -> (Arc<Lazy<Attempt>>, Stops) {
        let (count, stops) = (AtomicU32::new(1), Stops::default());
        let stopped = stops.clone();
        let lazy = Lazy::new(Box::new(move || {
            let attempt = count.fetch_add(1, Relaxed);
            let outcome = (attempt >= succeeds_at).then(|| Attempt(attempt, stops.clone()));
            let outcome = outcome.ok_or(format!("attempt {attempt}"));
            sleep(MINUTE / 60).map(|()| outcome).boxed()
        }));
        (lazy, stopped)
    }

    fn number(lazy: &Lazy<Attempt>) -> Option<u32> {
        lazy.running().map(|it| it.0)
    }

    #[tokio::test(start_paused = true)]
    async fn waiters_share_a_failure_and_a_later_use_tries_again() {
        let (lazy, _) = attempts(2);
        let failure = Err(StartError::Failed("attempt 1".to_owned()));
        let both = tokio::join!(lazy.start(), lazy.start());
        assert_eq!(both, (failure.clone(), failure));
        sleep(RETRY_PAUSE).await;
        assert_eq!(tokio::join!(lazy.start(), lazy.start()), (Ok(()), Ok(())));
        assert_eq!(number(&lazy), Some(2));
    }

    #[tokio::test(start_paused = true)]
    async fn an_attempt_outlives_the_request_that_began_it() {
        let (lazy, _) = attempts(1);
        assert!(timeout(MINUTE / 120, lazy.start()).await.is_err());
        assert_eq!((lazy.start().await, number(&lazy)), (Ok(()), Some(1)));
    }

    #[tokio::test(start_paused = true)]
    async fn a_start_waits_for_the_end_of_a_stop() {
        let (lazy, stops) = attempts(1);
        lazy.start().await.unwrap();
        lazy.stop_if(|_| false);
        assert_eq!(number(&lazy), Some(1));
        lazy.stop_if(|_| true);
        lazy.start().await.unwrap();
        assert_eq!((number(&lazy), stops.lock().clone()), (Some(2), vec![1]));
    }

    #[tokio::test(start_paused = true)]
    async fn a_removal_frees_all_who_wait_for_a_start() {
        let lazy = Lazy::<Attempt>::new(Box::new(|| std::future::pending().boxed()));
        let start = || timeout(2 * MINUTE, lazy.start());
        let remove = sleep(MINUTE).map(|()| lazy.remove());
        let (first, second, ()) = tokio::join!(start(), start(), remove);
        assert_eq!(first, Ok(Err(StartError::Removed)));
        assert_eq!(second, first);
    }

    #[tokio::test(start_paused = true)]
    async fn a_removal_undoes_a_start_that_has_just_ended() {
        let (lazy, stops) = attempts(1);
        let started = (lazy.start)().await;
        lazy.remove();
        assert_eq!(lazy.finish_start(started), Err(StartError::Removed));
        sleep(2 * MINUTE).await;
        assert_eq!(lazy.start().await, Err(StartError::Removed));
        assert_eq!(*stops.lock(), [1]);
    }
}
