//! Search, held against the apiserver's plain lists.

use crate::support::{ask, covered, lines, name_of, names, pick, random, skipped};
use anyhow::Result;
use informerd_tests::{array, fixture::Fixture, query, samples, text};
use serde_json::{Value, json};

const WORDS: [&str; 5] = ["pay", "payments", "cart", "web", "db"];

/// Each type in the order of an answer, with its API and the way to its pod's spec.
const TYPES: [(&str, &str, &str); 4] = [
    ("configmaps", "/api/v1", "/none"),
    (
        "cronjobs",
        "/apis/batch/v1",
        "/spec/jobTemplate/spec/template/spec",
    ),
    ("deployments", "/apis/apps/v1", "/spec/template/spec"),
    ("pods", "/api/v1", "/spec"),
];

fn object(random: &mut fastrand::Rng, index: usize, plural: &str, pod_spec: &str) -> Value {
    let mut word = || *pick(random, &WORDS);
    let name = format!("{}-{index}", word());
    let mut object = match plural {
        "configmaps" => json!({"data": {"image": word()}}),
        "cronjobs" => json!({"spec": {
            "schedule": "@daily",
            "jobTemplate": {"spec": samples::job("")["spec"]},
        }}),
        "deployments" => samples::deployment("x"),
        _ => samples::pod("", json!({})),
    };
    let labels = json!({word(): word().to_uppercase()});
    object["metadata"] = json!({"name": name, "labels": labels, "annotations": {"image": word()}});
    if let Some(spec) = object.pointer_mut(pod_spec) {
        spec["containers"][0]["image"] = format!("r.test/{}:V{}", word(), index % 3).into();
        spec["initContainers"] = json!([{"name": word(), "image": format!("a&b/{}", word())}]);
    }
    object
}

/// What the object has that contains `q`, as `field value`.
fn expected_matches(object: &Value, pod_spec: &str, q: &str) -> Result<Vec<String>> {
    let mut values = vec![("name", name_of(object).to_owned())];
    for (key, value) in object["metadata"]["labels"]
        .as_object()
        .into_iter()
        .flatten()
    {
        values.push(("label", format!("{key}={}", text(value)?)));
    }
    if let Some(spec) = object.pointer(pod_spec) {
        for list in ["initContainers", "containers"] {
            values.push(("image", text(&spec[list][0]["image"])?.to_owned()));
        }
    }
    values.retain(|(_, value)| value.to_lowercase().contains(&q.to_lowercase()));
    Ok(Vec::from_iter(
        values
            .iter()
            .map(|(field, value)| format!("{field} {value}")),
    ))
}

#[tokio::test]
async fn random_searches_find_what_plain_lists_have() -> Result<()> {
    let (fixture, neighbour) = (Fixture::new().await?, Fixture::new().await?);
    neighbour.config_maps(&WORDS).await?;
    let mut random = random();
    let mut lists = Vec::new();
    for (plural, api, pod_spec) in TYPES {
        let objects = (0..12).map(|index| object(&mut random, index, plural, pod_spec));
        fixture
            .fill(&fixture.path(api, plural), Vec::from_iter(objects))
            .await?;
        lists.push(fixture.admin.read(&fixture.path(api, plural)).await?);
    }
    let served = fixture.serve("cm,cj,deploy,po", &["--compact"]).await?;

    let more = [
        "-1", "Y=PAY", "=", ":v2", "r.test/c", "A&B/w", "\"", "nothing",
    ];
    let mut found = 0;
    for _ in 0..60 {
        let q = *pick(&mut random, &[&WORDS[..], &more].concat());
        let mask = random.u8(..16);
        let (mut types, mut expected) = (Vec::new(), Vec::new());
        for (index, ((plural, _, pod_spec), list)) in TYPES.iter().zip(&lists).enumerate() {
            if mask >> index & 1 == 1 {
                types.push(*plural);
            } else if mask != 0 {
                continue;
            }
            let (version, kind) = (text(&list["apiVersion"])?, text(&list["kind"])?);
            for object in array(&list["items"])? {
                let (kind, name) = (kind.trim_end_matches("List"), name_of(object));
                let title = format!("{version} {kind} {} {name}", fixture.namespace);
                expected.push((title, expected_matches(object, pod_spec, q)?));
            }
        }
        expected.retain(|(_, matches)| !matches.is_empty());

        let path = format!(
            "search?namespace={}&types={}",
            fixture.namespace,
            types.join(",")
        );
        let answer = ask(&served.proxy, &query::with(&path, "q", q)).await?;
        let titles = lines(
            &answer["items"],
            &["apiVersion", "kind", "namespace", "name"],
        );
        let matches = array(&answer["items"])?.iter();
        let matches = matches.map(|item| lines(&item["matches"], &["field", "value"]));
        assert_eq!(
            Vec::from_iter(titles.into_iter().zip(matches)),
            expected,
            "{path} {q}"
        );
        assert_eq!(answer["complete"], mask != 0, "{answer}");
        found += expected.len();
    }
    assert!(found > 100, "only {found} matches were compared");
    let audit = fixture.control_plane.audit();
    assert!(audit.by_agent(served.proxy.user_agent())?.is_empty());
    Ok(())
}

#[tokio::test]
async fn a_limit_is_shared_between_the_types_and_is_reported() -> Result<()> {
    let fixture = Fixture::new().await?;
    fixture.config_maps(&["x1", "x2", "x3", "x4"]).await?;
    fixture
        .fill(&fixture.core("pods"), [samples::pod("x9", json!({}))])
        .await?;
    let served = fixture.serve("configmaps,pods", &[]).await?;
    let search = format!("search?q=x&namespace={}", fixture.namespace);

    let cut = ask(&served.proxy, &format!("{search}&types=cm,Pod&limit=3")).await?;
    assert_eq!(names(&cut), ["x1", "x2", "x9"]);
    assert_eq!([&cut["truncated"], &cut["complete"]], [true, false]);
    let whole = ask(&served.proxy, &format!("{search}&types=cm,Pod&limit=5")).await?;
    assert_eq!([&whole["truncated"], &whole["complete"]], [false, true]);

    let untyped = ask(&served.proxy, &search).await?;
    assert_eq!(covered(&untyped), ["configmaps", "pods"]);
    assert_eq!(skipped(&untyped), ["* not-cached"]);
    Ok(())
}

#[tokio::test]
async fn a_custom_resource_is_found_by_any_image_in_its_spec() -> Result<()> {
    let fixture = Fixture::new().await?;
    let widgets = fixture.widgets().await?;
    let spec = json!({"steps": [{"run": {"image": "r.test/Builder:1"}}]});
    let object = widgets.object("ci", json!({}), spec);
    fixture
        .fill(&widgets.within(&fixture.namespace), [object])
        .await?;
    let served = fixture.serve_both(&[]).await?;

    let search = format!("search?q=builder&namespace={}", fixture.namespace);
    let answer = ask(&served.proxy, &search).await?;
    let matches = json!([{"field": "image", "value": "r.test/Builder:1"}]);
    assert_eq!(names(&answer), ["ci"]);
    assert_eq!(answer["items"][0]["matches"], matches);
    Ok(())
}
