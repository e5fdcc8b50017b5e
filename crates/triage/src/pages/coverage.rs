//! What a page could not see.

use super::{parts::count, time::exact};
use informerd_server::answer::{Answer, Covered, Skipped};
use itertools::Itertools;
use maud::{Markup, html};

/// What is missing from the types that the page is about. It goes above the answer, which would
/// mislead without it.
pub(super) fn warnings<T>(answer: &Answer<T>) -> Markup {
    let skipped = answer.skipped.iter().filter(|it| !is_rest(it)).map(|it| {
        let place = it.namespace.iter().map(|it| format!(" in {it}")).join("");
        (it.message.clone(), format!("{}{place}", it.resource))
    });
    let narrowed = answer.covered.iter().flat_map(|covered| {
        let limits = limits(covered);
        limits.map(|limit| (limit, covered.resource.clone()))
    });
    html! { (by_cause("Not seen", skipped)) (by_cause("Seen in part", narrowed)) }
}

fn is_rest(skipped: &Skipped) -> bool {
    skipped.resource == Skipped::OTHER_TYPES
}

fn limits(covered: &Covered) -> impl Iterator<Item = String> {
    let selectors = covered.label_selector.iter().chain(&covered.field_selector);
    let selectors = selectors.map(|it| format!("only those that match {it}"));
    let namespace = covered.namespace.iter();
    let stale = covered.stale_seconds.iter();
    namespace
        .map(|it| format!("only the namespace {it}"))
        .chain(selectors)
        .chain(stale.map(|it| format!("out of touch with the apiserver for {it} s")))
}

/// Takes causes and types.
fn by_cause(label: &str, pairs: impl Iterator<Item = (String, String)>) -> Markup {
    let groups = pairs.into_group_map().into_iter().sorted().collect_vec();
    html! {
        @if !groups.is_empty() {
            .note {
                @for (cause, types) in groups {
                    p { b { (label) ": " } (types.join(", ")) " (" bdi { (cause) } ")." }
                }
            }
        }
    }
}

/// The types that were read, behind one line.
pub(super) fn footnote<T>(answer: &Answer<T>) -> Markup {
    let types = answer.covered.iter().unique_by(|it| &it.resource);
    html! {
        details.dim.read {
            summary {
                "Read " (count(types.clone().count(), "type"))
                @for rest in answer.skipped.iter().filter(|it| is_rest(it)) { "; " (rest.message) }
                "."
            }
            @for (index, it) in types.enumerate() {
                @if index > 0 { ", " }
                (it.resource)
                @if let Some(since) = it.since { " since " (exact(since)) }
            }
        }
    }
}
