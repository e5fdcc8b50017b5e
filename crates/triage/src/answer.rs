//! The JSON that the routes answer with, as the items of an [`Answer`](informerd_server::answer::Answer).

use informerd_server::answer::{ChangeItem, Covered, ObjectRef};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use std::ops::Not;

pub const PROBLEMS_PATH: &str = "/informerd/problems";
pub const INSPECT_PATH: &str = "/informerd/inspect";

/// From the worst to the best. Most are the states of kstatus.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub enum State {
    /// It won't get well by waiting.
    Failed,
    /// Another object refers to it, and it doesn't exist.
    Missing,
    /// It works only in part, or has been in progress for too long.
    Degraded,
    Terminating,
    InProgress,
    /// Its type could not be read.
    Unknown,
    #[default]
    Current,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Health {
    pub state: State,
    /// One word, such as `CrashLoopBackOff`. It is empty if all is well.
    pub reason: String,
    pub message: String,
    pub since: Option<Timestamp>,
}

/// An object and its health.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Finding {
    #[serde(flatten)]
    pub object: ObjectRef,
    #[serde(flatten)]
    pub health: Health,
    /// A few words that hold whatever its state, such as `2/3 ready`.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub summary: String,
    /// The node of a pod.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<String>,
}

/// An object, with the worst health among it and all that it owns.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Problem {
    #[serde(flatten)]
    pub finding: Finding,
    /// The first of the unhealthy objects that it owns, and of the claims that they wait for.
    pub affected: Vec<Finding>,
    pub affected_count: usize,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Inspection {
    #[serde(flatten)]
    pub problem: Problem,
    /// By relation, and then the worst first.
    pub related: Vec<Related>,
    /// The warnings about it and the related objects, the latest first.
    pub events: Vec<Event>,
    /// What people have done to it and the related objects, the latest first.
    pub changes: Vec<ChangeItem>,
    /// The types whose changes were read, and since when each is known.
    pub changes_covered: Vec<Covered>,
    /// There are more related objects, Events or changes than these.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub truncated: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Related {
    #[serde(flatten)]
    pub finding: Finding,
    pub relation: Relation,
    /// How one refers to the other, such as `volume` or `selector`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub via: Vec<String>,
}

/// What a related object is to the one that is inspected.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Relation {
    Owner,
    Owned,
    Uses,
    UsedBy,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Event {
    /// The object that it is about.
    #[serde(flatten)]
    pub object: ObjectRef,
    pub reason: String,
    pub message: String,
    pub count: i64,
    /// When it last happened.
    pub time: Option<Timestamp>,
}

impl State {
    pub fn is_problem(self) -> bool {
        self <= Self::Degraded
    }
}

impl Finding {
    /// Its health in a few words, as for a column.
    pub fn status(&self) -> String {
        self.health.in_brief(&self.summary)
    }
}

impl Health {
    pub(crate) fn in_brief(&self, summary: &str) -> String {
        match (&*self.reason, summary) {
            ("", "") if self.state == State::Current => String::new(),
            ("", "") => format!("{:?}", self.state),
            (text, "") | ("", text) => text.into(),
            (reason, summary) => format!("{reason}, {summary}"),
        }
    }
}
