//! Runs queries, which read every object of a cache, off the threads that serve.

use crate::run_blocking;
use std::{
    sync::{Arc, LazyLock, Weak},
    thread::available_parallelism,
    time::Duration,
};
use tokio::{sync::Semaphore, time::timeout};

const QUEUE_TIMEOUT: Duration = Duration::from_secs(10);

/// Queries get half the cores, which leaves the others to ordinary reads and to the reflectors.
static THREADS: LazyLock<Semaphore> =
    LazyLock::new(|| Semaphore::new(available_parallelism().map_or(1, |it| (it.get() / 2).max(1))));

/// Tells a running query whether anyone still waits for it.
#[derive(Debug)]
pub struct Cancellation(Weak<()>);

impl Cancellation {
    /// Cheap enough to ask for each object. Once this is true, the query's result goes nowhere.
    pub fn is_cancelled(&self) -> bool {
        self.0.strong_count() == 0
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("other queries have kept this one waiting for {QUEUE_TIMEOUT:?}")]
pub struct Busy;

/// Runs `work` on a thread for blocking, once it is its turn. Dropping the future cancels it.
pub async fn run_query<T, F>(work: F) -> Result<T, Busy>
where
    T: Send + 'static,
    F: FnOnce(&Cancellation) -> T + Send + 'static,
{
    run_on(&THREADS, work).await
}

async fn run_on<T, F>(threads: &'static Semaphore, work: F) -> Result<T, Busy>
where
    T: Send + 'static,
    F: FnOnce(&Cancellation) -> T + Send + 'static,
{
    let permit = timeout(QUEUE_TIMEOUT, threads.acquire()).await;
    let permit = permit.map_err(|_| Busy)?.expect("it is never closed");
    let waiting = Arc::new(());
    let cancellation = Cancellation(Arc::downgrade(&waiting));
    // The permit goes with the work, which may outlast this future.
    let work = move || {
        let _permit = permit;
        work(&cancellation)
    };
    Ok(run_blocking(work).await)
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::thread;
    use tokio::sync::oneshot;

    #[tokio::test]
    async fn a_query_has_its_own_thread_until_its_caller_leaves() {
        static ONE: Semaphore = Semaphore::const_new(1);
        let (started, has_started) = oneshot::channel();
        let endless = tokio::spawn(run_on(&ONE, |cancellation| {
            started.send(thread::current().id()).unwrap();
            while !cancellation.is_cancelled() {
                thread::yield_now();
            }
        }));
        assert_ne!(has_started.await.unwrap(), thread::current().id());
        assert_eq!(ONE.available_permits(), 0);

        endless.abort();
        assert_eq!(run_on(&ONE, Cancellation::is_cancelled).await, Ok(false));
    }

    #[tokio::test(start_paused = true)]
    async fn a_query_that_gets_no_turn_never_starts() {
        static NONE: Semaphore = Semaphore::const_new(0);
        assert_eq!(run_on(&NONE, |_| panic!("it started")).await, Err(Busy));
    }
}
