use super::*;
use informerd_wire::{json::UNPACED, json_path::JsonPath};
use serde_json::{Value, json};

/// Also requires that each path leads to its old and its new value.
fn paths(before: &Value, after: &Value) -> Vec<String> {
    let json = [before, after].map(Value::to_string);
    let [before, after] = json.each_ref().map(|json| Node::new(json));
    let fields = Diff::between(before.raw(), after.raw(), false, UNPACED)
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
    let after = json!({"a": {"": 1, "*": 1, "b-c": 1, "d.e/f": 1, "g']": 1}, "h": {"']\"]": 1}});
    let expected = [
        "a['']",
        r"a['\*']",
        "a.b-c",
        "a['d.e/f']",
        r"a['g\']']",
        r#"h['\']"]']"#,
    ];
    assert_eq!(paths(&json!({}), &after), expected);
}

#[test]
fn items_are_named_unless_that_would_hide_something() {
    let list =
        |names: &[&str]| json!({"l": Vec::from_iter(names.iter().map(|it| json!({"name": it})))});
    for (after, expected) in [
        (&["x", "a", "b"][..], &["l[?(@.name=='x')]"][..]),
        (&["b", "a"], &["l[0].name", "l[1].name"]),
        (&["a", "b", "b"], &["l[2]"]),
        (&["a", "b c"], &["l[?(@.name=='b')]", "l[?(@.name=='b c')]"]),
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
        let (fields, truncated) = Diff::between("{}", &json, false, UNPACED).unwrap().render();
        assert_eq!((fields.len(), truncated), (most, true));
    }
}

#[test]
fn subjects_are_told_apart_by_name_kind_and_namespace() {
    let user = |name| json!({"kind": "User", "name": name});
    let account =
        |namespace| json!({"kind": "ServiceAccount", "name": "ci", "namespace": namespace});
    for (subjects, first) in [
        (
            vec![user("ann@a.example"), user("ben@a.example")],
            "@.name=='ann@a.example'",
        ),
        (vec![user(r"o'x:\)]"), user("")], r"@.name=='o\'x:\\)]'"),
        (
            vec![user("ci"), account("a")],
            "@.name=='ci' && @.kind=='User'",
        ),
        (
            vec![account("a"), account("b")],
            "@.name=='ci' && @.namespace=='a'",
        ),
        (
            vec![user("ci"), account("a"), account("b")],
            "@.name=='ci' && !@.namespace",
        ),
    ] {
        let found = paths(&json!({"s": subjects}), &json!({"s": subjects[1..]}));
        assert_eq!(found, [format!("s[?({first})]")]);
    }
}

#[test]
fn a_secret_shows_only_which_keys_changed() {
    let secret = |value: &str, key: &str, label: &str| {
        let data = json!({"same": "s3cret", "changed": value, key: value});
        let annotations =
            json!({"copy": value, "kubectl.kubernetes.io/last-applied-configuration": value});
        let spec =
            json!({"template": {"stringData": {"a": value}}, "overrides": [{"name": value}]});
        let metadata = json!({"annotations": annotations, "labels": {"l": label}});
        json!({"data": data, "metadata": metadata, "spec": spec}).to_string()
    };
    let diff = |before: &str, after: &str| {
        json!(
            Diff::between(before, after, true, UNPACED)
                .unwrap()
                .render()
                .0
        )
    };
    let (before, after) = (
        secret("s3cret-1", "gone", "a"),
        secret("s3cret-2", "new", "b"),
    );
    let changed = |path| json!({"path": path, "old": "<hidden>", "new": "<hidden>"});
    let expected = json!([
        changed("data.changed"),
        {"path": "data.gone", "old": "<hidden>"},
        {"path": "data.new", "new": "<hidden>"},
        changed("metadata.annotations.copy"),
        {"path": "metadata.labels.l", "old": "a", "new": "b"},
        changed("spec.overrides[0].name"),
        changed("spec.template.stringData.a"),
    ]);
    assert_eq!(diff(&before, &after), expected);
    for bare in [
        "{}",
        r#"{"data":null,"metadata":{"annotations":null},"spec":[]}"#,
    ] {
        let both = json!([diff(bare, &after), diff(&after, bare)]).to_string();
        assert!(!both.contains("s3cret"), "{both}");
    }
}
