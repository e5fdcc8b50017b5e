use super::{gap::Gap, inherited::Inherited};
use crate::description::Description;
use informerd_store::{History, MemoryPool, PagingSnapshots, Snapshot};
use std::{sync::Arc, time::SystemTime};

/// The results of one list or one file, and all that an unbroken watch has added to them. The next
/// list replaces it whole. [`Snapshot::generation`] is its identity.
pub(super) struct Generation {
    pub(super) snapshot: Snapshot,
    pub(super) history: History,
    pub(super) inherited: Inherited,
    pub(super) paging: PagingSnapshots,
    pub(super) gap: Gap,
    /// What the snapshot's `TypeInfo` was made from.
    pub(super) description: Arc<Description>,
    /// Present while the objects are from a file, and have not caught up yet.
    pub(super) from_file: Option<Fallback>,
}

/// Whether objects from a file are served as stale before they have caught up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fallback {
    /// Only while the reflector is failing. Otherwise upstream has the better answer.
    InReserve,
    /// Upstream was out of reach at the load, and has not answered the reflector since.
    InUse,
    /// The file may be another user's.
    Never,
}

impl Generation {
    pub(super) fn new(
        snapshot: Snapshot,
        description: Arc<Description>,
        pool: &MemoryPool,
    ) -> Self {
        Self {
            history: History::new(snapshot.version).begun_at(SystemTime::now()),
            snapshot,
            inherited: Inherited::default(),
            paging: PagingSnapshots::new(pool),
            gap: Gap::default(),
            description,
            from_file: None,
        }
    }
}
