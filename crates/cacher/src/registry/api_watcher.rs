//! Notices when the API itself changes, by watching the metadata of CRDs and APIServices.

use crate::{CacheContext, ListWatch, Liveness, WatchEvent, WatchStream};
use informerd_task::{Backoff, Instant, RESTART_PAUSE, SlowBackoff, supervise};
use informerd_upstream::{Error, Purpose, Stream};
use informerd_wire::{
    CRDS, DEFINING, GroupVersionResource, ResourceVersion, event::EventType, list::ListMeta,
    parameters::Parameters, partial,
};
use std::{sync::Arc, time::Duration};
use tokio::{
    sync::{SetOnce, broadcast, watch},
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

/// The apiserver's controllers take a moment to carry a change into discovery, OpenAPI and the
/// handlers of custom resources, and nothing says when they have.
pub(super) const SETTLE_TIME: Duration = Duration::from_secs(3);

/// How often discovery is worth reading while a change settles.
const SETTLE_INTERVAL: Duration = Duration::from_millis(500);

/// Many identities are never given the right to watch these types, and do well enough without.
const MIN_REFUSED_PAUSE: Duration = Duration::from_secs(60);
const MAX_REFUSED_PAUSE: Duration = Duration::from_secs(3600);

#[derive(Clone)]
pub(super) struct ApiWatcher {
    /// Set once anything needs to know the API.
    woken: Arc<SetOnce<()>>,
    changed: watch::Sender<Instant>,
    watches: watch::Sender<[Option<Watch>; 2]>,
    changed_api_services: broadcast::Sender<String>,
    max_staleness: Duration,
}

/// The last watch of one type.
struct Watch {
    liveness: Arc<dyn Liveness>,
    /// When it was last heard from, if it has failed since.
    failed: Option<Instant>,
}

impl ApiWatcher {
    pub(super) fn start(
        upstream: &(impl ListWatch + Clone),
        context: &CacheContext,
        stopped: &CancellationToken,
    ) -> Self {
        let this = Self {
            woken: Arc::default(),
            changed: watch::Sender::new(Instant::now()),
            watches: watch::Sender::default(),
            changed_api_services: context.changed_api_services.clone(),
            max_staleness: context.limits().max_staleness,
        };
        for index in 0..DEFINING.len() {
            let (this, upstream) = (this.clone(), upstream.clone());
            let run = move || this.clone().run(upstream.clone(), index);
            context
                .runtime
                .spawn(stopped.clone().run_until_cancelled_owned(supervise(
                    "API watch",
                    RESTART_PAUSE,
                    run,
                )));
        }
        this
    }

    /// Lets the watches begin, and the reading of discovery.
    pub(super) fn wake(&self) {
        let _ = self.woken.set(());
    }

    pub(super) async fn woken(&self) {
        self.woken.wait().await;
    }

    pub(super) fn note_change(&self) {
        self.changed.send_replace(Instant::now());
    }

    /// Until when the API is known to have stayed as it was at `read_at`.
    pub(super) fn unchanged_since(&self, read_at: Instant) -> Option<Instant> {
        let heard = |watch: &Watch| watch.failed.unwrap_or_else(|| watch.liveness.last_heard());
        let watches = self.watches.borrow();
        let until = watches.iter().map(|it| it.as_ref().map(heard)).min()??;
        (*self.changed.borrow() + SETTLE_TIME <= read_at).then_some(until)
    }

    /// When a description of the API that was read at `read_at` was last known to be right.
    pub(super) fn current_until(&self, read_at: Instant) -> Instant {
        let until = self.unchanged_since(read_at);
        until.map_or(read_at, |until| until.max(read_at))
    }

    pub(super) fn is_live(&self) -> bool {
        let live = |watch: &Watch| {
            watch.failed.is_none() && watch.liveness.last_heard().elapsed() <= self.max_staleness
        };
        self.watches
            .borrow()
            .iter()
            .all(|it| it.as_ref().is_some_and(live))
    }

    /// Returns when discovery that was read at `read_at` is worth reading again.
    pub(super) async fn outdates(&self, read_at: Instant) {
        let mut changed = self.changed.subscribe();
        if read_at < *changed.borrow_and_update() + SETTLE_TIME {
            sleep(SETTLE_INTERVAL).await;
        } else {
            let _ = changed.changed().await;
        }
    }

    async fn run(self, upstream: impl ListWatch, index: usize) {
        self.woken().await;
        let (group, plural) = DEFINING[index];
        let path = GroupVersionResource::new(group, "v1", plural).collection_path(None);
        let (mut backoff, mut refusals) = (Backoff::new(), SlowBackoff::up_to(MAX_REFUSED_PAUSE));
        loop {
            let began = Instant::now();
            let Err(error) = self.follow(&upstream, &path, index).await;
            self.watches.send_modify(|watches| {
                if let Some(watch) = &mut watches[index] {
                    watch.failed.get_or_insert(watch.liveness.last_heard());
                }
            });
            if began.elapsed() > Duration::from_secs(60) {
                backoff = Backoff::new();
                refusals.reset();
            }
            tracing::debug!(%error, "can't watch {plural}, so discovery is forwarded");
            match error.code() {
                Some(403 | 404) => sleep(refusals.next_pause().max(MIN_REFUSED_PAUSE)).await,
                _ => backoff.pause(error.retry_after()).await,
            }
        }
    }

    async fn follow(
        &self,
        upstream: &impl ListWatch,
        path: &str,
        index: usize,
    ) -> Result<std::convert::Infallible, Error> {
        let url = format!("{path}?fieldSelector=metadata.name%3Dinformerd-probe");
        let list = upstream
            .fetch(Purpose::Discovery, &url, "application/json")
            .await?;
        let mut version = ListMeta::read(&list.document()?).required_version()?;
        let mut missed_some = true;
        loop {
            let mut query = Parameters::default();
            query.set("resourceVersion", version);
            let mut stream = upstream
                .watch(
                    Purpose::Discovery,
                    path,
                    query,
                    partial::ACCEPT,
                    Stream::long(),
                )
                .await?;
            if std::mem::take(&mut missed_some) {
                self.note_change();
            }
            let watch = Watch {
                liveness: stream.liveness(),
                failed: None,
            };
            self.watches
                .send_modify(|watches| watches[index] = Some(watch));
            version = self.drain(&mut stream, index, version).await?;
        }
    }

    /// Returns the version to go on from.
    async fn drain(
        &self,
        stream: &mut impl WatchStream,
        index: usize,
        mut version: ResourceVersion,
    ) -> Result<ResourceVersion, Error> {
        while let Ok(event) = timeout(stream.max_silence(), stream.next()).await {
            // A gateway cuts a quiet watch, and the next one goes on from the same version.
            let has_worked = stream.age() >= Duration::from_secs(1);
            let event = match event {
                Ok(Some(event)) => event,
                Ok(None) | Err(Error::Broken(_)) if has_worked => break,
                Ok(None) => return Err(Error::Broken("the watch ended at once".into())),
                Err(error) => return Err(error),
            };
            let (event, object) = event.decode(2)?;
            let metadata = object.metadata()?;
            version = metadata.required_version()?;
            if event != EventType::Bookmark {
                self.note_change();
                if DEFINING[index] != CRDS {
                    // Sending fails only while there is no cache.
                    let _ = self.changed_api_services.send(metadata.name.into());
                }
            }
        }
        Ok(version)
    }
}
