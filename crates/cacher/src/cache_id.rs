use crate::Component;
use informerd_wire::{Encoding, GroupVersionResource};
use std::fmt;

/// Which objects a cacher holds. A registry has at most one cacher for each id.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct CacheId {
    pub resource: GroupVersionResource,
    /// `None` for all namespaces, and for a cluster-scoped type.
    pub namespace: Option<String>,
    pub encoding: Encoding,
    /// The only reader, if clients may not read the cache.
    pub private_to: Option<Component>,
}

impl CacheId {
    /// A cache that clients read in JSON.
    pub fn in_json(resource: GroupVersionResource, namespace: Option<String>) -> Self {
        Self {
            resource,
            namespace,
            encoding: Encoding::Json,
            private_to: None,
        }
    }

    /// Secrets are never recorded, and one encoding of a type is enough.
    pub(crate) fn is_recordable(&self) -> bool {
        (self.encoding, self.private_to) == (Encoding::Json, None) && !self.resource.holds_secrets()
    }

    pub(crate) fn path(&self) -> String {
        self.resource.collection_path(self.namespace.as_deref())
    }
}

impl fmt::Display for CacheId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.resource.fmt(f)?;
        if let Some(namespace) = &self.namespace {
            write!(f, " in {namespace}")?;
        }
        match (self.encoding, self.private_to) {
            (Encoding::Json, Some(component)) => write!(f, " (for {component})"),
            (Encoding::Json, None) => Ok(()),
            (Encoding::Protobuf, _) => f.write_str(" (protobuf)"),
        }
    }
}
