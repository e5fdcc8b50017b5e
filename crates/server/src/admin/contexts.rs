//! `/informerd/contexts`.

use super::state::ContextList;
use serde::{Deserialize, Serialize};

pub const CONTEXTS_PATH: &str = "/informerd/contexts";

#[derive(Debug, Serialize, Deserialize)]
pub struct Contexts {
    pub contexts: Vec<ContextInfo>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ContextInfo {
    /// Empty for a pod's own cluster.
    pub name: String,
    pub server: String,
    pub namespace: String,
    /// The context is served at the root.
    pub current: bool,
    pub started: bool,
}

impl Contexts {
    pub(super) fn of(list: &ContextList) -> Self {
        let served = list.served();
        let contexts = served.all().map(|entry| {
            let context = entry.current();
            ContextInfo {
                name: context.name,
                server: context.server,
                namespace: context.namespace,
                current: entry.is_current,
                started: entry.state().is_some(),
            }
        });
        Self {
            contexts: contexts.collect(),
        }
    }
}
