//! The past of one cluster, as the server asks for it. Where it is kept is another crate's matter.

mod author;
mod class;

pub use self::{author::Author, class::ChangeClass};

use crate::{Cacher, SavedDiscovery};
use foldhash::HashSet;
use futures_util::future::BoxFuture;
use informerd_store::Arrival;
use informerd_wire::{GroupVersionResource, ResourceVersion, json::Node};
use std::{sync::Arc, time::SystemTime};

pub type PastFuture<'a, T> = BoxFuture<'a, Result<T, PastError>>;

/// A lasting record of a registry's [`Journal`](crate::Journal).
pub trait Record: Send + Sync {
    /// Waits briefly until all that the caches have seen before `time` is recorded. Returns the times
    /// at which each scope is known.
    fn spans(&self, time: SystemTime) -> BoxFuture<'_, Vec<Span>>;

    /// No change will be added at or before this time.
    fn written_until(&self) -> SystemTime;

    fn discovery(&self, time: SystemTime) -> PastFuture<'_, Arc<SavedDiscovery>>;

    /// A [frozen](Cacher::frozen) cacher of `scope` at `time`.
    fn read(&self, scope: Scope, time: SystemTime) -> PastFuture<'_, Arc<Cacher>>;

    /// The first of the changes that `filter` selects, as many as fit a page.
    fn changes(&self, filter: ChangeFilter) -> PastFuture<'_, ChangePage>;

    /// Each owner that an object of the filter's scopes has had within the filter's times, and maybe others.
    fn owners(&self, filter: ChangeFilter) -> PastFuture<'_, Vec<Ownership>>;

    fn note_author(&self, author: Author);

    /// This never waits for the disk.
    fn status(&self) -> RecordStatus;
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum PastError {
    #[error("it was not recorded")]
    NotRecorded,
    #[error("that part of the record is damaged")]
    Damaged,
    #[error("its objects don't fit in --memory-limit")]
    TooLarge,
    #[error("the record can't be read just now: {0}")]
    Unavailable(String),
}

/// The objects of one type in one namespace, or else in all.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Scope {
    pub resource: GroupVersionResource,
    pub namespace: Option<String>,
}

/// A time through which a cache was current and recorded. Both ends belong to it.
#[derive(Clone, Debug, PartialEq)]
pub struct Span {
    pub scope: Scope,
    pub label_selector: String,
    pub field_selector: String,
    pub since: SystemTime,
    pub until: SystemTime,
}

#[derive(Clone, Debug)]
pub struct ChangeFilter {
    /// No object may be in two of them.
    pub scopes: Vec<(Scope, Names)>,
    pub after: SystemTime,
    pub until: SystemTime,
    pub oldest_first: bool,
    /// The changes of a later class are only counted.
    pub shown: ChangeClass,
}

/// Some objects of a scope.
#[derive(Clone, Debug)]
pub enum Names {
    All,
    /// Those of this name, in any namespace.
    One(String),
    /// Each as [`key`](informerd_store::key) writes it.
    Keys(HashSet<String>),
}

#[derive(Debug, Default)]
pub struct ChangePage {
    pub changes: Vec<RecordedChange>,
    /// For each of the filter's scopes, how many changes on this page are only counted.
    pub folded: Vec<usize>,
    /// The times in which changes may be missing, since the record is damaged or the clock was set back.
    pub damaged: Vec<(SystemTime, SystemTime)>,
    /// The time of the last change that was looked at, if more may follow.
    pub next: Option<SystemTime>,
}

#[derive(Debug)]
pub struct RecordedChange {
    /// The position of its scope in the filter.
    pub scope: usize,
    pub arrival: Arrival,
    pub version: ResourceVersion,
    /// The object as a GET has it.
    pub before: Option<String>,
    pub after: Option<String>,
    /// The user and the field manager of the [`Author`].
    pub author: Option<(String, String)>,
}

/// An entry of an object's `ownerReferences`.
#[derive(Debug)]
pub struct Ownership {
    /// The position of the object's scope in the filter.
    pub scope: usize,
    pub namespace: String,
    pub name: String,
    pub owner: OwnerName,
}

/// Unlike a uid, this stays the same when the owner is deleted and made again.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct OwnerName {
    pub group: String,
    pub kind: String,
    pub name: String,
}

#[derive(Clone, Debug, Default)]
pub struct RecordStatus {
    /// The earliest time that can be read.
    pub since: Option<SystemTime>,
    /// The size of all contexts' files.
    pub bytes: u64,
    /// Why nothing is being recorded.
    pub problem: Option<String>,
}

impl Scope {
    pub fn includes(&self, other: &Self) -> bool {
        self.resource == other.resource
            && (self.namespace.is_none() || self.namespace == other.namespace)
    }
}

impl Span {
    pub fn has(&self, time: SystemTime) -> bool {
        (self.since..=self.until).contains(&time)
    }
}

impl Names {
    pub fn has(&self, key: &str) -> bool {
        match self {
            Self::All => true,
            Self::One(name) => key.rsplit('/').next() == Some(name),
            Self::Keys(keys) => keys.contains(key),
        }
    }
}

impl OwnerName {
    /// The owners that an object's `metadata` names.
    pub fn all_in(metadata: &Node<'_>) -> Vec<Self> {
        let read = |reference: &Node<'_>| {
            let api_version = reference.text("apiVersion")?;
            Some(Self {
                group: api_version.rsplit_once('/').map_or("", |it| it.0).into(),
                kind: reference.text("kind")?.into(),
                name: reference.text("name")?.into(),
            })
        };
        metadata.each("ownerReferences").filter_map(read).collect()
    }
}
