//! Measures several control planes over the same span of time, so that a slow spell of the machine
//! falls on them all.

use super::{plane::Plane, requests::Requests};
use anyhow::Result;
use tokio::sync::Barrier;

pub(super) struct Window(Barrier);

/// What one control plane did in a window.
pub(super) struct Usage {
    /// In milliseconds.
    pub(super) cpu: f64,
    pub(super) requests: Requests,
}

impl Window {
    pub(super) fn new(planes: usize) -> Self {
        Self(Barrier::new(planes))
    }

    /// Begins once this has been called for every plane, and ends when the last `work` has.
    pub(super) async fn measure<T>(
        &self,
        plane: &Plane,
        work: impl Future<Output = Result<T>>,
    ) -> Result<(T, Usage)> {
        self.0.wait().await;
        // One collection of a large heap costs more than most of the workloads. After this one,
        // the next comes in two minutes, or when the work itself has filled the heap.
        plane.collect_garbage().await?;
        self.0.wait().await;
        let (audit, before) = (plane.control_plane().audit().since_now(), plane.cpu()?);
        let outcome = work.await?;
        self.0.wait().await;
        let cpu = (plane.cpu()? - before).as_secs_f64() * 1e3;
        // Reading a log would hold up the others' meters.
        self.0.wait().await;
        let requests = Requests::of(&audit)?;
        Ok((outcome, Usage { cpu, requests }))
    }
}
