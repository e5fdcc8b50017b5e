//! How a cacher probes upstream, and how reads and the proving task wait for each other.

use super::{Probe, Proof, WANTED_FOR};
use crate::{Cacher, Miss};
use informerd_store::Snapshot;
use informerd_task::{Flight, Instant, SingleFlight};
use informerd_upstream::Error;
use informerd_wire::ResourceVersion;
use std::{mem, sync::Arc, time::Duration};
use tokio::{runtime::Handle, time::timeout};

/// How long a probe's revision gets to arrive with an event, before a second watch is opened.
const EVENT_TIMEOUT: Duration = Duration::from_millis(100);

/// Lets all who need etcd's revision at about the same time share one request.
#[derive(Default)]
pub(in crate::cacher) struct SharedProbe(SingleFlight<Option<Attempt>>);

#[derive(Clone, Copy)]
struct Attempt {
    sent: Instant,
    /// `None` if the request failed.
    revision: Option<ResourceVersion>,
}

impl Cacher {
    /// etcd's revision as of some moment after this call. One probe serves all who waited for it.
    pub(crate) async fn revision(self: &Arc<Self>) -> Option<ResourceVersion> {
        let asked = Instant::now();
        let reuse =
            |last: &Option<Attempt>| last.filter(|it| it.sent > asked).map(|it| it.revision);
        let attempt = |flight| self.clone().attempt_probe(flight);
        let runtime = Handle::current();
        self.shared_probe
            .0
            .run(&runtime, reuse, attempt)
            .await
            .ok()?
    }

    async fn attempt_probe(
        self: Arc<Self>,
        mut last: Flight<Option<Attempt>>,
    ) -> Option<ResourceVersion> {
        let sent = Instant::now();
        let revision = self.probe().await;
        *last = Some(Attempt { sent, revision });
        revision
    }

    async fn probe(&self) -> Option<ResourceVersion> {
        let held = self
            .snapshot()
            .map(|it| (it.type_info().namespaced, it.version));
        let (namespaced, version) = held?;
        let sent = Instant::now();
        let revision = self.revisions.revision(namespaced).await.ok()?;
        if revision < version {
            // etcd was restored under the open watch. The reflector checks for that when it reconnects.
            self.reopen.notify_one();
            return None;
        }
        self.note_probe(sent, revision);
        Some(revision)
    }

    /// Whether the cache gets to `version` within `limit`.
    pub(crate) async fn reaches(&self, version: ResourceVersion, limit: Duration) -> bool {
        self.wait_until(limit, |state| state.version() >= Some(version))
            .await
    }

    /// Waits until the cache has all that upstream now has of one object. Returns etcd's revision.
    pub async fn catch_up(
        &self,
        namespace: Option<&str>,
        name: &str,
    ) -> Result<ResourceVersion, Error> {
        let listed = self.revisions.object_revision(namespace, name).await?;
        let has_it = |held: &Snapshot| match listed.version {
            Some(version) => held.version >= version,
            None => held.version >= listed.revision || held.get(namespace, name).is_none(),
        };
        let limit = self.context.limits().max_staleness;
        let caught_up = self.wait_until(limit, |state| state.snapshot().is_some_and(has_it));
        caught_up
            .await
            .then_some(listed.revision)
            .ok_or(Error::Timeout)
    }

    /// Gets a quiet type a bookmark within about two seconds.
    pub(in crate::cacher) fn request_bookmark(&self) {
        let has_none = |it: Snapshot| it.type_info().lacks_watch_cache();
        if !self.snapshot().is_some_and(has_none) {
            self.reopen.notify_one();
        }
    }

    /// Waits until the cache is known to have every change before `time`. All who wait share one
    /// probe, and one second watch.
    pub async fn prove(self: &Arc<Self>, time: Instant) -> Result<(), Miss> {
        let proof = async {
            // The probe alone is a proof if the cluster is quiet, or if the type is busy.
            self.revision().await?;
            if !self.is_proved_within(EVENT_TIMEOUT, time).await {
                self.start_proving(time);
            }
            self.is_proved_within(WANTED_FOR, time).await.then_some(())
        };
        let proved = timeout(WANTED_FOR, proof).await;
        proved.ok().flatten().ok_or(Miss::Unproven)
    }

    /// Brings the next proof forward, unless the last one covers `time`.
    pub fn start_proving(&self, time: Instant) {
        self.state.lock().freshness.want(time, Instant::now());
        self.woken.notify_one();
    }

    async fn is_proved_within(&self, limit: Duration, time: Instant) -> bool {
        self.wait_until(limit, |state| state.freshness.proved.sent >= time)
            .await
    }

    /// Waits until the cache is watching, and is being read.
    pub(crate) async fn wants_proofs(&self) {
        while !self.is_being_read() {
            self.woken.notified().await;
        }
        while !self
            .wait_until(Duration::from_secs(3600), |state| state.phase().is_live())
            .await
        {}
    }

    pub(crate) fn is_being_read(&self) -> bool {
        self.state
            .lock()
            .freshness
            .read_since(Instant::now())
            .is_some()
    }

    /// Whether reads are waiting for a proof: the first since the cache was idle, or a newer one.
    pub(crate) fn has_waiting_reads(&self) -> bool {
        let state = self.state.lock();
        state.proof() == Proof::Lapsed || state.freshness.is_wanted(Instant::now())
    }

    /// Waits until a read wants a proof before the next one is due.
    pub(crate) async fn proof_wanted(&self) {
        while !self.state.lock().freshness.is_wanted(Instant::now()) {
            self.woken.notified().await;
        }
    }

    /// The revision that the cache must be shown to have, if a read has probed for that.
    pub(crate) fn wanted_revision(&self) -> Option<ResourceVersion> {
        self.state.lock().freshness.wanted_revision(Instant::now())
    }

    /// The latest probe whose revision the cache is known to have.
    pub(crate) fn proved(&self) -> Probe {
        self.state.lock().freshness.proved()
    }

    /// Logs it if the proof has become overdue since the last call, or no longer is.
    pub(crate) fn log_lag(&self) {
        let mut state = self.state.lock();
        let is_overdue = matches!(state.proof(), Proof::Overdue(_));
        match (
            mem::replace(&mut state.freshness.was_overdue, is_overdue),
            is_overdue,
        ) {
            (false, true) => {
                tracing::warn!("{} can't be proved current, so it counts as stale", self.id)
            }
            (true, false) if state.proof() == Proof::Recent => {
                tracing::info!("proved current again")
            }
            _ => {}
        }
    }

    /// Notes that a probe which was sent at `sent` has returned `revision`.
    pub(crate) fn note_probe(&self, sent: Instant, revision: ResourceVersion) {
        self.update(|state| {
            if let Some(version) = state.version() {
                state.freshness.add(Probe { sent, revision });
                state.freshness.advance(version);
            }
        });
    }

    /// Notes that the cache lacks no change up to `revision`, though its version may be lower.
    pub(crate) fn note_complete(&self, revision: ResourceVersion) {
        self.update(|state| state.freshness.advance(revision));
    }
}
