//! The adapter methods that only the trigger controller uses. No other crate can name them.

use super::Key;
use futures_util::stream::BoxStream;
use std::collections::BTreeSet;

pub trait Follow {
    /// The resourceVersion at which an object was last seen.
    fn version(&self, key: &Key) -> Option<u64>;

    /// The writes from now on, but for triggers.
    fn writes(&self) -> BoxStream<'static, Write>;
}

pub struct Write {
    pub(crate) key: Key,
    pub(crate) service: Key,
    pub(crate) nodes: BTreeSet<String>,
}
