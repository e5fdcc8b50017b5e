//! The records that the clients of a fault run keep.

use crate::faults::{Format, Item, Message};
use std::time::Instant;
use tokio::sync::mpsc;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Kind {
    ConfigMaps,
    Pods,
    Widgets,
}

impl Kind {
    pub(super) const ALL: [Self; 3] = [Self::ConfigMaps, Self::Pods, Self::Widgets];
}

#[derive(Debug)]
pub(super) enum Record {
    /// The direct watch saw a change.
    Truth(Kind, Change),
    /// A direct write to another type, which nothing that ended before `sent` can know of.
    Tick {
        sent: Instant,
        version: u64,
    },
    /// Upstream can be reached again, so the cache may answer while it catches up.
    Mended(Instant),
    Observed(Kind, Observation),
}

#[derive(Debug)]
pub(super) enum Observation {
    Write(Write),
    Read(Read),
    Watch(Watch),
}

#[derive(Clone, Debug)]
pub(super) struct Change {
    pub(super) key: String,
    pub(super) version: u64,
    /// `None` if it was deleted.
    pub(super) after: Option<Object>,
    pub(super) seen: Instant,
}

#[derive(Clone, Debug)]
pub(super) struct Object {
    pub(super) item: Item,
    /// The label that selectors ask for.
    pub(super) tier: String,
    /// An annotation that is unique to the write that set it.
    pub(super) stamp: String,
}

/// A write through informerd.
#[derive(Debug)]
pub(super) struct Write {
    pub(super) key: String,
    pub(super) effect: Effect,
    pub(super) returned: Instant,
}

#[derive(Debug)]
pub(super) enum Effect {
    Version(u64),
    /// The object with this uid is gone.
    Removal(String),
    /// The write failed, but may have set this stamp.
    Perhaps(String),
}

/// The objects that a request asks for.
#[derive(Clone, Debug, Default)]
pub(super) struct Scope {
    pub(super) namespace: Option<&'static str>,
    pub(super) name: Option<&'static str>,
    pub(super) tier: Option<&'static str>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Demand {
    Unset,
    Zero,
    Strict,
    NotOlderThan(u64),
    Exact(u64),
}

/// A get, a list with all its pages, or the initial state of a watch.
#[derive(Debug)]
pub(super) struct Read {
    pub(super) request: String,
    pub(super) format: Format,
    pub(super) scope: Scope,
    pub(super) demand: Demand,
    pub(super) hit: bool,
    /// The answer had a `Warning`.
    pub(super) warned: bool,
    pub(super) started: Instant,
    pub(super) ended: Instant,
    /// `None` for a get.
    pub(super) version: Option<u64>,
    pub(super) items: Vec<Item>,
}

/// The messages that one watch sent after its initial state.
#[derive(Debug)]
pub(super) struct Watch {
    pub(super) request: String,
    pub(super) format: Format,
    pub(super) scope: Scope,
    pub(super) hit: bool,
    pub(super) after: u64,
    pub(super) messages: Vec<Message>,
    pub(super) started: Instant,
    pub(super) ended: Instant,
}

impl Observation {
    pub(super) fn ended(&self) -> Instant {
        match self {
            Self::Write(write) => write.returned,
            Self::Read(read) => read.ended,
            Self::Watch(watch) => watch.ended,
        }
    }
}

impl Scope {
    pub(super) fn holds(&self, object: &Object) -> bool {
        let (namespace, name) = object.item.key.split_once('/').unwrap_or_default();
        self.namespace.is_none_or(|wanted| wanted == namespace)
            && self.name.is_none_or(|wanted| wanted == name)
            && self.tier.is_none_or(|wanted| wanted == object.tier)
    }
}

/// The way to the checker.
#[derive(Clone)]
pub(super) struct Journal(pub(super) mpsc::UnboundedSender<Record>);

impl Journal {
    pub(super) fn add(&self, record: Record) {
        // Sending fails only once the run is over.
        let _ = self.0.send(record);
    }
}
