//! Checks that a new watch is on an apiserver that gives the same answers as the last.
//!
//! During a rolling upgrade, a new apiserver resumes a watch that an old one began. Nothing in its
//! response tells the two apart, and behind a gateway not even the connection changes.

use super::{
    aggregation::{self, Crd},
    describe::{DiscoveredType, release},
    sample,
};
use crate::{Cacher, ListWatch, collection::Collection, sync_error::SyncError};
use futures_util::{TryFutureExt, future::try_join3};
use informerd_task::Instant;
use informerd_wire::ResourceVersion;
use std::{future::pending, time::Duration};
use tokio::sync::broadcast::{Receiver, error::RecvError};

/// Why a watch is being replaced.
#[derive(Clone, Copy)]
pub(super) enum Renewal {
    /// At its timeout, or for a bookmark.
    Planned,
    /// It broke or ended early, as when its apiserver stops.
    Forced,
}

pub(super) struct Recheck {
    listed: Instant,
    checked: Option<Instant>,
    pending: Option<Pending>,
    changed_api_services: Receiver<String>,
}

/// A check that has yet to run.
#[derive(Clone, Copy)]
struct Pending {
    due: Instant,
    /// The cache's version at the first renewal that the check is for.
    renewed_at: ResourceVersion,
}

impl Recheck {
    /// The least time between two checks. A check that comes sooner is put off, never left out.
    const PLANNED_INTERVAL: Duration = Duration::from_secs(300);
    const FORCED_INTERVAL: Duration = Duration::from_secs(10);

    pub(super) fn new(cacher: &Cacher) -> Self {
        Self {
            listed: Instant::now(),
            checked: None,
            pending: None,
            changed_api_services: cacher.context.changed_api_services.subscribe(),
        }
    }

    pub(super) fn note_list(&mut self) {
        (self.listed, self.checked, self.pending) = (Instant::now(), None, None);
    }

    pub(super) fn note_renewal(&mut self, cacher: &Cacher, renewal: Renewal) {
        let due = match (renewal, self.checked) {
            (Renewal::Planned, checked) => checked.unwrap_or(self.listed) + Self::PLANNED_INTERVAL,
            (Renewal::Forced, Some(checked)) => checked + Self::FORCED_INTERVAL,
            (Renewal::Forced, None) => Instant::now(),
        };
        self.schedule(cacher, due);
    }

    fn schedule(&mut self, cacher: &Cacher, due: Instant) {
        if let Some(snapshot) = cacher.snapshot()
            && cacher.options.role.promises_freshness()
        {
            let renewed_at = snapshot.version;
            let pending = self.pending.get_or_insert(Pending { due, renewed_at });
            pending.due = due.min(pending.due);
        }
    }

    /// Resolves when a check is due: one that was put off, or one for a changed APIService.
    pub(super) async fn due(&mut self, cacher: &Cacher) {
        let due = self.pending.map(|it| it.due);
        let put_off = async {
            match due {
                Some(due) => informerd_task::sleep_until(due).await,
                None => pending().await,
            }
        };
        let changed = async {
            loop {
                match self.changed_api_services.recv().await {
                    Ok(name) if name != aggregation::api_service(&cacher.id.resource) => {}
                    Err(RecvError::Closed) => pending().await,
                    Ok(_) | Err(RecvError::Lagged(_)) => break,
                }
            }
        };
        tokio::select! {
            () = put_off => {}
            () = changed => self.schedule(cacher, Instant::now()),
        }
    }

    /// Runs the check that is due, if any. Returns what has changed, if the type must be listed again.
    pub(super) async fn run(
        &mut self,
        cacher: &Cacher,
        collection: &Collection<impl ListWatch>,
        DiscoveredType { description, .. }: &DiscoveredType,
    ) -> Result<Option<&'static str>, SyncError> {
        let crd = description
            .crd
            .as_ref()
            .map_or(Crd::Unknown, |_| Crd::Found);
        let Some(Pending { renewed_at, .. }) = self.pending.filter(|it| it.due <= Instant::now())
        else {
            // Not one event of an aggregated server may reach the cache.
            if cacher.options.role.promises_freshness()
                && (description.is_custom || !aggregation::is_own_group(&cacher.id.resource))
            {
                aggregation::rule_out(collection, crd).await?;
            }
            return Ok(None);
        };
        let snapshot = cacher.snapshot().ok_or(SyncError::Dropped)?;
        let ((), release, differs) = try_join3(
            aggregation::rule_out(collection, crd),
            release(collection).err_into(),
            sample::differs(collection, snapshot, renewed_at).err_into(),
        )
        .await?;
        (self.checked, self.pending) = (Some(Instant::now()), None);
        Ok(if release != description.release {
            Some("the apiserver is of another release now")
        } else {
            differs.then_some("the apiserver gives other bytes for objects that have not changed")
        })
    }
}
