//! Runs queries, which read every object of a cache, off the threads that serve.
//!
//! A job has a blocking thread for as long as it lasts, but may use a core only in turns of a few
//! milliseconds. Each level lets no more jobs through than there are cores, first come first
//! served, so clusters take turns with each other, and within a cluster its callers do:
//!
//! ```text
//! a caller's Share → a cluster's Queue → the CpuPool
//! ```

use crate::run_blocking;
use std::{
    cell::{Cell, RefCell},
    collections::HashMap,
    num::NonZeroUsize,
    sync::{Arc, Mutex, PoisonError, Weak},
    thread::available_parallelism,
    time::{Duration, Instant},
};
use tokio::{
    runtime::Handle,
    sync::{Semaphore, SemaphorePermit},
    time::timeout,
};

const TURN: Duration = Duration::from_millis(2);
/// A job looks at the clock after this many bytes.
const BYTES_PER_CHECK: usize = 16 << 10;
/// For each cluster. A job that has started holds a thread and some memory.
const MAX_STARTED: usize = 64;
const START_TIMEOUT: Duration = Duration::from_secs(10);

const NEVER_CLOSED: &str = "the semaphores are never closed";

/// The cores that all queries of a process share.
#[derive(Clone, Debug)]
pub struct CpuPool {
    size: usize,
    cores: Arc<Semaphore>,
}

/// One cluster's way into the pool.
#[derive(Debug)]
pub struct Queue {
    pool: CpuPool,
    /// Held by the jobs that have a core, or that wait for one in the pool.
    turns: Semaphore,
    started: Arc<Semaphore>,
    callers: Mutex<HashMap<u64, Weak<Semaphore>>>,
}

/// One caller's way into a [`Queue`]. Its further jobs wait for its own to end, and delay no one.
#[derive(Clone, Debug)]
pub struct Share {
    queue: Arc<Queue>,
    started: Arc<Semaphore>,
}

/// A running job's hold on a core.
#[derive(Debug)]
pub struct Turn<'a> {
    queue: &'a Queue,
    runtime: Handle,
    waiter: Weak<()>,
    permits: RefCell<Option<[SemaphorePermit<'a>; 2]>>,
    began: Cell<Instant>,
    unchecked_bytes: Cell<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("other queries have kept this one waiting for {START_TIMEOUT:?}")]
pub struct Busy;

impl CpuPool {
    pub fn new(cores: NonZeroUsize) -> Self {
        Self {
            size: cores.get(),
            cores: Arc::new(Semaphore::new(cores.get())),
        }
    }

    /// Leaves the other half to ordinary reads and to the reflectors.
    pub fn of_half_the_cores() -> Self {
        let half = available_parallelism().map_or(0, |it| it.get() / 2);
        Self::new(NonZeroUsize::new(half).unwrap_or(NonZeroUsize::MIN))
    }

    pub fn queue(&self) -> Arc<Queue> {
        Arc::new(Queue {
            pool: self.clone(),
            turns: Semaphore::new(self.size),
            started: Arc::new(Semaphore::new(MAX_STARTED.max(4 * self.size))),
            callers: Mutex::default(),
        })
    }
}

impl Queue {
    pub fn share(self: &Arc<Self>, caller: u64) -> Share {
        let mut callers = self.callers.lock().unwrap_or_else(PoisonError::into_inner);
        // Sweeping only where the table would grow keeps the cost for each caller constant.
        if callers.len() == callers.capacity() {
            callers.retain(|_, started| started.strong_count() > 0);
            let kept = callers.len();
            callers.reserve(kept);
        }
        let known = callers.entry(caller).or_default();
        let started = known.upgrade();
        let started = started.unwrap_or_else(|| Arc::new(Semaphore::new(self.pool.size)));
        *known = Arc::downgrade(&started);
        Share {
            queue: self.clone(),
            started,
        }
    }
}

impl Share {
    /// Runs `job` on a thread for blocking. Dropping the future cancels it.
    pub async fn run<T, F>(&self, job: F) -> Result<T, Busy>
    where
        T: Send + 'static,
        F: FnOnce(&Turn<'_>) -> T + Send + 'static,
    {
        let start = async {
            let of_caller = self.started.clone().acquire_owned().await;
            let of_cluster = self.queue.started.clone().acquire_owned().await;
            [of_caller, of_cluster].map(|it| it.expect(NEVER_CLOSED))
        };
        let started = timeout(START_TIMEOUT, start).await.map_err(|_| Busy)?;
        let (queue, runtime, waiting) = (self.queue.clone(), Handle::current(), Arc::new(()));
        let waiter = Arc::downgrade(&waiting);
        // The permits go with the job, which may outlast this future.
        let job = move || {
            let _started = started;
            let turn = Turn {
                queue: &queue,
                runtime,
                waiter,
                permits: None.into(),
                began: Instant::now().into(),
                unchecked_bytes: 0.into(),
            };
            turn.wait_for_next();
            job(&turn)
        };
        Ok(run_blocking(job).await)
    }
}

impl Turn<'_> {
    /// Notes that the job has read about `bytes` more, and lets the others go first if its turn is
    /// over. The job must hold no lock.
    pub fn pace(&self, bytes: usize) {
        self.unchecked_bytes.update(|it| it + bytes);
        if self.unchecked_bytes.get() >= BYTES_PER_CHECK {
            self.unchecked_bytes.set(0);
            if self.began.get().elapsed() >= TURN {
                self.wait_for_next();
            }
        }
    }

    /// Cheap enough to ask for each object. Once this is true, the job's result goes nowhere.
    pub fn is_cancelled(&self) -> bool {
        self.waiter.strong_count() == 0
    }

    fn wait_for_next(&self) {
        drop(self.permits.take());
        let permits = self.runtime.block_on(async {
            let of_cluster = self.queue.turns.acquire().await;
            let core = self.queue.pool.cores.acquire().await;
            [core, of_cluster].map(|it| it.expect(NEVER_CLOSED))
        });
        self.permits.replace(Some(permits));
        self.began.set(Instant::now());
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
    use tokio::{sync::oneshot, task::JoinHandle};

    /// Returns once the job is running. It goes on until it is aborted.
    async fn endless(share: Share) -> JoinHandle<Result<(), Busy>> {
        let (started, has_started) = oneshot::channel();
        let job = |turn: &Turn<'_>| {
            started.send(()).unwrap();
            while !turn.is_cancelled() {
                turn.pace(BYTES_PER_CHECK);
            }
        };
        let task = tokio::spawn(async move { share.run(job).await });
        has_started.await.unwrap();
        task
    }

    #[tokio::test]
    async fn endless_jobs_keep_no_other_caller_or_cluster_from_the_only_core() {
        let pool = CpuPool::new(NonZeroUsize::MIN);
        let (busy, quiet) = (pool.queue(), pool.queue());
        let _jobs = [endless(busy.share(1)).await, endless(busy.share(2)).await];
        for share in [busy.share(3), quiet.share(1)] {
            assert_eq!(share.run(|turn| turn.is_cancelled()).await, Ok(false));
        }
    }

    #[tokio::test]
    async fn no_more_jobs_run_at_once_than_there_are_cores() {
        let pool = CpuPool::new(NonZeroUsize::MIN);
        let running = Arc::new(AtomicUsize::new(0));
        let jobs = (0..4).map(async |caller| {
            let running = running.clone();
            let job = move |turn: &Turn<'_>| {
                for _ in 0..3 {
                    assert_eq!(running.fetch_add(1, SeqCst), 0);
                    std::thread::sleep(TURN);
                    running.fetch_sub(1, SeqCst);
                    turn.pace(BYTES_PER_CHECK);
                }
            };
            pool.queue().share(caller).run(job).await
        });
        futures_util::future::try_join_all(jobs).await.unwrap();
    }

    #[tokio::test]
    async fn a_callers_next_job_starts_when_its_last_is_cancelled() {
        let queue = CpuPool::new(NonZeroUsize::MIN).queue();
        let job = endless(queue.share(1)).await;
        assert_eq!(queue.share(1).started.available_permits(), 0);
        job.abort();
        assert_eq!(queue.share(1).run(|_| ()).await, Ok(()));
    }

    #[tokio::test(start_paused = true)]
    async fn a_job_that_waits_too_long_never_starts() {
        let share = CpuPool::new(NonZeroUsize::MIN).queue().share(1);
        let _taken = share.started.acquire().await;
        assert_eq!(share.run(|_| panic!("it started")).await, Err(Busy));
    }

    #[test]
    fn callers_that_have_left_are_forgotten() {
        let queue = CpuPool::new(NonZeroUsize::MIN).queue();
        (0..1000).for_each(|caller| drop(queue.share(caller)));
        assert!(queue.callers.lock().unwrap().len() < 10);
    }
}
