//! The list-and-watch loop. `kube::runtime::watcher` hides what a server needs: bookmarks, the
//! list's version, and the objects' own bytes.

mod decode;
mod describe;
mod list;
mod pacing;
pub(crate) mod probe;

use self::{
    describe::Description,
    pacing::{Checkpoints, RelistBackoff, WatchTimeout},
};
use crate::{
    Cache,
    cache::{Edit, Health},
    policy::Backoff,
    problem::Problem,
    upstream::{Error, Event, Stream},
};
use futures_util::FutureExt;
use informerd_wire::Version;
use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};
use tokio::time::{Instant, interval, sleep, timeout};
use tracing::Instrument;

/// The apiserver sends a bookmark two seconds before a watch ends, so this gets one soonest.
const SHORT_WATCH: Duration = Duration::from_secs(3);

/// No event says that a watch has replayed what was missed, but a pause this long does.
const REPLAY_PAUSE: Duration = Duration::from_millis(500);

/// A watch that ends sooner than this, without an event, has failed.
const SHORTEST_WATCH: Duration = Duration::from_secs(1);

/// A watch without bookmarks asks for etcd's revision this long before its end.
const LAST_PROBE_LEAD: Duration = Duration::from_secs(5);

/// The next list may well end the same way.
const PAUSE_AFTER_PANIC: Duration = Duration::from_secs(60);

enum Step {
    List,
    /// Check that upstream is still what was listed, then watch from the last version.
    Resume {
        known: Description,
        short: bool,
    },
    /// `behind` is the revision to reach before a cache that had failed is current again.
    Watch {
        known: Description,
        stream: Box<Stream>,
        behind: Option<Version>,
    },
    /// The last version has expired, and no change came up to `revision`. If a list agrees, the
    /// watch goes on from there, and clients' watches with it.
    Confirm {
        known: Description,
        revision: Version,
    },
}

struct Feed<'a> {
    cache: &'a Cache,
    backoff: Backoff,
    /// The last failure, until the cache is live again. While there is one, a watch has to catch up
    /// first, and the same problem isn't logged twice.
    failure: Option<Problem>,
    /// The last list was a streaming one, so the next needs no trial.
    streamed: bool,
    relists: RelistBackoff,
    timeout: WatchTimeout,
    checkpoints: Checkpoints,
    /// The version that the open watch began at, if that is before the cache's own.
    rewound_to: Option<Version>,
    /// A revision up to which the last watch is known to have brought every change.
    complete_until: Option<Version>,
}

/// Feeds `cache` until it is stopped.
pub(crate) fn spawn(cache: Arc<Cache>) {
    let span = tracing::info_span!("feed", resource = %cache.id);
    let runtime = cache.shared.runtime.clone();
    let task = async move {
        tokio::select! {
            () = outliving_panics(|| Feed::new(&cache).run()) => {}
            () = keep_time(&cache) => {}
            () = cache.stopped.cancelled() => {}
        }
    };
    runtime.spawn(task.instrument(span));
}

/// Without this, a panic would leave the type uncached until the next start of the program.
async fn outliving_panics<F: Future>(mut run: impl FnMut() -> F) {
    while AssertUnwindSafe(run()).catch_unwind().await.is_err() {
        sleep(PAUSE_AFTER_PANIC).await;
    }
}

/// Its connection's pings go on, so after a panic the cache would pass for current.
impl Drop for Feed<'_> {
    fn drop(&mut self) {
        let problem = match self.cache.stopped.is_cancelled() {
            true => Problem::Absent,
            false => Error::Broken("its feed has ended".into()).into(),
        };
        self.cache.abandon(problem);
    }
}

async fn keep_time(cache: &Cache) {
    let mut ticks = interval((cache.shared.policy.max_staleness / 10).min(Duration::from_secs(1)));
    ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Skip);
    loop {
        ticks.tick().await;
        cache.tick();
    }
}

impl<'a> Feed<'a> {
    fn new(cache: &'a Cache) -> Self {
        Self {
            cache,
            backoff: Backoff::new(),
            failure: None,
            streamed: false,
            relists: RelistBackoff::default(),
            timeout: WatchTimeout::default(),
            checkpoints: Checkpoints::new(Version::default()),
            rewound_to: None,
            complete_until: None,
        }
    }

    async fn run(mut self) {
        self.cache.wait_for_filter().await;
        let mut step = Step::List;
        loop {
            let retry = match &step {
                Step::List => None,
                Step::Resume { known, .. }
                | Step::Watch { known, .. }
                | Step::Confirm { known, .. } => Some(known.clone()),
            };
            let result = tokio::select! {
                biased;
                () = self.cache.evicted.notified() => Err(Problem::TooLarge),
                result = self.take(step) => result,
            };
            step = match result {
                Ok(next) => next,
                Err(problem) => self.recover(problem, retry).await,
            };
        }
    }

    async fn take(&mut self, step: Step) -> Result<Step, Problem> {
        match step {
            Step::List => self.list().await,
            Step::Resume { known, short } => self.resume(known, short).await,
            Step::Watch {
                known,
                stream,
                behind,
            } => self.watch(known, *stream, behind).await,
            Step::Confirm { known, revision } => {
                if !list::is_unchanged_at(self.cache, revision).await? {
                    return Ok(self.relist());
                }
                self.cache.apply(revision, None)?;
                self.checkpoints = Checkpoints::new(revision);
                Ok(Step::Resume {
                    known,
                    short: false,
                })
            }
        }
    }

    async fn list(&mut self) -> Result<Step, Problem> {
        sleep(self.relists.next_pause()).await;
        let started = Instant::now();
        let known = describe::describe(self.cache).await?;
        let duration = self.timeout.next(!self.cache.id.resource.is_event());
        let streamed = std::mem::take(&mut self.streamed);
        let stream = list::list(self.cache, &known.schema, duration, streamed).await;
        if stream.is_err() && self.cache.has_partial_list() {
            self.relists.failed_midway();
        }
        let stream = stream?;
        self.streamed = stream.is_some();
        self.relists.listed(started.elapsed());
        self.checkpoints = Checkpoints::new(self.version()?);
        (self.rewound_to, self.complete_until) = (None, None);
        Ok(match stream {
            Some(stream) => Step::Watch {
                known,
                stream: Box::new(stream),
                behind: None,
            },
            // A short watch brings the first bookmark, which later ones are copied from.
            None => Step::Resume {
                short: known.schema.bookmark().is_none(),
                known,
            },
        })
    }

    async fn resume(&mut self, known: Description, short: bool) -> Result<Step, Problem> {
        let short = self.cache.reopen.notified().now_or_never().is_some() || short;
        let held = self.version()?;
        let revision = probe::revision(self.cache, known.schema.namespaced).await?;
        if revision < held {
            tracing::warn!(%held, %revision, "versions went backwards, as after an etcd restore");
            self.cache.note_restore(held);
            return Ok(self.relist());
        }
        if !known.still_holds(self.cache).await? {
            tracing::info!("its CRD changed");
            return Ok(self.relist());
        }
        let rewound_to = known
            .has_unreadable_crd()
            .then(|| self.checkpoints.before_any_edit());
        self.rewound_to = rewound_to.filter(|it| *it < held);
        let mut query = decode::query(&known.schema);
        query.set("resourceVersion", self.rewound_to.unwrap_or(held));
        let duration = match short {
            true => SHORT_WATCH,
            false => self.timeout.next(known.schema.has_periodic_bookmarks()),
        };
        let (path, accept) = (self.cache.id.path(), decode::accept(&known.schema));
        let stream = self
            .cache
            .upstream
            .watch(&path, query, accept, duration)
            .await?;
        let behind = self
            .failure
            .is_some()
            .then_some(revision)
            .filter(|it| *it > held);
        Ok(Step::Watch {
            known,
            stream: Box::new(stream),
            behind,
        })
    }

    async fn watch(
        &mut self,
        known: Description,
        mut stream: Stream,
        behind: Option<Version>,
    ) -> Result<Step, Problem> {
        let started_at = self.version()?;
        let ended = match self.follow(&known, &mut stream, behind).await {
            Err(Problem::Upstream(Error::Broken(cause))) => Ended::Cut(cause),
            ended => ended?,
        };
        let worked = stream.age() >= SHORTEST_WATCH || self.version()? > started_at;
        match &ended {
            Ended::Cut(cause) if !worked => return Err(Error::Broken(cause.clone()).into()),
            Ended::Cut(_) => self.timeout.cut_after(stream.silence()),
            Ended::OnTime { probed } => self.complete_until = *probed,
            Ended::Silent | Ended::Nudged => {}
        }
        if worked {
            self.backoff = Backoff::new();
        }
        if self.failure.is_none() {
            self.cache.set_health(Health::Resuming);
        }
        Ok(Step::Resume {
            known,
            short: matches!(ended, Ended::Nudged),
        })
    }

    async fn follow(
        &mut self,
        known: &Description,
        stream: &mut Stream,
        behind: Option<Version>,
    ) -> Result<Ended, Problem> {
        while let Some(revision) = behind
            && self.version()? < revision
            && let Ok(event) = timeout(REPLAY_PAUSE, stream.next()).await
        {
            match event? {
                Some(event) => self.apply(known, &event).await?,
                None => return Ok(Ended::closed(stream, None)),
            }
        }
        self.cache.set_health(Health::Live(stream.heartbeat()));
        if self.failure.take().is_some() {
            tracing::info!("current again");
        }
        let is_long = stream.remaining() > SHORT_WATCH;
        let has_bookmarks = known.schema.has_periodic_bookmarks();
        let (mut needs_probe, mut probed) = (is_long && !has_bookmarks, None);
        let probe_in = stream.remaining() - LAST_PROBE_LEAD.min(stream.remaining() / 2);
        let mut time_to_probe = std::pin::pin!(sleep(probe_in));
        loop {
            let overdue = stream.remaining() + LAST_PROBE_LEAD;
            let max_silence = match has_bookmarks {
                true => stream.max_silence().min(overdue),
                false => overdue,
            };
            tokio::select! {
                event = timeout(max_silence, stream.next()) => match event {
                    Ok(event) => match event? {
                        Some(event) => self.apply(known, &event).await?,
                        None => return Ok(Ended::closed(stream, probed)),
                    },
                    Err(_) => return Ok(Ended::Silent),
                },
                () = self.cache.reopen.notified(), if is_long => return Ok(Ended::Nudged),
                () = &mut time_to_probe, if needs_probe => {
                    let revision = probe::revision(self.cache, known.schema.namespaced);
                    // The watch must have time left to bring the changes before that revision.
                    let revision = timeout(stream.remaining() / 2, revision).await;
                    (needs_probe, probed) = (false, revision.ok().and_then(Result::ok));
                }
            }
        }
    }

    async fn apply(&mut self, known: &Description, event: &Event) -> Result<(), Problem> {
        let decoded = decode::event(self.cache, &known.schema, event)?;
        if let Some(Edit::Put(object)) = &decoded.edit {
            self.cache.pass_barrier(object).await?;
        }
        self.checkpoints.advance(decoded.version);
        self.cache.apply(decoded.version, decoded.edit)
    }

    fn version(&self) -> Result<Version, Problem> {
        Ok(self.cache.snapshot().ok_or(Problem::TooLarge)?.version())
    }

    fn relist(&self) -> Step {
        self.cache.set_health(Health::Syncing);
        Step::List
    }

    /// Chooses the step after upstream has answered a watch with 410.
    fn after_expiry(&mut self, known: Description) -> Step {
        let held = self.version().unwrap_or_default();
        self.cache.note_expired(self.rewound_to.unwrap_or(held));
        if let Some(revision) = self.complete_until.take().filter(|it| *it > held) {
            self.cache.set_health(Health::Resuming);
            return Step::Confirm { known, revision };
        }
        tracing::info!(version = %held, "listing again, since upstream has expired the version");
        self.relist()
    }

    async fn recover(&mut self, problem: Problem, retry: Option<Description>) -> Step {
        self.cache.abandon_list();
        let code = match &problem {
            Problem::Upstream(error) => error.code(),
            _ => None,
        };
        if let Some(known) = retry.clone() {
            if code == Some(410) {
                return self.after_expiry(known);
            }
            if problem == decode::OTHER_COLUMNS.into() {
                tracing::info!(%problem, "listing again");
                return self.relist();
            }
        }
        if self.failure.as_ref() != Some(&problem) && problem != Problem::NoProtobuf {
            tracing::warn!("not caching {}: {problem}", self.cache.id);
        }
        self.cache.set_health(Health::Failed(problem.clone()));
        self.timeout = WatchTimeout::default();
        self.backoff.pause(problem.pause()).await;
        let retry = retry.filter(|_| !problem.is_final());
        self.failure = Some(problem);
        retry.map_or(Step::List, |known| Step::Resume {
            known,
            short: false,
        })
    }
}

/// How a watch ended, short of an error from upstream.
enum Ended {
    /// At its timeout. `probed` was etcd's revision a few seconds before.
    OnTime {
        probed: Option<Version>,
    },
    Cut(String),
    Silent,
    Nudged,
}

impl Ended {
    fn closed(stream: &Stream, probed: Option<Version>) -> Self {
        match stream.remaining() <= SHORTEST_WATCH {
            true => Self::OnTime { probed },
            false => Self::Cut("the watch ended early".into()),
        }
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;
    use crate::{
        Next, Policy, Query, Upstream,
        cache::{CacheId, Shared},
        store::tests::{labelled, schema},
        turn::tests::gives_way,
    };
    use informerd_wire::{Encoding, Resource};
    use tokio::{net::TcpListener, runtime::Handle};

    async fn listed() -> (Arc<Cache>, TcpListener) {
        synced(Shared::new(Policy::default(), Handle::current()), true).await
    }

    /// It is empty, at version 1, and its upstream never answers.
    pub(crate) async fn synced(shared: Arc<Shared>, listed: bool) -> (Arc<Cache>, TcpListener) {
        let silent = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", silent.local_addr().unwrap());
        let config = kube::Config::new(url.parse().unwrap());
        let upstream = Upstream::from_config(config, shared.policy.max_staleness)
            .await
            .unwrap();
        let id = CacheId {
            resource: Resource::new("", "v1", "pods"),
            namespace: None,
            encoding: Encoding::Json,
            input: false,
        };
        let cache = Cache::new(id, listed, Arc::default(), shared, upstream);
        cache
            .finish_list(cache.begin_list(schema()), Version(1))
            .unwrap();
        (cache, silent)
    }

    #[tokio::test(start_paused = true)]
    async fn a_cache_and_its_watches_end_with_its_feed() {
        let (cache, _silent) = listed().await;
        let mut watch = cache.subscribe(&cache.snapshot().unwrap(), Query::default(), false);
        assert!(watch.next().now_or_never().is_none());

        let mut feeding = Box::pin(Feed::new(&cache).run());
        assert_eq!(
            (feeding.as_mut().now_or_never(), cache.problem()),
            (None, None)
        );
        drop(feeding);
        assert!(matches!(cache.problem(), Some(Problem::Upstream(_))));
        assert!(matches!(watch.next().now_or_never(), Some(Next::Closed)));
    }

    #[tokio::test(start_paused = true)]
    async fn a_feed_begins_again_a_minute_after_a_panic() {
        let (started, mut runs) = (Instant::now(), 1..);
        outliving_panics(|| {
            let run = runs.next();
            async move { assert_eq!(run, Some(3)) }
        })
        .await;
        assert_eq!(started.elapsed(), Duration::from_secs(120));
    }

    #[tokio::test(start_paused = true)]
    async fn a_watch_that_is_behind_lets_other_tasks_run_and_one_that_is_woken_does_not() {
        let (cache, _silent) = listed().await;
        let mut watch = cache.subscribe(&cache.snapshot().unwrap(), Query::default(), false);
        let write = |version| {
            let object = Arc::into_inner(labelled("web", version)).unwrap();
            let edit = Some(Edit::Put(object));
            cache.apply(Version(version), edit).unwrap();
        };
        (2..100).for_each(write);
        assert!(gives_way(watch.next()).await && gives_way(watch.next()).await);
        assert!(watch.next().now_or_never().is_none());
        write(100);
        assert!(!gives_way(watch.next()).await);
    }
}
