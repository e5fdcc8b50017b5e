//! The adapter methods that only the trigger controller uses. No other crate can name them.

use super::Key;
use futures_util::{future::BoxFuture, stream::BoxStream};
use serde_json::Value;
use std::collections::BTreeSet;

pub trait Follow {
    /// The resourceVersion at which an object was last seen.
    fn version(&self, key: &Key) -> Option<u64>;

    /// The Service that an object was last seen to belong to.
    fn service(&self, key: &Key) -> Option<Key>;

    /// Sets these annotations of an object, and leaves its others.
    fn annotate<'a>(&'a self, key: &'a Key, annotations: Value) -> BoxFuture<'a, kube::Result<()>>;

    /// The writes from now on, except those that only set a trigger.
    fn writes(&self) -> BoxStream<'static, Write>;
}

pub struct Write {
    pub(crate) key: Key,
    pub(crate) service: Key,
    pub(crate) nodes: BTreeSet<String>,
}
