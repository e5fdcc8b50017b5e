//! The JSON that a segment holds beside the objects. A field that a document lacks has its default.

use crate::{Error, payload};
use informerd_cacher::{ApiDocument, CacheId, Description, ResourceOptions, SavedDiscovery};
use informerd_store::{Index, ListSelectors, MemoryPool, TypeInfo};
use informerd_upstream::discovery::ApiResource;
use informerd_wire::GroupVersionResource;
use serde::{Deserialize, Serialize};

/// All that it takes to answer for a type as its cache did.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Type {
    description: Description,
    has_table: bool,
    drop_managed_fields: bool,
    lacks_watch_cache: bool,
    /// Each with its path.
    indexes: Vec<(String, String)>,
    /// The payload of the bookmark that ends a streaming list.
    end_bookmark: Option<String>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Discovery {
    resources: Vec<Resource>,
    /// Each as its path, content type and body.
    documents: Vec<[String; 3]>,
}

#[derive(Serialize, Deserialize)]
struct Resource {
    name: Name,
    kind: String,
    aliases: Vec<String>,
    namespaced: bool,
    watchable: bool,
}

/// A cache that started on demand.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct OnDemand(Name, Option<String>);

/// A group, version and plural.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Name(String, String, String);

impl Type {
    pub(crate) fn new(description: &Description, type_info: &TypeInfo) -> Self {
        let own = type_info.indexes.iter().filter(|it| **it != Index::owner());
        let bookmark = type_info
            .end_bookmark()
            .map(|it| payload::of(it, type_info));
        Self {
            description: description.clone(),
            has_table: type_info.has_sure_table(),
            drop_managed_fields: type_info.drop_managed_fields,
            lacks_watch_cache: type_info.lacks_watch_cache(),
            indexes: own.map(|it| (it.name.clone(), it.source.clone())).collect(),
            end_bookmark: bookmark.and_then(|it| String::from_utf8(it).ok()),
        }
    }

    pub(crate) fn type_info(
        &self,
        id: &CacheId,
        selectors: ListSelectors,
    ) -> Result<TypeInfo, Error> {
        let indexes = self.indexes.iter();
        let options = ResourceOptions {
            selectors,
            drop_managed_fields: self.drop_managed_fields,
            indexes: indexes
                .flat_map(|(name, path)| Index::new(name, path))
                .collect(),
            ..ResourceOptions::default()
        };
        let mut type_info = self.description.type_info(id, &options);
        type_info.table.take_if(|_| !self.has_table);
        type_info.watch_cache.set(!self.lacks_watch_cache);
        if let Some(bookmark) = &self.end_bookmark {
            let bookmark =
                payload::object(bookmark.as_bytes(), &type_info, &MemoryPool::default())?;
            type_info.end_bookmark = bookmark.into();
        }
        Ok(type_info)
    }
}

impl From<&SavedDiscovery> for Discovery {
    fn from(from: &SavedDiscovery) -> Self {
        let resource = |api: &ApiResource| Resource {
            name: (&api.resource).into(),
            kind: api.kind.clone(),
            aliases: api.aliases.clone(),
            namespaced: api.namespaced,
            watchable: api.watchable,
        };
        let document = |it: &ApiDocument| {
            let body = String::from_utf8_lossy(&it.body).into();
            [it.path.clone(), it.content_type.clone(), body]
        };
        Self {
            resources: from.resources.iter().map(resource).collect(),
            documents: from.documents.iter().map(document).collect(),
        }
    }
}

impl From<Discovery> for SavedDiscovery {
    fn from(from: Discovery) -> Self {
        let resource = |it: Resource| ApiResource {
            resource: it.name.into(),
            kind: it.kind,
            aliases: it.aliases,
            namespaced: it.namespaced,
            watchable: it.watchable,
        };
        let document = |[path, content_type, body]: [String; 3]| ApiDocument {
            path,
            content_type,
            body: body.into(),
        };
        Self {
            resources: from.resources.into_iter().map(resource).collect(),
            documents: from.documents.into_iter().map(document).collect(),
        }
    }
}

impl From<&CacheId> for OnDemand {
    fn from(id: &CacheId) -> Self {
        Self((&id.resource).into(), id.namespace.clone())
    }
}

impl From<OnDemand> for CacheId {
    fn from(OnDemand(name, namespace): OnDemand) -> Self {
        Self::in_json(name.into(), namespace)
    }
}

impl From<&GroupVersionResource> for Name {
    fn from(it: &GroupVersionResource) -> Self {
        Self(it.group.clone(), it.version.clone(), it.plural.clone())
    }
}

impl From<Name> for GroupVersionResource {
    fn from(Name(group, version, plural): Name) -> Self {
        Self::new(&group, &version, &plural)
    }
}
