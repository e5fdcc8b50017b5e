//! Informer caches that hold Kubernetes objects as the apiserver's own bytes.
//!
//! A [`Registry`] decides which [`Cache`]s exist. Each has a feed that lists and watches one
//! resource type, a store of ordered [`Snapshot`]s, and a history that [`Subscription`]s follow.

mod cache;
mod discovery;
mod feed;
mod memory;
mod policy;
mod problem;
mod registry;
mod schema;
mod scope;
mod store;
pub mod upstream;

pub use self::{
    cache::{Cache, Demand, Miss, Next, Resumed, Subscription, View},
    memory::{Revoked, Selection},
    policy::Policy,
    registry::{PendingWrite, Readiness, Registry, Spelling, Wanted},
    schema::Schema,
    scope::{Reach, Scope},
    store::{Change, Object, Query, Snapshot},
    upstream::Upstream,
};
