//! The way in for readers: wait briefly for what they need, then get a snapshot or a reason why not.

use super::{Cache, Health, floors::Ticket, state::State};
use crate::{Object, Reach, Scope, Selection, Snapshot, problem::Problem};
use informerd_wire::{
    Version,
    list::ListMeta,
    options::{At, List},
};
use std::{ops::ControlFlow, sync::Arc, time::Duration};
use tokio::time::{Instant, timeout};

/// How long a read waits for a cache that is listing.
pub(crate) const SYNC_PATIENCE: Duration = Duration::from_secs(2);
/// How long it waits for a probe.
const PROBE_PATIENCE: Duration = Duration::from_secs(1);
/// How long it waits for an event.
const EVENT_PATIENCE: Duration = Duration::from_millis(100);
/// Or, if it has to, for a bookmark.
const BOOKMARK_PATIENCE: Duration = Duration::from_secs(3);

/// Why a cache can't answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Miss {
    NotCached,
    /// The read is wider than the cache.
    OutsideScope,
    UnknownField,
    UnknownIndex,
    Syncing,
    Stale,
    /// The type didn't fit.
    Memory,
    PendingWrite,
    FutureVersion,
    PastVersion,
    /// A strict read, and the cache is not known to be current.
    Unproven,
}

/// What a reader needs of the state that it is given.
#[derive(Clone, Debug)]
pub struct Demand {
    pub scope: Scope,
    /// `None` for a watch that resumes, which starts from no state.
    pub at: Option<At>,
    /// It must have every change that was committed before the read arrived.
    pub strict: bool,
    pub patience: Patience,
    /// A read starts a cache on demand only within this.
    pub reach: Reach,
}

/// How much a read should rather wait than be forwarded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Patience {
    /// It costs upstream little, so it doesn't wait out a relist.
    Short,
    Usual,
    /// Upstream can't answer in its place.
    Long,
}

/// A state that meets a [`Demand`].
#[derive(Clone, Debug)]
pub struct View {
    pub snapshot: Snapshot,
    /// For how long upstream has been unreachable, if it is.
    pub stale: Option<Duration>,
}

impl Cache {
    pub async fn view(self: &Arc<Self>, demand: &Demand) -> Result<View, Miss> {
        if demand.at.is_none()
            && let Some(snapshot) = self.state.lock().while_relisting_after_restore()
        {
            return Ok(View {
                snapshot,
                stale: None,
            });
        }
        let mut arrival = None;
        self.wait(SYNC_PATIENCE, |state| {
            state.last_read = Instant::now();
            arrival.get_or_insert(state.floors.now());
            match state.health {
                Health::Syncing
                    if demand.patience == Patience::Short && state.snapshot.is_some() =>
                {
                    ControlFlow::Break(Err(Miss::Syncing))
                }
                Health::Syncing => ControlFlow::Continue(Err(Miss::Syncing)),
                _ => ControlFlow::Break(state.servable(demand.strict).map(drop)),
            }
        })
        .await?;
        let revision = match demand.at {
            Some(At::Latest | At::Any | At::Least(_)) if demand.strict => {
                let revision = timeout(PROBE_PATIENCE, self.revision()).await;
                revision.ok().flatten().ok_or(Miss::Unproven)?
            }
            _ => Version::default(),
        };
        let look =
            |state: &mut State| match state.view(demand, arrival.unwrap_or_default(), revision) {
                miss @ Err(Miss::PendingWrite | Miss::FutureVersion | Miss::Unproven) => {
                    ControlFlow::Continue(miss)
                }
                result => ControlFlow::Break(result),
            };
        let miss = match self.wait(EVENT_PATIENCE, look).await {
            Ok(view) => return Ok(view),
            Err(miss) => miss,
        };
        let patient = demand.patience == Patience::Long;
        if miss == Miss::Unproven || (patient && miss == Miss::FutureVersion) {
            self.nudge();
        }
        match patient {
            true => self.wait(BOOKMARK_PATIENCE, look).await,
            false => Err(miss),
        }
    }

    /// Waits until it is watching. Returns `None` once its type is gone.
    pub(crate) async fn live(&self) -> Option<Snapshot> {
        loop {
            let look = |state: &mut State| match (&state.health, &state.snapshot) {
                (Health::Live(_), Some(snapshot)) => {
                    ControlFlow::Break(Some(Some(snapshot.clone())))
                }
                (Health::Failed(Problem::Absent), _) => ControlFlow::Break(Some(None)),
                _ => ControlFlow::Continue(None),
            };
            if let Some(outcome) = self.wait(Duration::from_secs(3600), look).await {
                return outcome;
            }
        }
    }

    /// Waits until the cache is watching, or has failed in a way that doesn't pass at once.
    pub(crate) async fn first_sync(&self) -> Result<(), Problem> {
        const OUTAGE_TIMEOUT: Duration = Duration::from_secs(5);
        let look = |waits_out_outage| {
            move |state: &mut State| match &state.health {
                Health::Live(_) => ControlFlow::Break(Some(Ok(()))),
                Health::Failed(problem) if waits_out_outage && problem.is_outage() => {
                    ControlFlow::Continue(Some(Err(problem.clone())))
                }
                Health::Failed(problem) => ControlFlow::Break(Some(Err(problem.clone()))),
                Health::Syncing | Health::Resuming => ControlFlow::Continue(None),
            }
        };
        loop {
            self.wait(Duration::from_secs(3600), look(false)).await;
            if let Some(outcome) = self.wait(OUTAGE_TIMEOUT, look(true)).await {
                return outcome;
            }
        }
    }

    /// One page of `snapshot`, which is kept for the next if there is one.
    pub async fn list(
        &self,
        snapshot: &Snapshot,
        namespace: Option<&str>,
        list: &List,
    ) -> Result<(Vec<Arc<Object>>, ListMeta), Miss> {
        let (objects, meta) = snapshot.page(namespace, list).await?;
        if !meta.token.is_empty() {
            self.state.lock().hold_for_paging(snapshot);
        }
        Ok((objects, meta))
    }

    /// Holds `objects` for a response that may be slow to take them.
    pub fn lend(&self, objects: Vec<Arc<Object>>) -> Selection {
        self.shared.memory.select(self, objects)
    }

    /// The objects as they are, however stale.
    pub fn snapshot(&self) -> Option<Snapshot> {
        self.state.lock().snapshot.clone()
    }
}

impl State {
    /// The old snapshot, so that a watch which resumes gets its 410 here. Upstream would accept a
    /// lost version as one of the future.
    fn while_relisting_after_restore(&self) -> Option<Snapshot> {
        let restore = self.restore.as_ref()?;
        self.snapshot.clone().filter(|_| restore.awaits_list())
    }

    fn view(&self, demand: &Demand, arrival: Ticket, revision: Version) -> Result<View, Miss> {
        let (current, stale) = self.servable(demand.strict)?;
        let snapshot = match demand.at {
            Some(At::Least(version) | At::Exactly(version)) if current.version < version => {
                return Err(Miss::FutureVersion);
            }
            Some(At::Exactly(version)) => {
                let held = self.paging.iter().rev().map(|(snapshot, _)| snapshot);
                let mut candidates = [current].into_iter().chain(held);
                candidates
                    .find_map(|it| it.at(version))
                    .ok_or(Miss::PastVersion)?
            }
            Some(_) if current.version < revision => return Err(Miss::Unproven),
            Some(_)
                if self
                    .floors
                    .hold_back(arrival, &demand.scope, current.version) =>
            {
                return Err(Miss::PendingWrite);
            }
            _ => current.clone(),
        };
        Ok(View { snapshot, stale })
    }
}
