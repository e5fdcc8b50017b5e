use crate::{Index, ListSelectors, Object};
use http::HeaderValue;
use informerd_wire::{
    Encoding, GroupVersionResource, TypeOrigin,
    selectable::Field,
    table::{Layout, Timestamp},
};
use std::sync::{
    OnceLock,
    atomic::{AtomicU8, Ordering::Relaxed},
};

/// The facts about a type, learned from upstream anew with each list, since a CRD can change.
#[derive(Debug)]
pub struct TypeInfo {
    pub resource: GroupVersionResource,
    pub api_version: String,
    pub kind: String,
    pub list_kind: String,
    /// An empty list has no `items` at all, as with a few kinds in Kubernetes 1.30.
    pub omits_empty_items: bool,
    pub namespaced: bool,
    pub encoding: Encoding,
    pub origin: TypeOrigin,
    /// The `Warning` headers of a deprecated type.
    pub warnings: Vec<HeaderValue>,
    /// `None` if its Tables can't be reproduced.
    pub table: Option<Layout>,
    pub fields: Vec<Field>,
    /// The selectors of the cache's own list and watch.
    pub selectors: ListSelectors,
    pub drop_managed_fields: bool,
    pub indexes: Vec<Index>,
    pub bookmark: OnceLock<Object>,
    pub end_bookmark: OnceLock<Object>,
    pub watch_cache: WatchCache,
    /// The moment of the past that the objects are from, if they aren't the present's.
    pub frozen_at: Option<Timestamp>,
}

/// Whether the apiserver has been seen to serve a type from a watch cache of its own.
#[derive(Debug, Default)]
pub struct WatchCache(AtomicU8);

impl WatchCache {
    const PRESENT: u8 = 1;
    const ABSENT: u8 = 2;

    pub fn set(&self, is_present: bool) {
        let state = match is_present {
            true => Self::PRESENT,
            false => Self::ABSENT,
        };
        self.0.store(state, Relaxed);
    }
}

impl TypeInfo {
    /// Whether its Tables and their cells can be served now.
    pub fn has_sure_table(&self) -> bool {
        self.table.as_ref().is_some_and(Layout::is_sure)
    }

    /// The object of a periodic bookmark, once upstream has sent one to copy.
    pub fn bookmark(&self) -> Option<&Object> {
        self.bookmark.get()
    }

    /// The object of the bookmark that ends a streaming list, if upstream has those.
    pub fn end_bookmark(&self) -> Option<&Object> {
        self.end_bookmark.get()
    }

    /// Whether upstream is known to send this type's watches a bookmark every minute.
    pub fn has_periodic_bookmarks(&self) -> bool {
        self.bookmark().is_some() && !self.lacks_watch_cache()
    }

    /// Whether the apiserver has a watch cache for this type, if that is known.
    pub fn has_watch_cache(&self) -> Option<bool> {
        match self.watch_cache.0.load(Relaxed) {
            _ if self.resource.is_event() => Some(false),
            WatchCache::PRESENT => Some(true),
            WatchCache::ABSENT => Some(false),
            _ => None,
        }
    }

    /// Whether the type is known to be read straight from etcd, which pages at any version and sends
    /// no periodic bookmarks.
    pub fn lacks_watch_cache(&self) -> bool {
        self.has_watch_cache() == Some(false)
    }

    /// Whether an object that the cache lacks may exist all the same.
    pub fn is_narrowed(&self) -> bool {
        !self.selectors.is_none()
    }

    pub(crate) fn accepts_namespace_selector(&self) -> bool {
        // Cluster-scoped kinds with fields of their own forget this one.
        self.namespaced || (self.origin == TypeOrigin::BuiltIn && self.fields.is_empty())
    }

    /// The positions of the fields that are worth an index.
    pub(crate) fn indexed_fields(&self) -> impl Iterator<Item = usize> {
        let indexed = ["spec.nodeName", "involvedObject.name", "regarding.name"];
        let fields = self.fields.iter().enumerate();
        fields.filter_map(move |(index, field)| indexed.contains(&&*field.name).then_some(index))
    }
}
