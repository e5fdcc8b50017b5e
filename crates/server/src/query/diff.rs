//! The fields in which two versions of an object differ.

use super::answer::FieldChange;
use informerd_wire::json::Node;
use itertools::{EitherOrBoth, Itertools};
use serde_json::value::RawValue;
use std::{borrow::Cow, collections::BTreeMap, fmt};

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

/// The members by which Kubernetes' lists mostly tell their items apart.
const ITEM_KEYS: [&str; 2] = ["name", "type"];

#[derive(Default)]
pub(super) struct Diff<'a> {
    pub(super) fields: Vec<Field<'a>>,
    pub(super) truncated: bool,
}

pub(super) struct Field<'a> {
    pub(super) path: Vec<Step<'a>>,
    old: Option<&'a str>,
    pub(super) new: Option<&'a str>,
}

#[derive(Clone)]
pub(super) enum Step<'a> {
    Key(&'a str),
    /// An item of an array, with its text: the new one, unless it was removed.
    Item(ItemId<'a>, &'a str),
}

#[derive(Clone)]
pub(super) enum ItemId<'a> {
    Index(usize),
    /// One of [`ITEM_KEYS`], and its value.
    Named(&'static str, Cow<'a, str>),
}

/// A value before and after.
type Pair<'a> = [Option<&'a Node<'a>>; 2];

impl<'a> Diff<'a> {
    /// Returns `None` if they differ only in noise.
    pub(super) fn between(before: &'a Node<'a>, after: &'a Node<'a>) -> Option<Self> {
        let mut diff = Self::default();
        diff.compare(&mut Vec::new(), [Some(before), Some(after)]);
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
            let path = path.iter().join("");
            let path = path.strip_prefix('.').unwrap_or(&path).to_owned();
            bytes += path.len() + old.map_or(0, str::len) + new.map_or(0, str::len);
            let [old, new] = [old, new].map(|json| RawValue::from_string((*json)?.to_owned()).ok());
            rendered.push(FieldChange { path, old, new });
        }
        (rendered, self.truncated)
    }

    fn compare(&mut self, path: &mut Vec<Step<'a>>, pair: Pair<'a>) {
        let [old, new] = pair.map(|node| node.map(Node::raw));
        if old == new || self.truncated || is_noise(path) {
            return;
        }
        match parts(path, pair) {
            Some(parts) => {
                for (step, pair) in parts {
                    path.push(step);
                    self.compare(path, pair);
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

fn is_noise(path: &[Step<'_>]) -> bool {
    let is_key = |(step, key): (&Step<'_>, &&str)| matches!(step, Step::Key(it) if it == key);
    NOISE
        .iter()
        .any(|noise| noise.len() == path.len() && path.iter().zip(*noise).all(is_key))
}

fn is_object(node: &Node<'_>) -> bool {
    node.raw().starts_with('{')
}

/// The members or items to compare one by one. Returns `None` for a value that is shown whole.
fn parts<'a>(path: &[Step<'a>], pair: Pair<'a>) -> Option<Vec<(Step<'a>, Pair<'a>)>> {
    let is_list = |node: &Node<'_>| node.raw().starts_with('[') && node.items().all(is_object);
    match pair {
        _ if path.len() == MAX_STEPS => None,
        [Some(old), Some(new)] if is_object(old) && is_object(new) => members(pair),
        [Some(old), Some(new)] if is_list(old) && is_list(new) => {
            let named = ITEM_KEYS.iter().find_map(|key| named_items(key, old, new));
            Some(named.unwrap_or_else(|| indexed_items(old, new)))
        }
        // The first label has the same path as any later one would.
        [Some(only), None] | [None, Some(only)]
            if is_object(only) && matches!(path.last(), Some(Step::Key(_))) =>
        {
            members(pair).filter(|members| !members.is_empty())
        }
        _ => None,
    }
}

fn members<'a>(pair: Pair<'a>) -> Option<Vec<(Step<'a>, Pair<'a>)>> {
    let mut members = BTreeMap::<&str, Pair<'a>>::new();
    for (side, node) in pair.into_iter().enumerate() {
        for (key, value) in node.into_iter().flat_map(Node::members) {
            members.entry(key).or_default()[side] = Some(value);
        }
    }
    // No path can have a key with both kinds of closing quote.
    let has_path = |key: &str| !(key.contains("']") && key.contains("\"]"));
    let member = |(key, pair)| has_path(key).then_some((Step::Key(key), pair));
    members.into_iter().map(member).collect()
}

/// Pairs the items by `key`, so that one new item doesn't shift all the others. Returns `None`
/// unless that tells them apart, and if they were put in another order.
fn named_items<'a>(
    key: &'static str,
    old: &'a Node<'a>,
    new: &'a Node<'a>,
) -> Option<Vec<(Step<'a>, Pair<'a>)>> {
    let mut items = BTreeMap::<_, [Option<(usize, &Node<'a>)>; 2]>::new();
    for (side, list) in [old, new].into_iter().enumerate() {
        for (index, item) in list.items().enumerate() {
            let name = item.text(key).filter(|name| is_plain(name, "-_./"))?;
            if items.entry(name).or_default()[side]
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
        .map(|(name, pair)| item(ItemId::Named(key, name), pair.map(|it| Some(it?.1))));
    Some(parts.collect())
}

fn indexed_items<'a>(old: &'a Node<'a>, new: &'a Node<'a>) -> Vec<(Step<'a>, Pair<'a>)> {
    let pairs = old.items().zip_longest(new.items());
    let pairs = pairs.map(EitherOrBoth::left_and_right).enumerate();
    pairs
        .map(|(index, pair)| item(ItemId::Index(index), pair.into()))
        .collect()
}

fn item<'a>(id: ItemId<'a>, pair @ [old, new]: Pair<'a>) -> (Step<'a>, Pair<'a>) {
    (Step::Item(id, new.or(old).map_or("", Node::raw)), pair)
}

fn is_plain(word: &str, signs: &str) -> bool {
    !word.is_empty()
        && word
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || signs.contains(c))
}

impl fmt::Display for Step<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Key(key) if is_plain(key, "-_") => write!(f, ".{key}"),
            Self::Key(key) if key.contains("']") => write!(f, "[\"{key}\"]"),
            Self::Key(key) => write!(f, "['{key}']"),
            Self::Item(ItemId::Index(index), _) => write!(f, "[{index}]"),
            // Single quotes need no escapes in JSON.
            Self::Item(ItemId::Named(key, name), _) => write!(f, "[?(@.{key}=='{name}')]"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use informerd_wire::json_path::JsonPath;
    use serde_json::{Value, json};

    /// Also requires that each path leads to its old and its new value.
    fn paths(before: &Value, after: &Value) -> Vec<String> {
        let json = [before, after].map(Value::to_string);
        let [before, after] = json.each_ref().map(|json| Node::new(json));
        let fields = Diff::between(&before, &after)
            .unwrap_or_default()
            .render()
            .0;
        for FieldChange { path, old, new } in &fields {
            let parsed: JsonPath = path.parse().expect(path);
            for (object, value) in [(&before, old), (&after, new)] {
                let found = parsed.all(object).first().map(|node| node.raw());
                assert_eq!(found, value.as_deref().map(RawValue::get), "{path}");
            }
        }
        fields.into_iter().map(|field| field.path).collect()
    }

    #[test]
    fn any_key_has_a_path() {
        let after =
            json!({"a": {"": 1, "*": 1, "b-c": 1, "d.e/f": 1, "g']": 1}, "h": {"']\"]": 1}});
        let expected = ["a['']", "a['*']", "a.b-c", "a['d.e/f']", "a[\"g']\"]", "h"];
        assert_eq!(paths(&json!({}), &after), expected);
    }

    #[test]
    fn items_are_named_unless_that_would_hide_something() {
        let list = |names: &[&str]| json!({"l": Vec::from_iter(names.iter().map(|it| json!({"name": it})))});
        for (after, expected) in [
            (&["x", "a", "b"][..], &["l[?(@.name=='x')]"][..]),
            (&["b", "a"], &["l[0].name", "l[1].name"]),
            (&["a", "b", "b"], &["l[2]"]),
            (&["a", "b c"], &["l[1].name"]),
        ] {
            assert_eq!(paths(&list(&["a", "b"]), &list(after)), expected);
        }
    }

    #[test]
    fn depth_and_width_are_bounded() {
        let nested = |leaf| (0..100).fold(json!(leaf), |inner, _| json!({"a": inner}));
        assert_eq!(paths(&nested(1), &nested(2)), [["a"; MAX_STEPS].join(".")]);

        let key = "k".repeat(100_000);
        let wide = Value::from_iter((0..5000).map(|index| (index.to_string(), 1)));
        for (json, most) in [(json!({"a": wide}), MAX_FIELDS), (json!({key: wide}), 11)] {
            let json = json.to_string();
            let (before, after) = (Node::new("{}"), Node::new(&json));
            let (fields, truncated) = Diff::between(&before, &after).unwrap().render();
            assert_eq!((fields.len(), truncated), (most, true));
        }
    }
}
