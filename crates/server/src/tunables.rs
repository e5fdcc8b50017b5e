use crate::{limit::Limit, switch::Switch};
use parking_lot::Mutex;
use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

#[derive(Clone, Copy, Debug)]
pub struct ServerLimits {
    pub max_connections: usize,
    /// How many lists may be upstream at once for a cache that is cold or broken.
    pub max_forwarded_lists: usize,
    pub max_watches_per_caller: usize,
    pub max_forwarded_per_caller: usize,
    /// How long a client may leave a response unread.
    pub stall_timeout: Duration,
}

/// The settings that can change while the server runs. All clones share them.
#[derive(Clone, Default)]
pub struct Tunables {
    pub(crate) max_connections: Limit,
    pub(crate) max_forwarded_lists: Limit,
    pub(crate) max_watches_per_caller: Limit,
    pub(crate) max_forwarded_per_caller: Limit,
    pub(crate) stall_timeout_ms: Limit,
    pub(crate) notes: Arc<Mutex<Vec<String>>>,
    pub(crate) bypass: Arc<Switch>,
    read_only: Arc<Mutex<HashMap<String, ReadOnly>>>,
}

/// Whether one context is in `--read-only-contexts`.
#[derive(Clone, Default)]
pub(crate) struct ReadOnly(Arc<AtomicBool>);

impl ReadOnly {
    pub(crate) fn get(&self) -> bool {
        self.0.load(Relaxed)
    }
}

impl Tunables {
    pub fn new(limits: ServerLimits) -> Self {
        let tunables = Self::default();
        tunables.set_limits(limits);
        tunables
    }

    pub fn set_limits(&self, limits: ServerLimits) {
        self.max_connections.set(limits.max_connections);
        self.max_forwarded_lists.set(limits.max_forwarded_lists);
        self.max_watches_per_caller
            .set(limits.max_watches_per_caller);
        self.max_forwarded_per_caller
            .set(limits.max_forwarded_per_caller);
        self.stall_timeout_ms
            .set(limits.stall_timeout.as_millis() as usize);
    }

    pub fn set_bypass(&self, is_on: bool) {
        self.bypass.set(is_on);
    }

    /// The name of a pod's own context is empty.
    pub fn set_read_only(&self, context: &str, is_read_only: bool) {
        self.read_only(context).0.store(is_read_only, Relaxed);
    }

    pub(crate) fn read_only(&self, context: &str) -> ReadOnly {
        let mut all = self.read_only.lock();
        all.entry(context.to_owned()).or_default().clone()
    }

    /// Replaces the lines about the configuration that every cluster's status shows.
    pub fn set_notes(&self, notes: Vec<String>) {
        *self.notes.lock() = notes;
    }
}
