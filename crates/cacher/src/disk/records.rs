//! The records of the present format. postcard writes no names, so any change to a field's type or
//! position here makes a new format. Only [`Type`] can gain fields.

use super::file::FileError;
use crate::{CacheId, ResourceOptions, description::Description};
use informerd_task::Instant;
use informerd_upstream::discovery::ApiResource;
use informerd_wire::{Encoding, GroupVersionResource};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use std::{
    collections::BTreeMap,
    time::{Duration, SystemTime},
};

/// A clock may have been set back by this much since a file was written.
const MAX_CLOCK_STEP: Duration = Duration::from_secs(60);

/// The first block of a cache's file. The second is its [`Type`], and each further one holds
/// [`Object`]s, one after another.
#[derive(Serialize, Deserialize)]
pub(super) struct Header {
    pub(super) id: Id,
    pub(super) settings: Settings,
    pub(super) progress: Progress,
    pub(super) unchanged_since: u64,
    pub(super) objects: usize,
    pub(super) blocks: usize,
    /// The objects of the two kinds of bookmark, each an [`Object`].
    pub(super) bookmarks: [Option<Vec<u8>>; 2],
}

/// A [`Description`], in JSON, as `--record` has it too. A field that a file lacks has its default.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Type {
    pub(super) release: String,
    pub(super) kind: String,
    pub(super) list_kind: String,
    pub(super) omits_empty_items: bool,
    pub(super) namespaced: bool,
    pub(super) is_custom: bool,
    pub(super) warnings: Vec<Vec<u8>>,
    pub(super) crd: Option<(String, i64)>,
    pub(super) crd_version: Option<String>,
    pub(super) table: Option<(String, String)>,
    pub(super) fields: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Object<'a> {
    /// As a GET has it.
    #[serde(with = "serde_bytes")]
    pub(super) bytes: &'a [u8],
    #[serde(borrow)]
    pub(super) row: Option<Row<'a>>,
}

/// An object's row in a Table.
#[derive(Serialize, Deserialize)]
pub(super) struct Row<'a> {
    /// Upstream's JSON up to the object, without the ages.
    pub(super) text: &'a str,
    /// How many ages were left out.
    pub(super) ages: usize,
}

/// Until when the objects of one file are known to have been current.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Progress {
    /// A random number, which is new each time that the file is written.
    pub(super) file: u64,
    pub(super) version: u64,
    pub(super) current_at: Time,
}

/// The one block of the file `state`. It is small, so a quiet cache's file need not be rewritten
/// for its version and time.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct State {
    /// By the file's name.
    pub(super) progress: BTreeMap<String, Progress>,
    pub(super) on_demand: Vec<Id>,
    pub(super) discovery_current_at: Option<Time>,
}

/// The one block of the file `discovery`.
#[derive(Serialize, Deserialize)]
pub(super) struct Discovery {
    pub(super) resources: Vec<Resource>,
    pub(super) documents: Vec<ApiDocument>,
}

/// A discovery document, or `/version`, as upstream sent it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ApiDocument {
    pub path: String,
    pub content_type: String,
    #[serde(with = "serde_bytes")]
    pub body: Vec<u8>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Resource {
    group_version_plural: [String; 3],
    kind: String,
    aliases: Vec<String>,
    namespaced: bool,
    watchable: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Id {
    group_version_plural: [String; 3],
    namespace: Option<String>,
    is_protobuf: bool,
    is_private: bool,
}

#[derive(PartialEq, Serialize, Deserialize)]
pub(super) struct Settings {
    label_selector: String,
    field_selector: String,
    drop_managed_fields: bool,
    /// Each with its path.
    indexes: BTreeMap<String, String>,
}

/// Milliseconds since the Unix epoch.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Time(u64);

impl Time {
    pub(super) fn of(instant: Instant) -> Self {
        let since_epoch = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        Self(since_epoch.saturating_sub(instant.elapsed()).as_millis() as u64)
    }

    pub(super) fn instant(self) -> Result<Instant, FileError> {
        let (then, now) = (
            Duration::from_millis(self.0),
            SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default(),
        );
        let instant = Instant::now().checked_sub(now.saturating_sub(then));
        instant
            .filter(|_| then <= now + MAX_CLOCK_STEP)
            .ok_or(FileError::FromTheFuture)
    }
}

fn parts(resource: &GroupVersionResource) -> [String; 3] {
    [&resource.group, &resource.version, &resource.plural].map(Clone::clone)
}

fn resource([group, version, plural]: [String; 3]) -> GroupVersionResource {
    GroupVersionResource {
        group,
        version,
        plural,
    }
}

impl From<&CacheId> for Id {
    fn from(id: &CacheId) -> Self {
        Self {
            group_version_plural: parts(&id.resource),
            namespace: id.namespace.clone(),
            is_protobuf: id.encoding == Encoding::Protobuf,
            is_private: id.private_to.is_some(),
        }
    }
}

/// For the id of an on-demand cache, which is never private.
impl From<Id> for CacheId {
    fn from(id: Id) -> Self {
        Self {
            resource: resource(id.group_version_plural),
            namespace: id.namespace,
            encoding: if id.is_protobuf {
                Encoding::Protobuf
            } else {
                Encoding::Json
            },
            private_to: None,
        }
    }
}

impl From<Description> for Type {
    fn from(from: Description) -> Self {
        Self {
            release: from.release,
            kind: from.kind,
            list_kind: from.list_kind,
            omits_empty_items: from.omits_empty_items,
            namespaced: from.namespaced,
            is_custom: from.is_custom,
            warnings: from.warnings,
            crd: from.crd,
            crd_version: from.crd_version,
            table: from.table,
            fields: from.fields,
        }
    }
}

impl Serialize for Description {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Type::from(self.clone()).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Description {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Type::deserialize(deserializer).map(Self::from)
    }
}

impl From<Type> for Description {
    fn from(from: Type) -> Self {
        Self {
            release: from.release,
            kind: from.kind,
            list_kind: from.list_kind,
            omits_empty_items: from.omits_empty_items,
            namespaced: from.namespaced,
            is_custom: from.is_custom,
            warnings: from.warnings,
            crd: from.crd,
            crd_version: from.crd_version,
            table: from.table,
            fields: from.fields,
        }
    }
}

impl From<&ResourceOptions> for Settings {
    fn from(options: &ResourceOptions) -> Self {
        let indexes = options.indexes.iter();
        Self {
            label_selector: options.selectors.labels().into(),
            field_selector: options.selectors.fields().into(),
            drop_managed_fields: options.drop_managed_fields,
            indexes: indexes
                .map(|index| (index.name.clone(), index.source.clone()))
                .collect(),
        }
    }
}

impl From<&ApiResource> for Resource {
    fn from(api: &ApiResource) -> Self {
        Self {
            group_version_plural: parts(&api.resource),
            kind: api.kind.clone(),
            aliases: api.aliases.clone(),
            namespaced: api.namespaced,
            watchable: api.watchable,
        }
    }
}

impl From<Resource> for ApiResource {
    fn from(saved: Resource) -> Self {
        Self {
            resource: resource(saved.group_version_plural),
            kind: saved.kind,
            aliases: saved.aliases,
            namespaced: saved.namespaced,
            watchable: saved.watchable,
        }
    }
}
