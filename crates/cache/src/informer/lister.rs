use super::{Informer, Kind};
use informerd_store::key;
use kube::{
    ResourceExt,
    core::{Selector, SelectorExt},
};
use std::{ops::Bound, sync::Arc};

/// Reads an informer's objects. Each call sees one moment, and gives them in the apiserver's order.
///
/// ```no_run
/// # use informerd_cache::informer::Lister;
/// # use k8s_openapi::api::core::v1::Pod;
/// # fn run(pods: Lister<Pod>) {
/// let web = [("app", "web")].into_iter().collect();
/// for pod in pods.namespace("shop").list(&web) {
///     println!("{:?}", pod.metadata.name);
/// }
/// # }
/// ```
#[derive(Debug)]
pub struct Lister<K> {
    informer: Informer<K>,
    namespace: Option<String>,
}

/// The informer holds no such object.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{resource} {name:?} not found")]
#[non_exhaustive]
pub struct NotFound {
    /// In the singular, with its group, as in `resourceclaim.resource.k8s.io`.
    pub resource: String,
    /// The name that was asked for.
    pub name: String,
}

/// The informer has no index of this name.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("there is no index {0:?}")]
pub struct NoSuchIndex(String);

impl<K: Kind> Lister<K> {
    pub(super) fn new(informer: Informer<K>) -> Self {
        Self {
            informer,
            namespace: None,
        }
    }

    /// A lister of one namespace.
    #[must_use]
    pub fn namespace(&self, namespace: &str) -> Self {
        Self {
            informer: self.informer.clone(),
            namespace: Some(namespace.to_owned()),
        }
    }

    /// An object of a namespaced type is found only through [`namespace`](Self::namespace).
    pub fn get(&self, name: &str) -> Result<Arc<K>, NotFound> {
        let shared = &self.informer.shared;
        let indexer = shared.indexer.read();
        let entry = indexer.objects.get(&*key(self.namespace.as_deref(), name));
        entry.map(|it| it.typed.clone()).ok_or_else(|| {
            let parts = [
                &*shared.kind.to_lowercase(),
                &shared.progress.resource.group,
            ]
            .join(".");
            NotFound {
                resource: parts.trim_end_matches('.').to_owned(),
                name: name.to_owned(),
            }
        })
    }

    /// `Selector::default()` matches all.
    pub fn list(&self, selector: &Selector) -> Vec<Arc<K>> {
        let (indexer, prefix) = (self.informer.shared.indexer.read(), self.prefix());
        let from = indexer
            .objects
            .range::<str, _>((Bound::Included(&*prefix), Bound::Unbounded));
        let within =
            from.map_while(|(key, entry)| key.starts_with(&prefix).then_some(&entry.typed));
        within
            .filter(|it| selector.matches(it.labels()))
            .cloned()
            .collect()
    }

    /// The objects that an [index](Informer::add_index) has filed under `value`.
    pub fn by_index(&self, index: &str, value: &str) -> Result<Vec<Arc<K>>, NoSuchIndex> {
        let (indexer, prefix) = (self.informer.shared.indexer.read(), self.prefix());
        let index = indexer
            .indexes
            .get(index)
            .ok_or_else(|| NoSuchIndex(index.to_owned()))?;
        let keys = index
            .keys_with(value)
            .filter(|key| key.starts_with(&prefix));
        Ok(keys
            .filter_map(|key| Some(indexer.objects.get(key)?.typed.clone()))
            .collect())
    }

    fn prefix(&self) -> String {
        key(self.namespace.as_deref(), "")
    }
}

impl<K> Clone for Lister<K> {
    fn clone(&self) -> Self {
        Self {
            informer: self.informer.clone(),
            namespace: self.namespace.clone(),
        }
    }
}
