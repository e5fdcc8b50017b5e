use crate::{CacheLimits, memory::Memory};
use std::sync::Arc;
use tokio::runtime::Handle;

/// The limits, memory and runtime that the cachers of one registry share.
pub struct CacheContext {
    pub(crate) limits: CacheLimits,
    pub(crate) memory: Arc<Memory>,
    /// Where reflectors run.
    pub runtime: Handle,
}

impl CacheContext {
    pub fn new(limits: CacheLimits, runtime: Handle) -> Arc<Self> {
        Arc::new(Self {
            memory: Arc::new(Memory::new(limits.memory_limit)),
            limits,
            runtime,
        })
    }
}
