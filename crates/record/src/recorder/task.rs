//! Hands the journal to the writer once a second, in the folder of whoever informerd is then.

use super::{Published, Shared};
use crate::{
    documents::OnDemand,
    folder,
    writer::{Batch, Writer},
};
use informerd_cacher::{CacheId, Journal, Registry};
use informerd_task::run_blocking;
use informerd_upstream::{Digest, Identity, Upstream, Verdict};
use itertools::Itertools;
use std::{
    mem,
    path::PathBuf,
    pin::pin,
    sync::Arc,
    time::{Duration, SystemTime},
};
use tokio::time::{sleep, timeout};

/// A kill loses the changes of this long, and of the write that is under way.
const INTERVAL: Duration = Duration::from_secs(1);
/// Readers that ask for the latest changes share a write within this time.
const MIN_INTERVAL: Duration = Duration::from_millis(20);
const SLOW_WRITE: Duration = Duration::from_secs(10);
const IDENTITY_TIMEOUT: Duration = Duration::from_millis(200);

const UNKNOWN_USER: &str = "the apiserver has yet to say who informerd is";
const SLOW_DISK: &str = "its disk is too slow, or doesn't answer";

pub(super) struct Task {
    shared: Arc<Shared>,
    journal: Arc<Journal>,
    registry: Arc<Registry>,
    upstream: Upstream,
    writer: Option<Writer>,
    /// The credentials that the writer's folder is known to be for.
    claimed: Option<Credentials>,
    /// The latest folder that has had a writer, whose user has filled the caches.
    folder: Option<PathBuf>,
    /// The caches of the last run that have yet to start again.
    earlier: Vec<CacheId>,
}

/// The digests of an identity that change with its credentials, and whether upstream has accepted it.
type Credentials = (Digest, Option<Digest>, Option<Verdict>);

fn credentials(identity: &Identity) -> Credentials {
    (
        identity.fingerprint,
        identity.opaque_token.map(|it| it.digest),
        identity.verdict,
    )
}

impl Task {
    pub(super) fn new(
        shared: Arc<Shared>,
        journal: Arc<Journal>,
        registry: Arc<Registry>,
        upstream: Upstream,
    ) -> Self {
        Self {
            shared,
            journal,
            registry,
            upstream,
            writer: None,
            claimed: None,
            folder: None,
            earlier: Vec::new(),
        }
    }

    pub(super) async fn run(mut self) {
        // The first answer may take a round trip, and nothing can be written or read before it.
        self.follow(self.upstream.identity().await).await;
        loop {
            let is_last = self.shared.stopping.is_cancelled();
            self.write().await;
            if is_last {
                break;
            }
            sleep(MIN_INTERVAL).await;
            tokio::select! {
                () = sleep(INTERVAL - MIN_INTERVAL) => {}
                () = self.shared.hurry.notified() => {}
                () = self.journal.is_filling() => {}
                () = self.shared.stopping.cancelled() => {}
            }
            if let Ok(identity) = timeout(IDENTITY_TIMEOUT, self.upstream.identity()).await {
                self.follow(identity).await;
            }
        }
        let writer = self.writer.take();
        run_blocking(move || drop(writer)).await;
        self.shared.stopped.cancel();
    }

    /// Credentials can become another user's at any time, whose past is in another folder.
    async fn follow(&mut self, identity: Identity) {
        if self.claimed.replace(credentials(&identity)) == Some(credentials(&identity)) {
            return;
        }
        let (directory, journal) = (self.shared.directory.clone(), self.journal.clone());
        let (context, writer) = (self.upstream.kube_context().name, self.writer.take());
        let shared = self.shared.clone();
        let (writer, earlier) = run_blocking(move || {
            let accepted = folder::of(&directory, &context, &identity);
            if let Some(path) = &accepted
                && let Err(error) = folder::claim(path, &context, &identity)
            {
                tracing::warn!("can't write to {}: {error}", path.display());
            }
            let path = accepted.or_else(|| folder::find_offline(&directory, &context, &identity));
            if writer.as_ref().map(Writer::folder) == path.as_deref() {
                return (writer, Vec::new());
            }
            drop((writer, shared.moments.take_all()));
            let mut writer = path.map(|path| Writer::new(directory, path, journal));
            let earlier = writer
                .as_mut()
                .map(Writer::take_earlier)
                .unwrap_or_default();
            (writer, earlier)
        })
        .await;
        if let Some(folder) = writer.as_ref().map(Writer::folder)
            && self
                .folder
                .replace(folder.into())
                .is_some_and(|it| it != folder)
        {
            self.registry.start_over();
            self.shared.authors.lock().clear();
            self.earlier.clear();
        }
        self.writer = writer;
        self.earlier.extend(earlier.into_iter().map(CacheId::from));
    }

    async fn write(&mut self) {
        let on_demand = self.registry.keep_recording(&self.earlier);
        if on_demand.is_some() {
            self.earlier.clear();
        }
        let time = SystemTime::now();
        let batch = Batch {
            time,
            entries: self.registry.read_journal(),
            authors: mem::take(&mut self.shared.authors.lock()),
            discovery: self.registry.saved_discovery(),
            on_demand: on_demand.map(|it| it.iter().map(OnDemand::from).sorted().collect()),
        };
        let (shared, mut writer) = (self.shared.clone(), self.writer.take());
        let mut written = pin!(run_blocking(move || {
            drop(shared.moments.take_idle());
            if let Some(writer) = &mut writer {
                let damaged = shared.damaged.lock().clone();
                damaged.iter().for_each(|path| writer.abandon(path));
                writer.write(batch);
            }
            writer
        }));
        self.writer = match timeout(SLOW_WRITE, &mut written).await {
            Ok(writer) => writer,
            Err(_) => {
                tracing::warn!("--record may get a gap: {SLOW_DISK}");
                self.shared
                    .published
                    .send_modify(|it| it.problem = Some(SLOW_DISK.into()));
                written.await
            }
        };
        let writer = self.writer.as_ref();
        self.shared.published.send_replace(Published {
            segments: writer.map(Writer::segments).unwrap_or_default().into(),
            until: Some(time),
            problem: writer
                .map_or(Some(UNKNOWN_USER), Writer::problem)
                .map(String::from),
        });
    }
}
