use crate::{CacheLimits, memory::Memory};
use std::sync::Arc;
use tokio::runtime::Handle;

/// What all caches of one registry have in common.
pub struct CacheContext {
    pub(crate) limits: CacheLimits,
    pub(crate) memory: Memory,
    /// Where feeds run.
    pub runtime: Handle,
}

impl CacheContext {
    pub fn new(limits: CacheLimits, runtime: Handle) -> Arc<Self> {
        Arc::new(Self {
            memory: Memory::new(limits.memory_limit),
            limits,
            runtime,
        })
    }
}
