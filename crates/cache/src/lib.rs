//! Kubernetes informers, listers and CRD helpers, on the cache that informerd runs on.
//!
//! [`informer`] and [`crd`] are this crate's API. The rest is public only for informerd's other
//! crates, and may change in any release.

// Inside, a `Registry` decides which `Cacher`s exist. Each has a feed that lists and watches one
// resource type, a store of ordered `Snapshot`s, and a history that `CacheWatcher`s follow.

mod cacher;
#[warn(missing_docs)]
pub mod crd;
#[warn(missing_docs)]
pub mod informer;
mod key_filter;
mod limits;
mod memory;
mod options;
mod reflector;
mod registry;
mod store;
mod sync_error;
mod type_info;

#[doc(hidden)]
pub use self::{
    cacher::{
        CacheStatus, CacheWatcher, Cacher, Filter, Miss, ReadOptions, ReadResult, Resumed,
        WaitPolicy, WatchUpdate,
    },
    key_filter::{KeyFilter, ListPermission},
    limits::CacheLimits,
    memory::{PendingItems, Revoked},
    options::{Index, ListSelectors, ResourceOptions, Role},
    registry::{
        CacheConfig, PendingWrite, PlannedCache, Preflight, Readiness, Registry, ResourceArg,
        ResourceConfig,
    },
    store::{Change, Object, Query, Snapshot},
    type_info::TypeInfo,
};
