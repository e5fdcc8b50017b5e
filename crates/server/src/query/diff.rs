//! The fields in which two versions of an object differ.

#[cfg(test)]
mod tests;

use super::answer::FieldChange;
use informerd_wire::{
    json::{Members, Node, Pace},
    json_path::quote,
};
use itertools::{EitherOrBoth, Itertools};
use serde_json::value::RawValue;
use std::{borrow::Cow, collections::BTreeMap, fmt, rc::Rc};

/// A path has no more steps than this, so a deeper difference is shown as part of a larger value.
const MAX_STEPS: usize = 32;
const MAX_FIELDS: usize = 1000;
/// No further field is shown after this many bytes of paths and values.
const MAX_BYTES: usize = 1 << 20;

/// These change with every write, or only repeat the other fields.
const NOISE: [&[&str]; 4] = [
    &["metadata", "generation"],
    &["metadata", "managedFields"],
    &["metadata", "resourceVersion"],
    &[
        "metadata",
        "annotations",
        "kubectl.kubernetes.io/last-applied-configuration",
    ],
];

/// The members by which Kubernetes' lists tell their items apart. Every item must have the first.
const ITEM_KEYS: [&[&str]; 7] = [
    &["name"],
    &["name", "kind"],
    &["name", "namespace"],
    &["name", "kind", "namespace"],
    &["name", "mountPath"],
    &["type"],
    &["key"],
];

/// The only parts of a Secret whose values are shown. Tools keep copies of its data in annotations,
/// and a kind that embeds a Secret can have them anywhere.
const PUBLIC: [&[&str]; 8] = [
    &["immutable"],
    &["metadata", "deletionGracePeriodSeconds"],
    &["metadata", "deletionTimestamp"],
    &["metadata", "finalizers"],
    &["metadata", "labels"],
    &["metadata", "ownerReferences"],
    &["spec", "placement"],
    &["type"],
];

#[derive(Default)]
pub(super) struct Diff<'a> {
    pub(super) fields: Vec<Field<'a>>,
    pub(super) truncated: bool,
    holds_secrets: bool,
}

pub(super) struct Field<'a> {
    /// Fields within one value follow each other, and share the steps that lead to it.
    pub(super) path: Vec<Rc<Step<'a>>>,
    old: Option<&'a str>,
    pub(super) new: Option<&'a str>,
}

pub(super) enum Step<'a> {
    Key(Cow<'a, str>),
    /// An item of an array, with its text: the new one, unless it was removed.
    Item(ItemId<'a>, &'a str),
}

pub(super) enum ItemId<'a> {
    Index(usize),
    /// An entry of [`ITEM_KEYS`], and the item's values for it.
    Named(&'static [&'static str], Names<'a>),
}

type Names<'a> = Vec<Option<Cow<'a, str>>>;

/// A value before and after.
type Pair<'a> = [Option<&'a str>; 2];

type Parts<'a> = Box<dyn Iterator<Item = (Step<'a>, Pair<'a>)> + 'a>;

impl<'a> Diff<'a> {
    /// Returns `None` if they differ only in noise.
    pub(super) fn between(
        before: &'a str,
        after: &'a str,
        holds_secrets: bool,
        pace: Pace<'a>,
    ) -> Option<Self> {
        let mut diff = Self {
            holds_secrets,
            ..Self::default()
        };
        diff.compare(&mut Vec::new(), [Some(before), Some(after)], pace);
        (!diff.fields.is_empty()).then_some(diff)
    }

    /// Also returns whether some fields are left out.
    pub(super) fn render(&self) -> (Vec<FieldChange>, bool) {
        let mut bytes = 0;
        let mut rendered = Vec::new();
        for Field { path, old, new } in &self.fields {
            if bytes > MAX_BYTES {
                return (rendered, true);
            }
            let hide = self.hides(path).then_some(FieldChange::HIDDEN);
            let [old, new] = [old, new].map(|json| json.map(|json| hide.unwrap_or(json)));
            let path = path.iter().join("");
            let path = path.strip_prefix('.').unwrap_or(&path).to_owned();
            bytes += path.len() + old.map_or(0, str::len) + new.map_or(0, str::len);
            let [old, new] = [old, new].map(|json| RawValue::from_string(json?.to_owned()).ok());
            rendered.push(FieldChange { path, old, new });
        }
        (rendered, self.truncated)
    }

    fn hides(&self, path: &[Rc<Step<'_>>]) -> bool {
        self.holds_secrets && !is_within(path, &PUBLIC)
    }

    fn compare(
        &mut self,
        path: &mut Vec<Rc<Step<'a>>>,
        pair @ [old, new]: Pair<'a>,
        pace: Pace<'a>,
    ) {
        if old == new || self.truncated || is_within(path, &NOISE) {
            return;
        }
        match parts(path, pair, !self.hides(path), pace) {
            Some(parts) => {
                for (step, pair) in parts {
                    path.push(Rc::new(step));
                    self.compare(path, pair, pace);
                    path.pop();
                }
            }
            None if self.fields.len() == MAX_FIELDS => self.truncated = true,
            None => self.fields.push(Field {
                path: path.clone(),
                old,
                new,
            }),
        }
    }
}

fn is_within(path: &[Rc<Step<'_>>], parts: &[&[&str]]) -> bool {
    let is_key =
        |(step, key): (&Rc<Step<'_>>, &&str)| matches!(&**step, Step::Key(it) if it == key);
    parts
        .iter()
        .any(|part| part.len() <= path.len() && path.iter().zip(*part).all(is_key))
}

fn is_object(json: &str) -> bool {
    json.starts_with('{')
}

/// The members or items to compare one by one. Returns `None` for a value that is shown whole.
/// An item's name is a value, so it is in a path only if `may_name` allows.
fn parts<'a>(
    path: &[Rc<Step<'a>>],
    pair: Pair<'a>,
    may_name: bool,
    pace: Pace<'a>,
) -> Option<Parts<'a>> {
    let is_list =
        |json: &str| json.starts_with('[') && Members::of(json, pace).values().all(is_object);
    match pair {
        _ if path.len() == MAX_STEPS => None,
        [Some(old), Some(new)] if is_object(old) && is_object(new) => Some(members(pair, pace)),
        [Some(old), Some(new)] if is_list(old) && is_list(new) => {
            let mut keys = ITEM_KEYS.iter().filter(|_| may_name);
            let named = keys.find_map(|keys| named_items(keys, [old, new], pace));
            Some(named.unwrap_or_else(|| indexed_items([old, new], pace)))
        }
        // The first label has the same path as any later one would.
        [Some(only), None] | [None, Some(only)]
            if is_object(only) && path.last().is_some_and(|it| matches!(**it, Step::Key(_))) =>
        {
            Members::of(only, pace).next().map(|_| members(pair, pace))
        }
        _ => None,
    }
}

fn members<'a>(pair: Pair<'a>, pace: Pace<'a>) -> Parts<'a> {
    let mut members = BTreeMap::<_, Pair<'a>>::new();
    for (side, json) in pair.into_iter().enumerate() {
        for (key, value) in Members::of(json.unwrap_or_default(), pace) {
            members.entry(key).or_default()[side] = Some(value);
        }
    }
    Box::new(
        members
            .into_iter()
            .map(|(key, pair)| (Step::Key(key), pair)),
    )
}

/// Pairs the items by `keys`, so that one new item doesn't shift all the others. Returns `None`
/// unless that tells them apart, and if they were put in another order.
fn named_items<'a>(
    keys: &'static [&'static str],
    lists: [&'a str; 2],
    pace: Pace<'a>,
) -> Option<Parts<'a>> {
    let mut items = BTreeMap::<_, [Option<(usize, &'a str)>; 2]>::new();
    for (side, list) in lists.into_iter().enumerate() {
        for (index, item) in Members::of(list, pace).values().enumerate() {
            let names = Names::from_iter(keys.iter().map(|key| Node::find(item, key)?.string()));
            if names[0].is_none()
                || items.entry(names).or_default()[side]
                    .replace((index, item))
                    .is_some()
            {
                return None;
            }
        }
    }
    let kept = items
        .values()
        .filter_map(|[old, new]| Some(((*old)?.0, (*new)?.0)));
    if !kept.sorted().map(|(_, new_index)| new_index).is_sorted() {
        return None;
    }
    let parts = items
        .into_iter()
        .map(move |(names, pair)| item(ItemId::Named(keys, names), pair.map(|it| Some(it?.1))));
    Some(Box::new(parts))
}

fn indexed_items<'a>(lists: [&'a str; 2], pace: Pace<'a>) -> Parts<'a> {
    let [old, new] = lists.map(|it| Members::of(it, pace).values());
    let pairs = old.zip_longest(new).map(EitherOrBoth::left_and_right);
    Box::new(
        pairs
            .enumerate()
            .map(|(index, pair)| item(ItemId::Index(index), pair.into())),
    )
}

fn item<'a>(id: ItemId<'a>, pair @ [old, new]: Pair<'a>) -> (Step<'a>, Pair<'a>) {
    (Step::Item(id, new.or(old).unwrap_or_default()), pair)
}

fn is_plain(key: &str) -> bool {
    key.starts_with(|c| c != '-')
        && key
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
}

impl fmt::Display for Step<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Key(key) if is_plain(key) => write!(f, ".{key}"),
            Self::Key(key) if key == "*" => f.write_str(r"['\*']"),
            // Single quotes need no escapes in JSON.
            Self::Key(key) => write!(f, "[{}]", quote(key)),
            Self::Item(ItemId::Index(index), _) => write!(f, "[{index}]"),
            Self::Item(ItemId::Named(keys, names), _) => {
                let tests = keys.iter().zip(names).map(|(key, name)| match name {
                    Some(name) => format!("@.{key}=={}", quote(name)),
                    None => format!("!@.{key}"),
                });
                write!(f, "[?({})]", tests.format(" && "))
            }
        }
    }
}
