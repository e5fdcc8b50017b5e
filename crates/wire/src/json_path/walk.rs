//! Follows a path through JSON text, one value at a time. It builds no tree, so an array of a
//! million numbers takes no more memory than one of three.

use super::{MAX_DESCENT, Marks, Step};
use crate::json::{Members, Node, Pace};
use std::iter;

pub(super) type Values<'a> = Box<dyn Iterator<Item = &'a str> + 'a>;

/// Gives each value once, so that the work can't multiply with each step.
pub(super) fn walk<'a>(steps: &'a [Step], json: &'a str, pace: Pace<'a>) -> Values<'a> {
    let (start, steps) = follow_keys(steps, json, pace);
    let start: Values<'a> = Box::new(start.into_iter());
    steps.iter().fold(start, |values, step| match step {
        Step::Key(key) => Box::new(values.filter_map(move |it| Members::of(it, pace).member(key))),
        Step::Descent => descend(values, Marks::within(json), pace),
        Step::Union(_) => {
            let mut seen = Marks::within(json);
            let taken = values.flat_map(move |it| take(step, it, pace));
            Box::new(taken.filter(move |it| seen.insert(it)))
        }
        _ => Box::new(values.flat_map(move |it| take(step, it, pace))),
    })
}

/// The first value that [`walk`] would give.
pub(super) fn first<'a>(steps: &'a [Step], json: &'a str, pace: Pace<'a>) -> Option<&'a str> {
    match follow_keys(steps, json, pace) {
        (value, []) => value,
        (value, rest) => walk(rest, value?, pace).next(),
    }
}

/// Takes the keys that `steps` begin with in one pass, and also returns the other steps.
fn follow_keys<'a>(
    steps: &'a [Step],
    json: &'a str,
    pace: Pace<'_>,
) -> (Option<&'a str>, &'a [Step]) {
    let keys = steps.iter().map_while(Step::key);
    let rest = &steps[keys.clone().count()..];
    if rest.len() == steps.len() {
        return (Some(json), rest);
    }
    pace(json.len());
    let value = Node::find_nested(json, keys).map(|it| it.raw());
    (value.filter(|it| *it != "null"), rest)
}

/// The items of `json`, if that is an array.
pub(super) fn items<'a>(json: &'a str, pace: Pace<'a>) -> impl Iterator<Item = &'a str> {
    Members::of(if json.starts_with('[') { json } else { "" }, pace).values()
}

fn take<'a>(step: &'a Step, json: &'a str, pace: Pace<'a>) -> Values<'a> {
    let get = |json, key: &String| Members::of(json, pace).member(key);
    let position = |index: isize| match usize::try_from(index) {
        Ok(index) => Some(index),
        Err(_) => items(json, pace).count().checked_add_signed(index),
    };
    let only = |value: Option<&'a str>| Box::new(value.into_iter());
    match step {
        Step::Key(key) => only(get(json, key)),
        Step::Dotted { key, parts } => {
            only(get(json, key).or_else(|| parts.iter().try_fold(json, get)))
        }
        Step::Every => Box::new(Members::of(json, pace).values()),
        Step::Index(index) => only(position(*index).and_then(|at| items(json, pace).nth(at))),
        Step::Slice { start, end, stride } => {
            let bound = |index| position(index).unwrap_or(0);
            let before_end = items(json, pace).take(end.map_or(usize::MAX, bound));
            let within = before_end.skip(start.map_or(0, bound));
            Box::new(within.step_by(stride.get()))
        }
        Step::Filter(filter) => {
            let members = Members::of(json, pace).values();
            Box::new(members.filter(move |it| filter.admits(it, pace)))
        }
        Step::Union(members) => Box::new(members.iter().flat_map(move |it| take(it, json, pace))),
        Step::Descent => descend(Box::new(iter::once(json)), Marks::within(json), pace),
    }
}

/// Like `evalRecursive`, this gives only the values that have members or characters.
fn descend<'a>(mut starts: Values<'a>, mut seen: Marks, pace: Pace<'a>) -> Values<'a> {
    let mut open: Vec<Members<'a, 'a>> = Vec::new();
    Box::new(iter::from_fn(move || {
        loop {
            let value = match open.last_mut().map(Iterator::next) {
                Some(Some((_, member))) => member,
                Some(None) => {
                    open.pop();
                    continue;
                }
                None => starts.next()?,
            };
            if has_content(value) && seen.insert(value) {
                if open.len() + 1 < MAX_DESCENT {
                    open.push(Members::of(value, pace));
                }
                return Some(value);
            }
        }
    }))
}

fn has_content(json: &str) -> bool {
    match json.strip_prefix(['{', '[']) {
        Some(within) => !within.trim_ascii_start().starts_with(['}', ']']),
        None => json.starts_with('"') && json != r#""""#,
    }
}
