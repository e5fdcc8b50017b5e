//! For queries across types: which types there are, and which caches hold the objects of one.

use super::{Registry, ResourceArg};
use crate::{CacheId, Cacher, ListPermission, Miss, ReadOptions, ReadResult};
use futures_util::future::join_all;
use informerd_upstream::discovery::ApiResource;
use informerd_wire::{Encoding, GroupVersionResource};
use itertools::Itertools;
use std::sync::Arc;

/// A type that a query reads.
#[derive(Clone, Debug)]
pub struct QueriedType {
    pub api: ApiResource,
    /// No other API version will do.
    pub pinned: bool,
    /// The query asks for this type in particular, so a cache of it may be started.
    pub named: bool,
}

/// The attempt to read a type in one namespace, or else in all.
pub struct TypeRead {
    pub namespace: Option<String>,
    pub result: Result<(Arc<Cacher>, ReadResult), Miss>,
}

/// A read waits two seconds for a first list, which is too little over a slow link.
const READS_WHILE_SYNCING: usize = 3;

impl QueriedType {
    /// Those of the `served` types that `arg` stands for. Fails with a message that says what to do.
    pub fn named(arg: &ResourceArg, served: &[ApiResource]) -> Result<Vec<Self>, String> {
        let types = arg.resolve(served)?.into_iter().map(|matched| Self {
            api: matched.api,
            pinned: matched.pinned,
            named: true,
        });
        Ok(types.collect())
    }

    pub fn unnamed(api: &ApiResource) -> Self {
        Self {
            api: api.clone(),
            pinned: false,
            named: false,
        }
    }

    /// Whether a cache of `resource` can stand for this type.
    pub fn takes(&self, resource: &GroupVersionResource) -> bool {
        let wanted = &self.api.resource;
        match self.pinned {
            true => resource == wanted,
            false => resource.is(&wanted.group, &wanted.plural),
        }
    }
}

impl Registry {
    /// Waits briefly for discovery, and returns whether it has been read.
    pub async fn knows_types(&self) -> bool {
        self.catalog.discovered().await;
        self.catalog.discovery().is_loaded()
    }

    /// Empty until discovery has been read.
    pub fn served_types(&self) -> Vec<ApiResource> {
        self.catalog.discovery().catalog.clone()
    }

    /// The types that `arg` stands for. Fails with a message that says what to do.
    pub fn types_named(&self, arg: &ResourceArg) -> Result<Vec<QueriedType>, String> {
        QueriedType::named(arg, &self.catalog.discovery().catalog)
    }

    /// Each type that clients have a cache of, in each cached version, in kubectl's order.
    pub fn cached_types(&self) -> Vec<QueriedType> {
        let ids = self.served_ids();
        let discovery = self.catalog.discovery();
        let is_cached = |api: &&ApiResource| ids.iter().any(|id| id.resource == api.resource);
        let types = discovery.catalog.iter().filter(is_cached);
        types.map(QueriedType::unnamed).collect()
    }

    /// Reads a type in JSON, in the namespace of `options` or else in all. No object is in two of
    /// the reads. Failing a cache of all namespaces, they are those of single ones.
    pub async fn read_type(
        &self,
        queried: &QueriedType,
        options: &ReadOptions<'_>,
    ) -> Vec<TypeRead> {
        let ids = self.ids_of(queried);
        let namespace = options.key_filter.namespace.as_deref();
        let whole = self.read_in(queried, &ids, namespace, options).await;
        if whole.result.is_ok() || namespace.is_some() {
            return vec![whole];
        }
        let namespaces = ids.iter().filter_map(|id| id.namespace.as_deref());
        let read = |namespace| self.read_in(queried, &ids, Some(namespace), options);
        let reads = join_all(namespaces.sorted().dedup().map(read)).await;
        if reads.is_empty() { vec![whole] } else { reads }
    }

    /// Takes the first of `ids` that covers the namespace and can answer.
    async fn read_in(
        &self,
        queried: &QueriedType,
        ids: &[CacheId],
        namespace: Option<&str>,
        options: &ReadOptions<'_>,
    ) -> TypeRead {
        let mut options = options.clone();
        options.key_filter.namespace = namespace.map(str::to_owned);
        let covers = |id: &&CacheId| id.namespace.is_none() || id.namespace.as_deref() == namespace;
        let covering = ids.iter().filter(covers).map(|id| &id.resource);
        let mut versions = covering.unique().collect_vec();
        let mut reads = 1;
        if queried.named {
            reads = READS_WHILE_SYNCING;
            if versions.is_empty() {
                versions.push(&queried.api.resource);
            }
        } else {
            options.permission = ListPermission::Nothing;
        }
        let mut result = Err(match ids {
            [] => Miss::NotCached,
            _ => Miss::OutsideScope,
        });
        for resource in versions {
            for _ in 0..reads {
                result = self
                    .read(resource, namespace, Encoding::Json, &options)
                    .await;
                if !matches!(result, Err(Miss::Syncing)) {
                    break;
                }
            }
            if result.is_ok() {
                break;
            }
        }
        TypeRead {
            namespace: options.key_filter.namespace,
            result,
        }
    }

    /// The caches that could stand for a type, beginning with those of the version asked for.
    fn ids_of(&self, queried: &QueriedType) -> Vec<CacheId> {
        let mut ids = self.served_ids();
        ids.retain(|id| id.encoding == Encoding::Json && queried.takes(&id.resource));
        ids.sort_by_key(|id| id.resource != queried.api.resource);
        ids
    }

    fn served_ids(&self) -> Vec<CacheId> {
        let ids = self
            .caches
            .all()
            .into_iter()
            .map(|cacher| cacher.id.clone());
        ids.filter(|id| id.private_to.is_none()).collect()
    }
}
