use std::time::Duration;

/// The bytes of history kept in a relist or under memory pressure, enough for a burst of changes.
pub(crate) const MIN_HISTORY: usize = 1 << 20;

/// An on-demand cache that no one has read for this long gives way to any other.
const IDLE: Duration = Duration::from_secs(60);

/// The size of objects as if none were compressed. It is cheap to find, and serves to rank caches
/// against each other.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct PlainBytes(pub(crate) usize);

/// The memory that objects do take. Only this may be compared with the limit, since compression
/// can make it a fraction of their [`PlainBytes`].
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ResidentBytes(pub(crate) usize);

/// A cacher, as the memory limit sees it.
pub(crate) trait Evictable: Send + Sync {
    fn usage(&self) -> Usage;

    /// Estimates the memory that the objects take. This costs more to find than [`Self::usage`].
    fn resident_size(&self) -> ResidentBytes;

    /// Trims history and the paging snapshots to `budget` bytes each.
    fn trim_history(&self, budget: usize);

    /// Drops the objects that a list in progress is going to replace.
    fn drop_outdated(&self);

    /// Drops all the history that it can, and the dictionary if only history needs that.
    fn drop_history(&self);

    /// Compresses one more of the current objects. Returns false if none is left.
    fn compress_one(&self) -> bool;

    /// Drops every object.
    fn evict(&self);
}

/// How much one cache holds, and who wants it.
#[derive(Clone, Copy)]
pub(crate) struct Usage {
    /// The operator asked for the cache, so it never gives way to an on-demand one.
    pub(crate) is_configured: bool,
    /// The time since the last read, or zero while there are watchers.
    pub(crate) unused_for: Duration,
    /// The cache is being listed, and has no objects to answer from.
    pub(crate) is_filling: bool,
    pub(crate) is_evicted: bool,
    pub(crate) objects: PlainBytes,
    /// By how much the objects have grown since the last complete list.
    pub(crate) growth: PlainBytes,
    /// The bytes of history or of the paging snapshots, whichever are more.
    pub(crate) history: usize,
}

impl Usage {
    pub(crate) fn is_idle(&self) -> bool {
        !self.is_configured && self.unused_for >= IDLE
    }

    /// The cache with the highest priority is evicted first. Among its peers that is the one that
    /// has grown, since the others fitted before. If none has grown much, it is the largest.
    pub(super) fn eviction_priority(&self) -> impl Ord + use<> {
        (
            self.is_idle(),
            !self.is_configured,
            self.growth.max(PlainBytes(self.objects.0 / 50)),
        )
    }

    pub(super) fn gives_way_to(&self, other: &Self) -> bool {
        self.is_idle() || (other.is_configured && !self.is_configured)
    }
}
