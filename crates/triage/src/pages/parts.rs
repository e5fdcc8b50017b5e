//! The small parts of several pages. Users' text goes in `bdi`, so that it can't reorder what follows.

use super::{
    place::{history_href, object_href, type_of},
    time::ago,
};
use crate::answer::{Finding, Health, State};
use informerd_server::answer::ObjectRef;
use jiff::Timestamp;
use maud::{Markup, html};

/// An object's kind and name, and its namespace unless the page is `within` that.
pub(super) fn link(object: &ObjectRef, within: &str) -> Markup {
    link_to(&object_href(object), object, within)
}

/// An object that doesn't exist has no page, but its changes may say who deleted it.
pub(super) fn link_to_history(object: &ObjectRef, within: &str) -> Markup {
    let href = history_href(&type_of(object), &object.namespace, &object.name);
    link_to(&href, object, within)
}

pub(super) fn link_to_finding(finding: &Finding, within: &str) -> Markup {
    match finding.health.state {
        State::Missing => link_to_history(&finding.object, within),
        _ => link(&finding.object, within),
    }
}

fn link_to(href: &str, object: &ObjectRef, within: &str) -> Markup {
    html! {
        bdi.dim { (object.kind) } " " a href=(href) { bdi { (object.name) } }
        @if ![within, ""].contains(&&*object.namespace) { span.dim { " in " (object.namespace) } }
    }
}

pub(super) fn state(state: State) -> Markup {
    let (class, text) = match state {
        State::Failed => ("bad", "× Failed"),
        State::Missing => ("bad", "× Missing"),
        State::Degraded => ("poor", "▲ Degraded"),
        State::Terminating => ("dim", "○ Terminating"),
        State::InProgress => ("dim", "○ In progress"),
        State::Unknown => ("dim", "? Not seen"),
        State::Current => ("good", "✓ OK"),
    };
    html! { span.state.(class) { (text) } }
}

pub(super) fn cause(health: &Health) -> Markup {
    html! {
        b { bdi { (health.reason) } }
        @if !health.reason.is_empty() && !health.message.is_empty() { ": " }
        bdi { (health.message) }
    }
}

pub(super) fn since(health: &Health, now: Timestamp) -> Markup {
    html! { @if let Some(since) = health.since { (ago(since, now)) } }
}

/// `1 change`, `2 changes`.
pub(super) fn count(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
