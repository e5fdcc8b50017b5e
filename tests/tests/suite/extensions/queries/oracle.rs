//! What a query should give, worked out from the apiserver's plain list in the plainest way.

use jiff::Timestamp;
use serde_json::{Value, json};
use std::{
    cmp::Ordering,
    collections::{BTreeMap, BTreeSet},
    mem::discriminant,
};

/// A path as informerd takes it, and the same as a function.
#[derive(Clone, Copy)]
pub(super) struct Path(pub(super) &'static str, fn(&Value) -> Vec<&Value>);

pub(super) const PATHS: [Path; 10] = [
    Path("kind", |it| vec![&it["kind"]]),
    Path("metadata.name", |it| vec![&it["metadata"]["name"]]),
    Path("metadata.annotations['a.test/b']", |it| {
        vec![&it["metadata"]["annotations"]["a.test/b"]]
    }),
    Path("spec.one", |it| vec![&it["spec"]["one"]]),
    Path(".spec.list", |it| vec![&it["spec"]["list"]]),
    Path("spec.list[-1]", |it| {
        Vec::from_iter(items(&it["spec"]["list"]).last())
    }),
    Path("spec.map.*", |it| {
        let map = it["spec"]["map"].as_object();
        map.into_iter().flat_map(|map| map.values()).collect()
    }),
    Path("spec.parts[*].n", |it| {
        Vec::from_iter(items(&it["spec"]["parts"]).iter().map(|it| &it["n"]))
    }),
    Path(r#"spec.parts[?(@.type=="a")].n"#, |it| {
        let parts = items(&it["spec"]["parts"]).iter();
        Vec::from_iter(parts.filter(|it| it["type"] == "a").map(|it| &it["n"]))
    }),
    Path("before", |it| vec![&it["before"]]),
];

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

impl Path {
    fn values(self, object: &Value) -> Vec<&Value> {
        let found = self.1(object).into_iter().flat_map(|value| match value {
            Value::Array(items) => items.iter().collect(),
            other => vec![other],
        });
        found
            .filter(|it| it.is_string() || it.is_number() || it.is_boolean())
            .collect()
    }

    fn texts(self, object: &Value) -> Vec<String> {
        self.values(object).into_iter().map(text).collect()
    }
}

fn text(value: &Value) -> String {
    value.as_str().map_or(value.to_string(), str::to_owned)
}

#[derive(PartialEq, PartialOrd)]
enum Meaning {
    Number(f64),
    Time(Timestamp),
    Text(String),
}

/// Knows the suffixes that the tests use, with values that a float holds exactly.
fn meaning(text: &str) -> Meaning {
    let units = [("", 1e3), ("m", 1.0), ("k", 1e6), ("Ki", 1024e3)];
    let in_thousandths = |(suffix, factor): (&str, f64)| {
        Some(text.strip_suffix(suffix)?.parse::<f64>().ok()? * factor)
    };
    match (units.into_iter().find_map(in_thousandths), text.parse()) {
        (Some(number), _) => Meaning::Number(number),
        (_, Ok(time)) => Meaning::Time(time),
        _ => Meaning::Text(text.to_owned()),
    }
}

fn compare(a: &str, b: &str) -> Ordering {
    meaning(a).partial_cmp(&meaning(b)).expect("none is NaN")
}

pub(super) fn meets(object: &Value, path: Path, operator: &str, operand: &str) -> bool {
    let texts = path.texts(object);
    let order = |text: &String| match (meaning(text), meaning(operand)) {
        // A name is text, and none here begins with a digit.
        _ if path.0 == "metadata.name" && !operand.starts_with(char::is_numeric) => {
            Some(text.as_str().cmp(operand))
        }
        (a, b) if discriminant(&a) == discriminant(&b) => a.partial_cmp(&b),
        _ => None,
    };
    let has_no_unit = |text: &str| text.parse::<f64>().is_ok();
    let is_equal = |value: &Value| match value.as_str() {
        Some(text) if has_no_unit(text) && has_no_unit(operand) => text == operand,
        _ => order(&text(value)) == Some(Ordering::Equal),
    };
    let mut orders = texts.iter().filter_map(order);
    match operator {
        "=" => path.values(object).into_iter().any(is_equal),
        "!=" => !path.values(object).into_iter().any(is_equal),
        "<" => orders.any(Ordering::is_lt),
        "<=" => orders.any(Ordering::is_le),
        ">" => orders.any(Ordering::is_gt),
        ">=" => orders.any(Ordering::is_ge),
        "~" => texts
            .iter()
            .any(|it| it.to_uppercase().contains(&operand.to_uppercase())),
        _ => panic!("{operator} is no operator"),
    }
}

pub(super) fn sort(objects: &mut [Value], path: Path, is_falling: bool) {
    let order = |a: &String, b: &String| match is_falling {
        true => compare(b, a),
        false => compare(a, b),
    };
    let first = |object| path.texts(&object).into_iter().min_by(order);
    objects.sort_by(|a, b| match (first(a.clone()), first(b.clone())) {
        (Some(a), Some(b)) => order(&a, &b),
        (a, b) => a.is_none().cmp(&b.is_none()),
    });
}

pub(super) fn count(objects: &[Value], path: Path) -> Vec<Value> {
    let (mut counts, mut without) = (BTreeMap::<String, usize>::new(), 0);
    for object in objects {
        let texts = BTreeSet::from_iter(path.texts(object));
        without += usize::from(texts.is_empty());
        for text in texts {
            *counts.entry(text).or_default() += 1;
        }
    }
    let mut counts = Vec::from_iter(counts);
    counts.sort_by(|a, b| compare(&a.0, &b.0));
    let mut counts = Vec::from_iter(counts.into_iter().map(|(text, count)| (Some(text), count)));
    counts.extend((without > 0).then_some((None, without)));
    counts.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    let entry = |(value, count)| json!({"value": value, "count": count});
    counts.into_iter().map(entry).collect()
}
