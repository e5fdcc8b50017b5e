//! Kubernetes informers, listers and CRD helpers, on the cache that informerd runs on.
//!
//! [`informer`] and [`crd`] are this crate's API. The rest is public only for informerd's other
//! crates, and may change in any release.

// Inside, a `Registry` decides which `Cache`s exist. Each has a feed that lists and watches one
// resource type, a store of ordered `Snapshot`s, and a history that `Subscription`s follow.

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
    cache::{Cache, Demand, Filter, Miss, Next, Patience, Report, Resumed, Subscription, View},
    memory::{Revoked, Selection},
    policy::Policy,
    registry::{PendingWrite, Planned, Readiness, Registry, Spelling, Survey, Want, Wanted},
    schema::Schema,
    scope::{Reach, Scope},
    store::{Change, Object, Query, Snapshot},
    tuning::{Index, Narrowing, Role, Tuning},
};
