//! The requests that reached an apiserver, by its audit log. A watch counts when it starts.

use anyhow::Result;
use informerd_tests::{Audit, AuditEvent, User};
use std::{cmp::Reverse, collections::BTreeMap, fmt};

pub(super) struct Requests(Vec<AuditEvent>);

impl Requests {
    /// All but the benchmark's own, and the apiserver's.
    pub(super) fn of(audit: &Audit) -> Result<Self> {
        let mut events = audit.requests()?;
        events.retain(|event| event.user.username != User::Admin.name());
        Ok(Self(events))
    }

    pub(super) fn count(&self) -> usize {
        self.0.len()
    }

    /// Those that a client made, whether or not informerd passed them on.
    pub(super) fn of_clients(&self) -> impl Iterator<Item = &AuditEvent> {
        self.0.iter().filter(|event| !is_informerds(event))
    }
}

fn is_informerds(event: &AuditEvent) -> bool {
    event.user_agent.starts_with("informerd/")
}

pub(super) fn resource(event: &AuditEvent) -> Option<&str> {
    Some(&event.object_ref.as_ref()?.resource)
}

fn kind(event: &AuditEvent) -> String {
    let whose = if is_informerds(event) { "own " } else { "" };
    match resource(event) {
        None => {
            let root = event.uri.split(['/', '?']).nth(1).unwrap_or_default();
            format!("{whose}/{root}")
        }
        Some(resource) if resource.ends_with("reviews") => format!("{whose}review"),
        Some(_) => format!("{whose}{}", event.verb),
    }
}

/// The number of each kind, such as `40 own review, 3 list`. "Own" are those that informerd made.
impl fmt::Display for Requests {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut counts = BTreeMap::<_, usize>::new();
        for event in &self.0 {
            *counts.entry(kind(event)).or_default() += 1;
        }
        let mut counts = Vec::from_iter(counts);
        counts.sort_by_key(|&(_, count)| Reverse(count));
        let named = counts.iter().map(|(kind, count)| format!("{count} {kind}"));
        match Vec::from_iter(named) {
            named if named.is_empty() => f.write_str("none"),
            named => f.write_str(&named.join(", ")),
        }
    }
}
