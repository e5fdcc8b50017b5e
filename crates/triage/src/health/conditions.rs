//! The one rule for every kind that has none of its own.

use super::{PATIENCE, Sign, Signs, condition, unobserved};
use crate::answer::State;
use informerd_wire::json::Node;

const BAD_IF_TRUE: [(&str, State); 3] = [
    ("Stalled", State::Failed),
    ("Failed", State::Failed),
    ("Degraded", State::Degraded),
];
const BAD_UNLESS_TRUE: [&str; 8] = [
    "Ready",
    "Available",
    "Healthy",
    "Synced",
    "Established",
    "Accepted",
    "Programmed",
    "Succeeded",
];
const DONE_IF_TRUE: [&str; 3] = ["Complete", "Completed", "Succeeded"];
const BUSY_IF_TRUE: [&str; 2] = ["Reconciling", "Progressing"];

pub(super) fn signs(object: &Node<'_>) -> Signs {
    let is_true = |name: &&str| condition(object, name, &["True"]).is_some();
    if DONE_IF_TRUE.iter().any(is_true) {
        return Signs::default();
    }
    let is_busy = BUSY_IF_TRUE.iter().any(is_true);
    let bad = BAD_IF_TRUE.iter().filter_map(|(name, state)| {
        Some(Sign::of_condition(
            *state,
            condition(object, name, &["True"])?,
        ))
    });
    let lacking = |status: &'static str, may_pass: bool| {
        let found = BAD_UNLESS_TRUE
            .iter()
            .filter_map(move |name| condition(object, name, &[status]));
        let signs = found.map(|it| Sign::of_condition(State::Degraded, it));
        signs.map(move |it| if may_pass { it.after(PATIENCE) } else { it })
    };
    let reconciling = condition(object, "Reconciling", &["True"])
        .map(|it| Sign::of_condition(State::InProgress, it));
    let signs = bad
        .chain(lacking("False", is_busy))
        .chain(lacking("Unknown", true));
    Signs::new("", signs.chain(unobserved(object)).chain(reconciling))
}
