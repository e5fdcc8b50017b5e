//! Lets the requests for one document take turns, so that later ones can use the first one's answer.

use parking_lot::Mutex;
use std::{
    collections::HashMap,
    hash::Hash,
    sync::{Arc, Weak},
};
use tokio::sync::{Mutex as AsyncMutex, OwnedMutexGuard};

/// A `T` for each key, which lasts only while requests for that key overlap.
pub(super) struct Flights<K, T>(Mutex<HashMap<K, Weak<AsyncMutex<T>>>>);

impl<K: Eq + Hash, T: Default> Flights<K, T> {
    pub(super) fn new() -> Self {
        Self(Mutex::default())
    }

    /// Waits for the earlier requests for `key`, and returns what they have left.
    pub(super) async fn enter(&self, key: K) -> OwnedMutexGuard<T> {
        self.join(key).lock_owned().await
    }

    fn join(&self, key: K) -> Arc<AsyncMutex<T>> {
        let mut flights = self.0.lock();
        if flights.len() == flights.capacity() {
            flights.retain(|_, flight| flight.strong_count() > 0);
        }
        let known = flights.entry(key).or_default();
        known.upgrade().unwrap_or_else(|| {
            let flight = Arc::default();
            *known = Arc::downgrade(&flight);
            flight
        })
    }
}
