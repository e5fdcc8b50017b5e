//! What one object says about its own health.
//!
//! The rules are those of kstatus (kubernetes-sigs/cli-utils, `pkg/kstatus/status/core.go`), with one
//! addition: where kstatus says `InProgress` for ever, these say how long is too long. They read no
//! clock, so that their result can be remembered for as long as the object is unchanged.

mod conditions;
mod others;
mod pod;
#[cfg(test)]
mod tests;
mod workload;

use crate::{
    answer::{Health, State},
    kind::{self, Kind},
};
use informerd_wire::json::Node;
use jiff::{SignedDuration, Timestamp};

const MAX_MESSAGE_BYTES: usize = 400;

const MINUTE: SignedDuration = SignedDuration::from_mins(1);
/// Whatever has no deadline of its own gets that of a Deployment's progress.
pub(crate) const PATIENCE: SignedDuration = SignedDuration::from_mins(10);

#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Signs {
    /// Of those that hold at some time, the first counts.
    signs: Vec<Sign>,
    pub(crate) summary: String,
    /// A warning Event that makes a problem of what would still be in progress.
    pub(crate) heeds: Option<Heed>,
    /// It has ended, and only its remains are there.
    pub(crate) is_over: bool,
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Sign {
    health: Health,
    /// Until this time, the object is only in progress.
    from: Option<Timestamp>,
    until: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Heed {
    pub(crate) from: Option<Timestamp>,
    /// How often the Event must have happened, since some pass by themselves.
    pub(crate) count: i64,
}

impl Heed {
    const THIRD: Self = Self {
        from: None,
        count: 3,
    };

    fn after(start: Option<Timestamp>, patience: SignedDuration, count: i64) -> Self {
        let from = start.and_then(|it| it.checked_add(patience).ok());
        Self { from, count }
    }
}

impl Signs {
    pub(crate) fn of(kind: Kind<'_>, object: &Node<'_>) -> Self {
        if kind == kind::POD && pod::is_plainly_running(object.raw()) {
            return Self::new("Running", []);
        }
        object.read_ahead(2);
        if let Some(deleted) = time(object, "metadata.deletionTimestamp") {
            return terminating(object, deleted);
        }
        match kind {
            kind::POD => pod::signs(object),
            kind::DEPLOYMENT
            | kind::REPLICA_SET
            | kind::REPLICATION_CONTROLLER
            | kind::STATEFUL_SET
            | kind::DAEMON_SET => workload::replicas(kind, object),
            kind::JOB => workload::job(object),
            kind::CRON_JOB => workload::cron_job(object),
            kind::NODE => others::node(object),
            kind::CLAIM => others::claim(object),
            ("", "PersistentVolume") => others::volume(object),
            _ => conditions::signs(object),
        }
    }

    pub(crate) fn are_none(&self) -> bool {
        self.signs.is_empty()
    }

    pub(crate) fn health(&self, now: Timestamp) -> Health {
        let lasting = || {
            self.signs
                .iter()
                .filter(|it| it.until.is_none_or(|until| now < until))
        };
        let due = lasting().find(|it| it.from.is_none_or(|from| from <= now));
        let early = || {
            let health = lasting().next()?.health.clone();
            Some(Health {
                state: State::InProgress,
                ..health
            })
        };
        due.map(|it| it.health.clone())
            .or_else(early)
            .unwrap_or_default()
    }

    pub(crate) fn heap_size(&self) -> usize {
        let text = |it: &Sign| it.health.reason.len() + it.health.message.len();
        self.summary.len() + size_of_val(&*self.signs) + self.signs.iter().map(text).sum::<usize>()
    }

    fn new(summary: impl Into<String>, signs: impl IntoIterator<Item = Sign>) -> Self {
        Self {
            signs: signs.into_iter().collect(),
            summary: summary.into(),
            ..Self::default()
        }
    }
}

impl Sign {
    fn new(state: State, reason: &str, message: &str, since: Option<Timestamp>) -> Self {
        Self {
            health: Health {
                state,
                reason: shorten(reason),
                message: shorten(message),
                since,
            },
            from: None,
            until: None,
        }
    }

    /// A sign with a condition's own words.
    fn of_condition(state: State, condition: &Node<'_>) -> Self {
        let reason = condition.text("reason").or_else(|| condition.text("type"));
        let since = time(condition, "lastTransitionTime");
        Self::new(
            state,
            &reason.unwrap_or_default(),
            &text(condition, "message"),
            since,
        )
    }

    /// Holds only once it has lasted for `patience`. One that has no beginning never does.
    fn after(self, patience: SignedDuration) -> Self {
        let from = self
            .health
            .since
            .and_then(|it| it.checked_add(patience).ok());
        Self {
            from: from.or(Some(Timestamp::MAX)),
            ..self
        }
    }
}

/// A pod's `deletionTimestamp` is the end of its grace period.
fn terminating(object: &Node<'_>, deleted: Timestamp) -> Signs {
    let finalizers = Vec::from_iter(object.each("metadata.finalizers").filter_map(Node::string));
    let message = match &*finalizers {
        [] => "it has not gone after its deletion".into(),
        finalizers => format!("its deletion waits for {}", finalizers.join(", ")),
    };
    let stuck = Sign::new(State::Degraded, "StuckTerminating", &message, Some(deleted));
    Signs::new(
        "",
        [
            stuck.after(PATIENCE),
            Sign::new(State::Terminating, "Terminating", "", Some(deleted)),
        ],
    )
}

/// One line of a bounded length.
pub(crate) fn shorten(text: &str) -> String {
    let kept = &text[..text.floor_char_boundary(MAX_MESSAGE_BYTES)];
    let line = Vec::from_iter(kept.split_whitespace()).join(" ");
    if kept.len() < text.len() {
        line + "..."
    } else {
        line
    }
}

pub(crate) fn time(node: &Node<'_>, path: &str) -> Option<Timestamp> {
    node.text(path)?.parse().ok()
}

fn text(node: &Node<'_>, path: &str) -> String {
    node.text(path).unwrap_or_default().into()
}

fn is_true(node: &Node<'_>, path: &str) -> bool {
    node.at(path).is_some_and(|it| it.raw() == "true")
}

/// The condition of this type, if it has one of these statuses.
fn condition<'n, 'a>(
    object: &'n Node<'a>,
    of_type: &str,
    statuses: &[&str],
) -> Option<&'n Node<'a>> {
    let found = object
        .each("status.conditions")
        .find(|it| it.text("type").is_some_and(|it| it == of_type))?;
    found
        .text("status")
        .filter(|it| statuses.contains(&&**it))
        .map(|_| found)
}

/// The sign of a `spec` that its controller has yet to see.
fn unobserved(object: &Node<'_>) -> Option<Sign> {
    let is_behind =
        object.integer("status.observedGeneration")? < object.integer("metadata.generation")?;
    is_behind.then(|| {
        Sign::new(
            State::InProgress,
            "Unobserved",
            "its controller has yet to see its latest spec",
            None,
        )
    })
}
