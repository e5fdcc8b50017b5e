use crate::{CacheLimits, Filter, memory::Memory};
use std::sync::Arc;
use tokio::{
    runtime::Handle,
    sync::{Notify, watch},
};

/// What all caches of one registry have in common.
pub struct CacheContext {
    pub(crate) limits: CacheLimits,
    pub(crate) memory: Memory,
    /// Where feeds run.
    pub runtime: Handle,
    pub(crate) filter: watch::Sender<Option<Arc<dyn Filter>>>,
    pub(crate) inputs_changed: Notify,
}

impl CacheContext {
    pub fn new(limits: CacheLimits, runtime: Handle) -> Arc<Self> {
        Arc::new(Self {
            memory: Memory::new(limits.memory_limit),
            limits,
            runtime,
            filter: watch::Sender::new(None),
            inputs_changed: Notify::new(),
        })
    }
}
