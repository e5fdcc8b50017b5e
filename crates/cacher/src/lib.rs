//! Caches of Kubernetes objects, kept current by list and watch.
//!
//! A [`Cacher`] holds the objects of one type and answers reads and watches. Its reflector lists and
//! watches upstream, and is its only writer. A [`Registry`] decides which cachers exist.
//!
//! This crate is internal to informerd and has no stable API.

mod cache_id;
mod cacher;
mod collection;
mod context;
mod description;
mod difference;
mod disk;
mod items;
mod journal;
mod key_filter;
mod limits;
mod list_watch;
mod memory;
mod miss;
mod options;
mod pages;
pub mod past;
mod past_changes;
mod pending_items;
mod reflector;
mod registry;
mod shared_probe;
mod sync_error;
#[cfg(any(test, feature = "test-util"))]
pub mod testing;

pub use self::{
    cache_id::CacheId,
    cacher::{
        CacheStatus, CacheWatcher, Cacher, Effect, ReadOptions, ReadResult, Recency, Resumed,
        Sieve, Transform, Unverified, ValueReader, Verification, Verifications, WaitPolicy,
        WatchUpdate,
    },
    context::CacheContext,
    description::Description,
    difference::Difference,
    disk::{ApiDocument, Disk, DiskError, Owner, SavedDiscovery},
    journal::{Journal, JournalEntry},
    key_filter::{KeyFilter, ListPermission},
    limits::CacheLimits,
    list_watch::{ListWatch, Liveness, WatchEvent, WatchStream},
    memory::{Memo, MemoSpan, Memory, MemoryClass},
    miss::Miss,
    options::{Component, ResourceOptions, Role},
    pending_items::{PendingItems, Revoked, STALLED_AFTER},
    reflector::{
        start_cacher,
        trial::{Certainty, Footprint},
    },
    registry::{
        CacheConfig, Catalog, PendingWrite, PlannedCache, Preflight, QueriedType, Readiness,
        Registry, ResourceArg, ResourceConfig, TypeRead, WriteTracker,
    },
    sync_error::SyncError,
};
