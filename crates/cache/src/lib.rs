//! Kubernetes informers, listers and CRD helpers, on the cache that informerd runs on.
//!
//! [`informer`] and [`crd`] are this crate's API. The rest is public only for informerd's other
//! crates, and may change in any release.

// Inside, a `Registry` decides which `Cache`s exist. Each has a feed that lists and watches one
// resource type, a store of ordered `Snapshot`s, and a history that `CacheWatcher`s follow.

mod cache;
#[warn(missing_docs)]
pub mod crd;
mod feed;
#[warn(missing_docs)]
pub mod informer;
mod memory;
mod policy;
mod problem;
mod registry;
mod schema;
mod scope;
mod store;
mod tuning;

#[doc(hidden)]
pub use self::{
    cache::{
        Cache, CacheStatus, CacheWatcher, Filter, Miss, ReadOptions, ReadResult, Resumed,
        WaitPolicy, WatchUpdate,
    },
    memory::{PendingItems, Revoked},
    policy::CacheLimits,
    registry::{
        CacheConfig, PendingWrite, PlannedCache, Preflight, Readiness, Registry, ResourceArg,
        ResourceConfig,
    },
    schema::TypeInfo,
    scope::{KeyFilter, ListPermission},
    store::{Change, Object, Query, Snapshot},
    tuning::{Index, ListSelectors, ResourceOptions, Role},
};
