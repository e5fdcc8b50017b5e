//! How a cacher probes upstream, and how reads and the proving task wait for each other.

use super::{Freshness, Need, PROOF_TIMEOUT, Probe, Proof};
use crate::{Cacher, Miss, shared_probe::Revision};
use informerd_store::Snapshot;
use informerd_task::Instant;
use informerd_upstream::{Error, Purpose};
use informerd_wire::ResourceVersion;
use std::{mem, sync::Arc, time::Duration};
use tokio::{sync::watch, time::timeout};

/// How long a probe's revision gets to arrive with an event, before a second watch is opened.
const EVENT_TIMEOUT: Duration = Duration::from_millis(100);

/// How long a controller's read waits for a proof.
const WANTED_FOR: Duration = Duration::from_secs(3);

impl Cacher {
    /// A version that has every change before this call. One probe serves all who waited for it.
    pub(crate) async fn revision(self: &Arc<Self>) -> Option<ResourceVersion> {
        let asked = Instant::now();
        let shared = self
            .shared_probe
            .get(|sent| sent > asked, self.clone().probe());
        Some(shared.await?.1.version())
    }

    /// Takes over the probe that any cache of the cluster has sent since `time`, or else sends it.
    pub(crate) async fn share_probe(self: &Arc<Self>, time: Instant) -> Option<()> {
        let held = self.state.lock().version()?;
        let shared = &self.context.shared_probe;
        let (sent, revision) = shared
            .get(|sent| sent >= time, self.clone().probe())
            .await?;
        match revision {
            Revision::Etcd(revision) if revision >= held => self.note_probe(sent, revision),
            // etcd has been restored, or `--etcd-servers-overrides` keeps this type in another.
            Revision::Etcd(_) => _ = self.revision().await,
            Revision::Cached(_) => {}
        }
        Some(())
    }

    async fn probe(self: Arc<Self>) -> Option<Revision> {
        let held = |it: Snapshot| (it.type_info().namespaced, it.version);
        let ((namespaced, held), sent) = (self.snapshot().map(held)?, Instant::now());
        let revision = self.revisions.revision(Purpose::Proof, namespaced, held);
        let revision = revision.await.ok()?;
        if revision.version() < held {
            // etcd was restored under the open watch. The reflector checks for that when it reconnects.
            self.reopen.notify_one();
            return None;
        }
        self.note_probe(sent, revision.version());
        Some(revision)
    }

    /// Whether the cache gets to `version` within `limit`.
    pub(crate) async fn reaches(&self, version: ResourceVersion, limit: Duration) -> bool {
        self.wait_until(limit, |state| state.version() >= Some(version))
            .await
    }

    /// Like [`Self::reaches`], but also true once a proof is no longer needed.
    pub(crate) async fn settles(&self, version: ResourceVersion, limit: Duration) -> bool {
        self.wait_until(limit, |state| {
            state.version() >= Some(version) || state.need().is_none()
        })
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

    /// Has a proof made now, unless the last one covers `time`.
    pub fn start_proving(&self, time: Instant) {
        self.want_proof(time, WANTED_FOR);
    }

    /// Like [`Self::prove`], but the reads that come within a second or two also share one probe.
    pub(in crate::cacher) async fn prove_with_others(&self, time: Instant) -> Result<(), Miss> {
        // The proof that is under way may be too early.
        let limit = 2 * PROOF_TIMEOUT;
        self.want_proof(time, limit);
        let is_proved = self.is_proved_within(limit, time).await;
        is_proved.then_some(()).ok_or(Miss::Unproven)
    }

    fn want_proof(&self, time: Instant, limit: Duration) {
        let now = Instant::now();
        self.state.lock().freshness.want(time, limit, now);
        self.woken.notify_one();
    }

    /// Returns whether a lapsed proof is being renewed, which a read that `is_worth_it` ensures.
    pub(in crate::cacher) fn renew_proof(&self, is_worth_it: bool) -> bool {
        let state = &mut *self.state.lock();
        self.woken.notify_one();
        let (now, limits) = (Instant::now(), &state.limits);
        state.freshness.renew(is_worth_it, now, limits)
    }

    /// Notes that the cache has spared upstream a read. Such reads pay for the proofs ahead of later ones.
    pub fn note_hit(&self) {
        let mut state = self.state.lock();
        state.freshness.demand.note_hit();
        if let Some(watch) = state.phase().watch() {
            watch.note_hit();
        }
    }

    async fn is_proved_within(&self, limit: Duration, time: Instant) -> bool {
        self.wait_until(limit, |state| state.freshness.proved.sent >= time)
            .await
    }

    /// Waits until the cache is watching, and a proof is to be made.
    pub(crate) async fn proof_needed(&self) -> Need {
        loop {
            while self.state.lock().need().is_none() {
                self.woken.notified().await;
            }
            let is_live = self.wait_until(Duration::from_secs(3600), |it| it.phase().is_live());
            if is_live.await
                && let Some(need) = self.state.lock().need()
            {
                return need;
            }
        }
    }

    /// The lag of a cache whose watchers depend on its bookmarks for proofs.
    pub(crate) fn lag_for_watchers(&self) -> Option<Duration> {
        let (state, now) = (self.state.lock(), Instant::now());
        let freshness = &state.freshness;
        let depends = state.phase().is_live()
            && freshness.demand.watched_since(now).is_some()
            && !freshness.is_handed_proofs
            && !state.snapshot()?.type_info().lacks_watch_cache();
        depends.then(|| now - freshness.proved.sent)
    }

    /// The revision that the cache must be shown to have, if a read has probed for that.
    pub(crate) fn wanted_revision(&self) -> Option<ResourceVersion> {
        self.state.lock().freshness.wanted_revision(Instant::now())
    }

    /// Has the time of the latest proof.
    pub fn proofs(&self) -> watch::Receiver<Instant> {
        self.proofs.subscribe()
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
        self.note_evidence(|freshness, version| {
            freshness.add(Probe { sent, revision });
            freshness.advance(version.max(freshness.proved.revision));
        });
    }

    /// Notes that the cache lacks no change up to `revision`, though its version may be lower.
    pub(crate) fn note_complete(&self, revision: ResourceVersion) {
        self.note_evidence(|freshness, _| freshness.advance(revision));
    }

    /// Notes a proof that the instance upstream has sent on the watch.
    pub(crate) fn note_handed_proof(&self, proof: Probe) {
        self.note_evidence(|freshness, _| freshness.hand_over(proof));
    }

    /// Whether the watch is on another instance's cache, which sends its proofs along.
    pub(crate) fn is_handed_proofs(&self) -> bool {
        self.state.lock().freshness.is_handed_proofs
    }

    /// Notes that a new watch begins, which may be on a server that hands no proofs on.
    pub(crate) fn note_new_watch(&self) {
        self.state.lock().freshness.is_handed_proofs = false;
    }

    fn note_evidence(&self, note: impl FnOnce(&mut Freshness, ResourceVersion)) {
        self.update(|state| {
            if let Some(version) = state.version() {
                note(&mut state.freshness, version);
                state.advance_barriers(None);
            }
        });
    }
}
