//! Who made a change, as far as `managedFields` show it.
//!
//! A write that sets a field gives the writer's entry the present time, and makes the writer the
//! field's only owner. An entry for the `scale` subresource gets no time. A write that only removes
//! fields, or deletes the object, leaves no trace.

mod field_set;

use super::diff::Diff;
use informerd_wire::json::{Members, Node, Pace};
use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};

/// The apiserver makes up these entries during someone else's write.
const PLACEHOLDERS: [&str; 2] = ["ancient-changes", "before-first-apply"];

/// An entry's time is cut to the second, and the event takes a moment to arrive.
const JUST_NOW: SignedDuration = SignedDuration::from_secs(2);

pub(super) fn of_creation(object: &str, pace: Pace<'_>) -> Option<String> {
    only_manager(entries(object, pace).iter())
}

pub(super) fn of_update(
    before: &str,
    after: &str,
    diff: &Diff<'_>,
    arrival: Timestamp,
    pace: Pace<'_>,
) -> Option<String> {
    let [before, after] = [before, after].map(|object| entries(object, pace));
    let stamp = |entry: &Node<'_>| {
        ["manager", "operation", "subresource", "apiVersion", "time"]
            .map(|key| entry.text(key).map(String::from))
    };
    let earlier: foldhash::HashSet<_> = before.iter().map(stamp).collect();
    let stamped = after
        .iter()
        .filter(|entry| !earlier.contains(&stamp(entry)));
    let stamped = stamped.collect_vec();
    if !stamped.is_empty() {
        // An entry with an old time is one that a client has edited.
        let latest = before.iter().filter_map(time).max();
        let is_new =
            |entry: &&Node<'_>| is_placeholder(entry) || is_scale(entry) || time(entry) >= latest;
        let are_new = stamped.iter().all(is_new);
        return only_manager(stamped.into_iter()).filter(|_| are_new);
    }
    // A manager's second write within a second leaves its time as it was.
    only_manager(after.iter().filter(|entry| {
        let is_recent = |time| arrival.duration_since(time).abs() <= JUST_NOW;
        let owns_all = |set: &Node<'_>| {
            !diff.truncated && field_set::has_all(set.raw(), &diff.fields, 0, pace)
        };
        time(entry).map_or(is_scale(entry), is_recent)
            && entry.get("fieldsV1").is_some_and(owns_all)
    }))
}

fn entries<'a>(object: &'a str, pace: Pace<'_>) -> Vec<Node<'a>> {
    let member = |json, key| Members::of(json, pace).member(key).unwrap_or_default();
    let entries = member(member(object, "metadata"), "managedFields");
    Members::of(entries, pace).values().map(Node::new).collect()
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

#[cfg(test)]
mod tests {
    use super::*;
    use informerd_wire::json::UNPACED;
    use serde_json::{Value, json};
    use std::cell::Cell;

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
            let diff = Diff::between(&before, &after, false, UNPACED).unwrap();
            let arrival = Timestamp::from_second(arrival).unwrap();
            let found = of_update(&before, &after, &diff, arrival, UNPACED);
            assert_eq!(found.as_deref(), expected, "{after}");
        }
    }

    #[test]
    fn ten_times_the_changed_fields_take_ten_times_the_reading() {
        let bytes_read = |count: usize| {
            let object = |value| {
                let env = (0..count).map(|it| json!({"name": format!("V{it:04}"), "value": value}));
                let owned = (0..count).map(|it| {
                    (
                        format!(r#"k:{{"name":"V{it:04}"}}"#),
                        json!({"f:value": {}}),
                    )
                });
                let container = json!({"f:env": Value::from_iter(owned)});
                let fields = json!({"f:containers": {r#"k:{"name":"main"}"#: container}});
                let entry =
                    json!({"manager": "ann", "time": Timestamp::UNIX_EPOCH, "fieldsV1": fields});
                let containers = json!([{"env": env.collect_vec(), "name": "main"}]);
                json!({"containers": containers, "metadata": {"managedFields": [entry]}})
                    .to_string()
            };
            let (before, after, read) = (object("a"), object("b"), Cell::new(0));
            let pace = |bytes| {
                read.set(read.get() + bytes);
                true
            };
            let diff = Diff::between(&before, &after, false, &pace).unwrap();
            assert_eq!(diff.fields.len(), count);
            let found = of_update(&before, &after, &diff, Timestamp::UNIX_EPOCH, &pace);
            assert_eq!(found.as_deref(), Some("ann"));
            read.get()
        };
        assert!((9..=10).contains(&(bytes_read(1000) / bytes_read(100))));
    }
}
