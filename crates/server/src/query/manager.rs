//! Who made a change, as far as `managedFields` show it.
//!
//! A write that sets a field gives the writer's entry the present time, and makes the writer the
//! field's only owner. An entry for the `scale` subresource gets no time. A write that only removes
//! fields, or deletes the object, leaves no trace.

use super::diff::{Diff, Field, Step};
use informerd_wire::json::Node;
use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};

/// The apiserver makes up these entries during someone else's write.
const PLACEHOLDERS: [&str; 2] = ["ancient-changes", "before-first-apply"];

/// An entry's time is cut to the second, and the event takes a moment to arrive.
const JUST_NOW: SignedDuration = SignedDuration::from_secs(2);

pub(super) fn of_creation(object: &Node<'_>) -> Option<String> {
    only_manager(entries(object))
}

pub(super) fn of_update(
    before: &Node<'_>,
    after: &Node<'_>,
    diff: &Diff<'_>,
    arrival: Timestamp,
) -> Option<String> {
    let stamp = |entry: &Node<'_>| {
        ["manager", "operation", "subresource", "apiVersion", "time"]
            .map(|key| entry.text(key).map(String::from))
    };
    let earlier: foldhash::HashSet<_> = entries(before).map(stamp).collect();
    let stamped = entries(after).filter(|entry| !earlier.contains(&stamp(entry)));
    let stamped = stamped.collect_vec();
    if !stamped.is_empty() {
        // An entry with an old time is one that a client has edited.
        let latest = entries(before).filter_map(time).max();
        let is_new =
            |entry: &&Node<'_>| is_placeholder(entry) || is_scale(entry) || time(entry) >= latest;
        let are_new = stamped.iter().all(is_new);
        return only_manager(stamped.into_iter()).filter(|_| are_new);
    }
    // A manager's second write within a second leaves its time as it was.
    only_manager(entries(after).filter(|entry| {
        let is_recent = |time| arrival.duration_since(time).abs() <= JUST_NOW;
        let owns_all = |owned| !diff.truncated && diff.fields.iter().all(|it| has_set(owned, it));
        time(entry).map_or(is_scale(entry), is_recent)
            && entry.get("fieldsV1").is_some_and(owns_all)
    }))
}

fn entries<'n, 'a>(object: &'n Node<'a>) -> impl Iterator<Item = &'n Node<'a>> {
    object.each("metadata.managedFields")
}

fn time(entry: &Node<'_>) -> Option<Timestamp> {
    entry.text("time")?.parse().ok()
}

fn is_scale(entry: &Node<'_>) -> bool {
    entry.text("subresource").is_some_and(|it| it == "scale")
}

fn is_placeholder(entry: &Node<'_>) -> bool {
    entry
        .text("manager")
        .is_some_and(|name| PLACEHOLDERS.contains(&&*name))
}

fn only_manager<'n, 'a: 'n>(entries: impl Iterator<Item = &'n Node<'a>>) -> Option<String> {
    let names = entries
        .filter(|entry| !is_placeholder(entry))
        .map(|entry| entry.text("manager"));
    Some(names.dedup().exactly_one().ok()??.into_owned())
}

/// Whether `field` has a new value, all of which is in the set `owned`.
fn has_set(mut owned: &Node<'_>, field: &Field<'_>) -> bool {
    for step in &field.path {
        let member = match step {
            Step::Key(key) => owned.get(&format!("f:{key}")),
            Step::Item(_, item) => owned_item(owned, &Node::new(item)),
        };
        match member {
            // The value is owned as a whole.
            Some(member) if member.members().is_empty() => return field.new.is_some(),
            Some(member) => owned = member,
            None => return false,
        }
    }
    field.new.is_some()
        && owned.get(".").is_some()
        && matches!(field.path.last(), Some(Step::Item(..)))
}

/// The member for `item`, which has a name like `k:{"name":"main"}`.
fn owned_item<'n, 'a>(owned: &'n Node<'a>, item: &Node<'_>) -> Option<&'n Node<'a>> {
    let is_key = |json| {
        let key = Node::new(json);
        let mut members = key.members().iter();
        members.all(|(name, value)| item.get(name).map(Node::raw) == Some(value.raw()))
    };
    let mut members = owned.members().iter();
    let (_, member) = members.find(|(name, _)| name.strip_prefix("k:").is_some_and(is_key))?;
    Some(member)
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::{Value, json};

    /// Each entry is a manager, its time in seconds, and the one key of `data` that it owns.
    fn object(data: Value, entries: &[(&str, i64, &str)]) -> String {
        let entries = entries.iter().map(|(manager, second, key)| {
            let time = Timestamp::from_second(*second).unwrap();
            let fields = json!({"f:data": {format!("f:{key}"): {}}});
            json!({"manager": manager, "time": time, "fieldsV1": fields})
        });
        json!({"data": data, "metadata": {"managedFields": entries.collect_vec()}}).to_string()
    }

    #[test]
    fn a_manager_is_named_only_on_evidence() {
        let same = [("ann", 10, "a"), ("bob", 10, "b")];
        let before = object(json!({"a": 0, "b": 0}), &same);
        let changed = || json!({"a": 1, "b": 0});
        for (data, entries, arrival, expected) in [
            (changed(), &[("ann", 20, "a"), same[1]][..], 99, Some("ann")),
            (changed(), &[("cy", 10, "a"), same[1]], 99, Some("cy")),
            (
                changed(),
                &[("cy", 20, "a"), ("ancient-changes", 5, "b")],
                99,
                Some("cy"),
            ),
            (changed(), &same, 11, Some("ann")),
            // A webhook has changed the field, long after its owner's write.
            (changed(), &same, 99, None),
            (json!({"a": 1}), &same[..1], 11, None),
            (json!({"a": 0}), &same[..1], 11, None),
            (json!({"a": 0}), &[("renamed", 5, "a")], 11, None),
            (changed(), &[("cy", 20, "a"), ("di", 20, "b")], 20, None),
            (changed(), &[], 11, None),
        ] {
            let after = object(data, entries);
            let (before, after) = (Node::new(&before), Node::new(&after));
            let diff = Diff::between(&before, &after, false).unwrap();
            let arrival = Timestamp::from_second(arrival).unwrap();
            let found = of_update(&before, &after, &diff, arrival);
            assert_eq!(found.as_deref(), expected, "{}", after.raw());
        }
    }
}
