use foldhash::{HashMap, HashSet};
use informerd_cacher::past::Names;
use informerd_wire::GroupVersionResource;
use std::sync::Arc;

/// The objects of each type that a question is about.
#[derive(Clone)]
pub(super) enum Members {
    Alike(Names),
    /// By the type's qualified name, and then those of any other type.
    ByType(Arc<HashMap<String, Names>>, Names),
}

impl Members {
    /// Takes the qualified name of each type, and the keys of its objects.
    pub(super) fn by_type(keys: impl IntoIterator<Item = (String, HashSet<String>)>) -> Self {
        let by_type = keys
            .into_iter()
            .map(|(resource, keys)| (resource, Names::Keys(keys)));
        Self::ByType(Arc::new(by_type.collect()), Names::Keys(HashSet::default()))
    }

    pub(super) fn of(&self, resource: &GroupVersionResource) -> &Names {
        match self {
            Self::Alike(names) => names,
            Self::ByType(by_type, others) => by_type.get(&resource.qualified()).unwrap_or(others),
        }
    }
}
