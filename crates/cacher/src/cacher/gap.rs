use crate::past_changes::PastChange;
use informerd_wire::ResourceVersion;
use tokio::time::Instant;

/// What is known of the changes before a cache's history.
#[derive(Default)]
pub(super) struct Gap {
    /// The changes after the first version, up to the second.
    pub(super) known: Option<(ResourceVersion, ResourceVersion, Vec<PastChange>)>,
    /// The oldest version that a waiting watch has. One question covers all the later ones.
    pub(super) wanted: Option<ResourceVersion>,
    pub(super) failed: Option<(ResourceVersion, Instant)>,
}
