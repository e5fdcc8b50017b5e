use informerd_wire::{GroupVersionResource, ResourceVersion};
use std::time::SystemTime;

/// Who made a write that went through informerd.
#[derive(Clone, Debug)]
pub struct Author {
    pub resource: GroupVersionResource,
    /// The object, as [`key`](informerd_store::key) writes it.
    pub key: String,
    pub uid: String,
    /// The version that upstream answered with. `None` if the write removed the object.
    pub version: Option<ResourceVersion>,
    /// A write that changes nothing is answered with the version of an earlier one. So a change
    /// that arrived before this time is someone else's.
    pub sent: SystemTime,
    pub user: String,
    pub manager: String,
}
