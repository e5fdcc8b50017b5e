use crate::{CacheLimits, Disk, memory::Memory};
use std::sync::Arc;
use tokio::runtime::Handle;

/// The limits, memory and runtime that the cachers of one registry share.
pub struct CacheContext {
    pub(crate) limits: CacheLimits,
    pub(crate) memory: Arc<Memory>,
    pub(crate) disk: Option<Arc<Disk>>,
    /// Where reflectors run.
    pub runtime: Handle,
}

impl CacheContext {
    pub fn new(limits: CacheLimits, runtime: Handle) -> Arc<Self> {
        Self::with_disk(limits, None, runtime)
    }

    pub(crate) fn with_disk(
        limits: CacheLimits,
        disk: Option<Arc<Disk>>,
        runtime: Handle,
    ) -> Arc<Self> {
        Arc::new(Self {
            disk,
            memory: Arc::new(Memory::new(limits.memory_limit)),
            limits,
            runtime,
        })
    }
}
