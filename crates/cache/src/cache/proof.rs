//! Asks upstream how far a cache has to get: for strict reads, and for floors without a version.

use super::{Cache, Floor, Health, Until, floors::Ticket, state::State};
use crate::{Snapshot, feed::probe};
use informerd_task::Backoff;
use informerd_upstream::Error;
use informerd_wire::ResourceVersion;
use std::{ops::ControlFlow, sync::Arc, time::Duration};
use tokio::{
    sync::{Mutex, Semaphore},
    time::Instant,
};

/// An event trails its write's response by about a millisecond.
const EVENT_LAG: Duration = Duration::from_millis(30);

pub(super) struct Prover {
    last_probe: Arc<Mutex<Option<Probe>>>,
    lookups: Semaphore,
}

#[derive(Clone, Copy)]
struct Probe {
    sent: Instant,
    /// `None` if it failed.
    revision: Option<ResourceVersion>,
}

impl Default for Prover {
    fn default() -> Self {
        Self {
            last_probe: Arc::default(),
            lookups: Semaphore::new(4),
        }
    }
}

impl Cache {
    /// etcd's revision as of some moment after this call. One probe serves all who waited for it.
    pub(super) async fn revision(self: &Arc<Self>) -> Option<ResourceVersion> {
        let asked = Instant::now();
        let mut last = self.prover.last_probe.clone().lock_owned().await;
        if let Some(Probe { sent, revision }) = *last
            && sent > asked
        {
            return revision;
        }
        // It goes on if this reader gives up. Else each in the queue would send its own too late.
        let cache = self.clone();
        let task = tokio::spawn(async move {
            let (sent, revision) = (Instant::now(), cache.probe().await);
            *last = Some(Probe { sent, revision });
            revision
        });
        task.await.ok()?
    }

    async fn probe(&self) -> Option<ResourceVersion> {
        let held = self
            .snapshot()
            .map(|it| (it.schema().namespaced, it.version));
        let (namespaced, version) = held?;
        let revision = probe::revision(self, namespaced).await.ok()?;
        if revision < version {
            // etcd was restored under the open watch. The feed checks for that when it reconnects.
            self.reopen.notify_one();
            return None;
        }
        Some(revision)
    }

    /// Waits until it has all that upstream now has of one object. Returns etcd's revision.
    pub async fn catch_up(
        &self,
        namespace: Option<&str>,
        name: &str,
    ) -> Result<ResourceVersion, Error> {
        let (revision, version) = probe::by_name(self, namespace, name).await?;
        let has_it = |held: &Snapshot| match version {
            Some(version) => held.version >= version,
            None => held.version >= revision || held.get(namespace, name).is_none(),
        };
        let look = |state: &mut State| match state.snapshot.as_ref().is_some_and(has_it) {
            true => ControlFlow::Break(Ok(revision)),
            false => ControlFlow::Continue(Err(Error::Timeout)),
        };
        self.wait(self.shared.policy.max_staleness, look).await
    }

    /// Gets a quiet type a bookmark within about two seconds.
    pub(super) fn nudge(&self) {
        if !self.id.resource.is_event() {
            self.reopen.notify_one();
        }
    }

    /// Holds back the reads that overlap a write until the cache has it.
    pub(crate) fn raise(self: &Arc<Self>, floor: Floor) {
        let mut state = self.state.lock();
        let met = match (&floor.until, &state.health, &state.snapshot) {
            // The next list has yet to begin, so it will have the write.
            (_, Health::Failed(_), None) if state.incoming.is_none() => true,
            (Until::Deleted(uid, _), ..) => state.history.saw_deletion(uid),
            // Any other state may be from before an etcd restore, and its version too high.
            (_, Health::Live(_), Some(snapshot)) => floor.is_met_at(snapshot.version),
            _ => false,
        };
        if met {
            return;
        }
        let ticket = state.floors.add(floor);
        let needs_help = |it: &mut Floor| match it.until {
            Until::Deleted(..) | Until::Unknown => true,
            Until::Version(_) => !self.tuning.narrowing.is_none(),
            Until::Time(_) => false,
        };
        if state.floors.get(ticket).is_some_and(needs_help) {
            let cache = self.clone();
            let settle = async move { cache.settle(ticket).await };
            self.shared
                .runtime
                .spawn(self.stopped.clone().run_until_cancelled_owned(settle));
        }
    }

    /// Finds a floor its version, as narrowly as upstream can tell. Each `?` stops once it is gone.
    async fn settle(self: &Arc<Self>, ticket: Ticket) -> Option<()> {
        let floor = || self.state.lock().floors.get(ticket).cloned();
        if floor()?.until != Until::Unknown {
            self.wait_for_floor(ticket).await;
        }
        let Floor { scope, until } = floor()?;
        if !matches!(until, Until::Version(_)) {
            if let Some(name) = &scope.name {
                let _permit = self.prover.lookups.acquire().await;
                floor()?;
                if let Ok(version) =
                    probe::object_version(self, scope.namespace.as_deref(), name).await
                {
                    self.settle_at(ticket, version)?;
                    if self.tuning.narrowing.is_none() {
                        return Some(());
                    }
                }
            }
            let mut backoff = Backoff::new();
            while !matches!(
                floor()?.until,
                Until::Version(_) | Until::Deleted(_, Some(_))
            ) {
                match self.revision().await {
                    Some(revision) => self.settle_at(ticket, revision)?,
                    None => backoff.pause(Duration::ZERO).await,
                }
            }
        }
        // That version may have no event in this cache, and then takes a bookmark.
        if !self.wait_for_floor(ticket).await {
            self.nudge();
        }
        Some(())
    }

    fn settle_at(&self, ticket: Ticket, version: ResourceVersion) -> Option<()> {
        self.update(|state| {
            match &mut state.floors.get(ticket)?.until {
                Until::Deleted(_, or_else) => *or_else = Some(version),
                until => *until = Until::Version(version),
            }
            state.advance_floors(None);
            Some(())
        })
    }

    /// Whether it is met within [`EVENT_LAG`].
    async fn wait_for_floor(&self, ticket: Ticket) -> bool {
        self.wait(
            EVENT_LAG,
            |State {
                 floors, snapshot, ..
             }| match (floors.get(ticket), snapshot) {
                (None, _) => ControlFlow::Break(true),
                (Some(floor), Some(snapshot)) if floor.is_met_at(snapshot.version) => {
                    ControlFlow::Break(true)
                }
                _ => ControlFlow::Continue(false),
            },
        )
        .await
    }
}
