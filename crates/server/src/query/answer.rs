//! The JSON that the queries answer with.

mod lines;
mod merge;

pub use self::{
    lines::Detail,
    merge::{InCluster, Merged, Sum, Unanswered},
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use std::ops::Not;

pub const SEARCH_PATH: &str = "/informerd/search";
pub const TREE_PATH: &str = "/informerd/tree";
pub const CHANGES_PATH: &str = "/informerd/changes";
pub const DIFF_PATH: &str = "/informerd/diff";

#[derive(Debug, Serialize, Deserialize)]
pub struct Answer<T> {
    pub items: Vec<T>,
    /// Nothing was skipped or cut, and each cache is whole, current and reaches back far enough.
    pub complete: bool,
    /// There are more items than `limit`, or than one answer may hold.
    pub truncated: bool,
    pub covered: Vec<Covered>,
    pub skipped: Vec<Skipped>,
}

/// A cache that a query has read.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Covered {
    /// As kubectl takes it: `pods`, `deployments.apps`.
    #[serde(rename = "type")]
    pub resource: String,
    /// Present if the query is about all namespaces, and the cache holds only this one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// The question could do without this type, which was read because it happens to be cached.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub optional: bool,
    /// The cache holds only the objects that match.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label_selector: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub field_selector: Option<String>,
    /// Under `--serve-stale`, for how long the cache has been out of touch with upstream.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stale_seconds: Option<u64>,
    /// In an answer of changes, the time after which the cache knows them all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub since: Option<Timestamp>,
    /// In an answer of changes, the times after `since` that were not seen, the earliest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub gaps: Vec<Gap>,
    /// In an answer of changes with `fold`, how many were counted and not listed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub folded: Option<usize>,
}

/// What changed in this time shows only as a net difference, if at all.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Gap {
    pub since: Timestamp,
    pub until: Timestamp,
}

/// A line of a watch of changes that is no [`ChangeItem`].
#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "UPPERCASE")]
pub enum Notice {
    Gap {
        /// As kubectl takes it.
        resource: String,
        since: Timestamp,
        until: Timestamp,
    },
    /// The watch ends with this. It has sent every change up to `until`.
    Error { message: String, until: Timestamp },
}

/// A type that a query has not read.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Skipped {
    /// As kubectl takes it, or [`Skipped::OTHER_TYPES`].
    #[serde(rename = "type")]
    pub resource: String,
    /// Present if the query is about all namespaces, and this one was skipped.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// The query names this type, or it is a tree whose top object is likely to own it.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub named: bool,
    pub reason: SkipReason,
    pub message: String,
}

impl Skipped {
    /// Stands for every type that the answer doesn't name.
    pub const OTHER_TYPES: &str = "*";
}

/// Most have the name that `Cache-Status` has for the same cause.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum SkipReason {
    NotCached,
    OutsideScope,
    Memory,
    Forbidden,
    Syncing,
    Stale,
    PendingWrite,
    Unproven,
    NotRecorded,
}

impl SkipReason {
    /// Whether it will pass by itself.
    pub fn is_transient(self) -> bool {
        matches!(
            self,
            Self::Syncing | Self::Stale | Self::PendingWrite | Self::Unproven
        )
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ObjectRef {
    pub api_version: String,
    pub kind: String,
    /// Empty for a cluster-scoped object.
    pub namespace: String,
    pub name: String,
}

impl ObjectRef {
    /// Its API group and its kind, which name its type in any version.
    pub fn group_and_kind(&self) -> (&str, &str) {
        (
            self.api_version
                .rsplit_once('/')
                .map_or("", |(group, _)| group),
            &self.kind,
        )
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct SearchItem {
    #[serde(flatten)]
    pub object: ObjectRef,
    pub matches: Vec<Match>,
}

#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Match {
    pub field: MatchedField,
    /// The name, the label as `key=value`, or the image.
    pub value: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum MatchedField {
    Name,
    Label,
    Image,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct TreeItem {
    #[serde(flatten)]
    pub object: ObjectRef,
    /// Its own health in a few words, such as `2/3 ready`.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub status: String,
    /// The object is in the tree already, and its children are listed there.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub repeated: bool,
    /// The object has more children than are listed.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub truncated: bool,
    pub children: Vec<Self>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ChangeItem {
    #[serde(flatten)]
    pub object: ObjectRef,
    #[serde(default)]
    pub uid: String,
    #[serde(default)]
    pub resource_version: String,
    /// When the change reached informerd.
    pub time: Timestamp,
    /// The cache was catching up, so the change was made some time before `time`.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub delayed: bool,
    #[serde(rename = "type")]
    pub change: ChangeType,
    /// Absent unless `managedFields` show who made the change.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub manager: Option<String>,
    /// Present if the write went through informerd, and its user is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    /// The last state of an object that was deleted, unless it holds a Secret.
    #[serde(rename = "object", skip_serializing_if = "Option::is_none")]
    pub last_state: Option<Box<RawValue>>,
    /// Empty unless the object was modified.
    pub diff: Vec<FieldChange>,
    /// More fields have changed than `diff` has.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub truncated: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum ChangeType {
    Added,
    Modified,
    Deleted,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct FieldChange {
    /// As `where` and `--index` take it.
    pub path: String,
    /// Absent if the field was added.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub old: Option<Box<RawValue>>,
    /// Absent if the field was removed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub new: Option<Box<RawValue>>,
}

impl FieldChange {
    /// The JSON that stands for a Secret's value.
    pub const HIDDEN: &str = r#""<hidden>""#;
}
