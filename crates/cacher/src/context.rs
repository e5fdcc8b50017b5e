use crate::{CacheLimits, Disk, Journal, memory::Memory, shared_probe::SharedProbe};
use informerd_task::Instant;
use parking_lot::RwLock;
use std::sync::Arc;
use tokio::{runtime::Handle, sync::broadcast};

/// The limits, memory and runtime that the cachers of one registry share.
pub struct CacheContext {
    limits: RwLock<CacheLimits>,
    pub(crate) memory: Arc<Memory>,
    pub(crate) disk: Option<Arc<Disk>>,
    pub(crate) journal: Option<Arc<Journal>>,
    /// The name of each APIService that is seen to change.
    pub(crate) changed_api_services: broadcast::Sender<String>,
    /// The probe that the watched caches share, and the time from which they count its intervals.
    pub(crate) shared_probe: SharedProbe,
    pub(crate) started: Instant,
    /// Where reflectors run.
    pub runtime: Handle,
}

impl CacheContext {
    /// A context without a memory limit.
    pub fn new(limits: CacheLimits, runtime: Handle) -> Arc<Self> {
        let memory = Arc::new(Memory::new(usize::MAX));
        Self::sharing(limits, memory, None, None, runtime)
    }

    /// The registries of several clusters share one `memory`.
    pub(crate) fn sharing(
        limits: CacheLimits,
        memory: Arc<Memory>,
        disk: Option<Arc<Disk>>,
        journal: Option<Arc<Journal>>,
        runtime: Handle,
    ) -> Arc<Self> {
        Arc::new(Self {
            disk,
            journal,
            memory,
            limits: limits.into(),
            changed_api_services: broadcast::Sender::new(256),
            shared_probe: SharedProbe::default(),
            started: Instant::now(),
            runtime,
        })
    }

    pub(crate) fn limits(&self) -> CacheLimits {
        *self.limits.read()
    }

    /// Each cacher follows within a second.
    pub(crate) fn set_limits(&self, limits: CacheLimits) {
        *self.limits.write() = limits;
    }
}
