//! Records one cluster, and answers for its past. Only blocking threads touch the disk, and no one
//! waits long for them.

mod task;

use self::task::Task;
use crate::{Directory, moments::Moments, reader::Reader, segment::Summary};
use foldhash::HashSet;
use futures_util::future::BoxFuture;
use informerd_cacher::{
    CacheId, Cacher, Journal, Memory, Registry, SavedDiscovery,
    past::{
        Author, ChangeFilter, ChangePage, Ownership, PastError, PastFuture, Record, RecordStatus,
        Scope, Span,
    },
};
use informerd_task::{RESTART_PAUSE, run_blocking, supervise};
use informerd_upstream::Upstream;
use parking_lot::Mutex;
use std::{
    path::PathBuf,
    sync::Arc,
    time::{Duration, SystemTime},
};
use tokio::{
    sync::{Notify, Semaphore, watch},
    time::timeout,
};
use tokio_util::sync::CancellationToken;

/// How long a read waits for the latest changes to be written.
const CATCH_UP_TIMEOUT: Duration = Duration::from_secs(10);
const READ_TIMEOUT: Duration = Duration::from_secs(25);
/// On a disk that hangs, no more threads than this are lost.
const CONCURRENT_READS: usize = 2;
const MAX_AUTHORS: usize = 16_384;

pub struct Recorder {
    shared: Arc<Shared>,
    memory: Arc<Memory>,
    reads: Arc<Semaphore>,
}

/// What the recorder's task and its readers have in common.
struct Shared {
    directory: Arc<Directory>,
    published: watch::Sender<Published>,
    /// Asks for the journal to be written now.
    hurry: Notify,
    authors: Mutex<Vec<Author>>,
    damaged: Arc<Mutex<HashSet<PathBuf>>>,
    moments: Moments,
    stopping: CancellationToken,
    stopped: CancellationToken,
}

#[derive(Default)]
struct Published {
    segments: Arc<[Arc<Summary>]>,
    /// All that happened before this time has been written, or lost.
    until: Option<SystemTime>,
    problem: Option<String>,
}

impl Recorder {
    /// `journal` must be the registry's. The recorder runs beside the reflectors until [`Self::stop`].
    pub fn start(
        directory: Arc<Directory>,
        journal: Arc<Journal>,
        registry: Arc<Registry>,
        upstream: Upstream,
    ) -> Arc<Self> {
        let shared = Arc::new(Shared {
            directory,
            published: watch::Sender::default(),
            hurry: Notify::new(),
            authors: Mutex::default(),
            damaged: Arc::default(),
            moments: Moments::default(),
            stopping: CancellationToken::new(),
            stopped: CancellationToken::new(),
        });
        let this = Arc::new(Self {
            shared: shared.clone(),
            memory: registry.memory().clone(),
            reads: Semaphore::new(CONCURRENT_READS).into(),
        });
        let (runtime, stopped) = (registry.runtime().clone(), shared.stopped.clone());
        let run = move || {
            Task::new(
                shared.clone(),
                journal.clone(),
                registry.clone(),
                upstream.clone(),
            )
            .run()
        };
        runtime.spawn(stopped.run_until_cancelled_owned(supervise(
            "recording",
            RESTART_PAUSE,
            run,
        )));
        this
    }

    /// Writes what is left, and closes the files. On a disk that hangs this never returns.
    pub async fn stop(&self) {
        self.shared.stopping.cancel();
        self.shared.stopped.cancelled().await;
    }

    fn reader(&self) -> Reader {
        Reader {
            segments: self.shared.published.borrow().segments.clone(),
            horizon: self.shared.directory.horizon(),
            damaged: self.shared.damaged.clone(),
        }
    }

    async fn with_reader<T: Send + 'static>(
        &self,
        read: impl FnOnce(Reader) -> Result<T, PastError> + Send + 'static,
    ) -> Result<T, PastError> {
        let in_turn = async {
            let permit = self.reads.clone().acquire_owned().await;
            let reader = self.reader();
            run_blocking(move || (read(reader), drop(permit)).0).await
        };
        let late = |_| PastError::Unavailable("its disk is too slow, or too busy".into());
        timeout(READ_TIMEOUT, in_turn).await.map_err(late)?
    }

    async fn read_moment(&self, scope: &Scope, time: SystemTime) -> Result<Arc<Cacher>, PastError> {
        let (wanted, shared, memory) = (scope.clone(), self.shared.clone(), self.memory.clone());
        let snapshot =
            self.with_reader(move |reader| match reader.moment(&wanted, time, &memory) {
                Err(PastError::TooLarge) if !shared.moments.take_all().is_empty() => {
                    reader.moment(&wanted, time, &memory)
                }
                read => read,
            });
        let id = CacheId::in_json(scope.resource.clone(), scope.namespace.clone());
        Ok(Cacher::frozen(id, snapshot.await?))
    }
}

impl Record for Recorder {
    fn spans(&self, time: SystemTime) -> BoxFuture<'_, Vec<Span>> {
        Box::pin(async move {
            let (time, mut published) = (
                time.min(SystemTime::now()),
                self.shared.published.subscribe(),
            );
            let has_caught_up = |it: &Published| it.until >= Some(time);
            if !has_caught_up(&published.borrow()) {
                self.shared.hurry.notify_one();
                let _ = timeout(CATCH_UP_TIMEOUT, published.wait_for(has_caught_up)).await;
            }
            self.reader().spans()
        })
    }

    fn written_until(&self) -> SystemTime {
        let until = self.shared.published.borrow().until;
        until.unwrap_or(SystemTime::UNIX_EPOCH)
    }

    fn discovery(&self, time: SystemTime) -> PastFuture<'_, Arc<SavedDiscovery>> {
        Box::pin(self.with_reader(move |reader| reader.discovery(time).map(Arc::new)))
    }

    fn read(&self, scope: Scope, time: SystemTime) -> PastFuture<'_, Arc<Cacher>> {
        Box::pin(async move {
            let slot = self.shared.moments.slot(&scope, time);
            slot.get_or_try_init(|| self.read_moment(&scope, time))
                .await
                .cloned()
        })
    }

    fn changes(&self, filter: ChangeFilter) -> PastFuture<'_, ChangePage> {
        Box::pin(self.with_reader(move |reader| reader.changes(filter)))
    }

    fn owners(&self, filter: ChangeFilter) -> PastFuture<'_, Vec<Ownership>> {
        Box::pin(self.with_reader(move |reader| reader.owners(&filter)))
    }

    fn note_author(&self, author: Author) {
        let mut authors = self.shared.authors.lock();
        if authors.len() < MAX_AUTHORS {
            authors.push(author);
        }
    }

    fn status(&self) -> RecordStatus {
        let since = self.reader().spans().iter().map(|it| it.since).min();
        RecordStatus {
            since,
            bytes: self.shared.directory.bytes(),
            problem: self.shared.published.borrow().problem.clone(),
        }
    }
}
