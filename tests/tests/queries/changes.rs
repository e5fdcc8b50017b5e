//! Changes, held against the objects that the apiserver returned for each write.

use crate::support::{ask, lines, names, pick, random};
use anyhow::{Context, Result};
use informerd_tests::{TcpFaultProxy, array, fixture::Fixture, query, samples, text};
use jiff::Timestamp;
use regex::Regex;
use serde_json::{Value, json};

/// One write that changed more than `managedFields`.
struct Write {
    name: &'static str,
    manager: String,
    before: Option<Value>,
    after: Option<Value>,
}

/// Removes the value at `path` from `object`, and returns it.
fn take(object: &mut Value, path: &str) -> Option<Value> {
    let step = r"\['([^']*)'\]|\[\?\(@\.name=='([^']*)'\)\]|\[(\d+)\]|([\w-]+)";
    let mut value = object;
    for step in Regex::new(step).expect("a pattern").captures_iter(path) {
        value = match [1, 2, 3, 4].map(|group| Some(step.get(group)?.as_str())) {
            [_, Some(name), ..] => value
                .as_array_mut()?
                .iter_mut()
                .find(|it| it["name"] == name)?,
            [_, _, Some(index), _] => value.get_mut(index.parse::<usize>().ok()?)?,
            [quoted, .., plain] => value.get_mut(quoted.or(plain)?)?,
        };
    }
    Some(value.take())
}

/// The object without noise, and without what [`take`] leaves behind.
fn essence(value: &Value) -> Value {
    let noise = ["managedFields", "resourceVersion", "generation"];
    let is_kept = |value: &Value| !value.is_null() && *value != json!({});
    match value {
        Value::Array(items) => items.iter().map(essence).filter(is_kept).collect(),
        Value::Object(members) => {
            let members = members
                .iter()
                .filter(|(key, _)| !noise.contains(&key.as_str()));
            let members = members.map(|(key, value)| (key, essence(value)));
            members.filter(|(_, value)| is_kept(value)).collect()
        }
        other => other.clone(),
    }
}

/// Each entry must be true, and nothing else may differ.
fn check_diff(diff: &Value, mut before: Value, mut after: Value) -> Result<()> {
    for field in array(diff)? {
        let (path, old, new) = (text(&field["path"])?, field.get("old"), field.get("new"));
        assert!(!path.contains("managedFields") && !path.contains("resourceVersion"));
        assert_ne!(old, new, "{path}");
        assert_eq!(take(&mut before, path).as_ref(), old, "{path}");
        assert_eq!(take(&mut after, path).as_ref(), new, "{path}");
    }
    assert_eq!(essence(&before), essence(&after), "{diff}");
    Ok(())
}

fn patch(random: &mut fastrand::Rng) -> Value {
    let values = [json!("x"), json!("<y>"), json!(null)];
    let (value, size) = (pick(random, &values).clone(), random.u8(..3));
    let names = ["a", "b", "c"].into_iter().filter(|_| random.bool());
    let parts = Vec::from_iter(names.map(|name| json!({"name": name, "size": size})));
    match random.u8(..6) {
        0 => json!({"metadata": {"annotations": {"example.test/note": value}}}),
        1 => json!({"spec": {"color": value, "size": size}}),
        2 => json!({"spec": {"deep": {"er": {"key": value, "other": size}}}}),
        3 => json!({"spec": {"parts": parts}}),
        4 => json!({"spec": {"rows": vec![json!({"n": parts.len()}); size.into()]}}),
        _ => json!({"spec": {"args": vec!["-v"; size.into()]}}),
    }
}

#[tokio::test]
async fn random_writes_come_back_with_their_diffs_and_no_wrong_manager() -> Result<()> {
    let fixture = Fixture::new().await?;
    let widgets = fixture.widgets().await?;
    let collection = widgets.within(&fixture.namespace);
    let served = fixture.serve_both(&["--allow-writes"]).await?;
    let (client, mut random, began) = (&served.proxy, random(), Timestamp::now());

    let mut writes = Vec::<Write>::new();
    for _ in 0..120 {
        let name = *pick(&mut random, &["a", "b", "c"]);
        let manager = format!("manager-{}", random.u8(..3));
        let last = writes.iter().rfind(|write| write.name == name);
        let before = last.and_then(|write| write.after.clone());
        let path = format!("{collection}/{name}?fieldManager={manager}");
        let after = match &before {
            None => {
                let object = widgets.object(name, json!({}), json!({"size": 9}));
                let path = query::with(&collection, "fieldManager", &manager);
                Some(client.create(&path, &object).await?)
            }
            Some(_) if random.u8(..10) == 0 => client.delete(&path).await.map(|_| None)?,
            Some(_) => Some(client.patch(&path, &patch(&mut random)).await?),
        };
        if before != after {
            writes.push(Write {
                name,
                manager,
                before,
                after,
            });
        }
    }

    // The writes went through informerd, so the very next query must have them all.
    let changes = format!("changes?since={began}&namespace={}", fixture.namespace);
    let changes = format!("{changes}&types={}", widgets.resource());
    let answer = ask(client, &changes).await?;
    let items = array(&answer["items"])?;
    assert_eq!(
        (items.len(), &answer["complete"]),
        (writes.len(), &json!(true))
    );
    let (mut last_time, mut attributed) = (began, 0);
    for (item, write) in items.iter().rev().zip(&writes) {
        assert_eq!(item["name"], write.name);
        let time = text(&item["time"])?.parse()?;
        assert!((last_time..Timestamp::now()).contains(&time), "{item}");
        last_time = time;
        if let Some(manager) = item.get("manager") {
            assert_eq!(*manager, *write.manager, "{item}");
            attributed += 1;
        }
        match (write.before.clone(), write.after.clone()) {
            (None, _) => assert_eq!([&item["type"], &item["manager"]], ["ADDED", &write.manager]),
            (_, None) => assert_eq!(item["type"], "DELETED"),
            (Some(before), Some(after)) => {
                assert_eq!(item["type"], "MODIFIED");
                check_diff(&item["diff"], before, after)?;
            }
        }
    }
    println!("{attributed} of {} changes have a manager", writes.len());

    let of_b = ask(client, &format!("{changes}&name=b&limit=5")).await?;
    let expected = items.iter().filter(|item| item["name"] == "b").take(5);
    assert_eq!(of_b["items"], Value::from_iter(expected.cloned()));
    assert_eq!([&of_b["truncated"], &of_b["complete"]], [true, false]);

    let tenth = text(&items[10]["time"])?;
    let later = ask(client, &changes.replace(&began.to_string(), tenth)).await?;
    assert_eq!(array(&later["items"])?, &items[..10]);
    Ok(())
}

#[tokio::test]
async fn an_apply_a_scale_and_a_removal_read_as_one_would_expect() -> Result<()> {
    let (fixture, neighbour) = (Fixture::new().await?, Fixture::new().await?);
    let served = fixture.serve("deploy,cm", &["--allow-writes"]).await?;
    let client = &served.proxy;
    let applying = client.with_header("content-type", "application/apply-patch+yaml");
    let path = fixture.path("/apis/apps/v1", "deployments/web");
    let mut object = samples::deployment("web");
    (object["apiVersion"], object["kind"]) = ("apps/v1".into(), "Deployment".into());
    // The apiserver records who scales only if the field has an owner.
    object["spec"]["replicas"] = 1.into();

    applying
        .patch(&format!("{path}?fieldManager=helm"), &object)
        .await?;
    // This only shares the ownership of the fields.
    applying
        .patch(&format!("{path}?fieldManager=flux"), &object)
        .await?;
    object["spec"]["template"]["spec"]["containers"][0]["image"] = "main:2".into();
    applying
        .patch(&format!("{path}?fieldManager=argo&force=true"), &object)
        .await?;
    client
        .create(
            &fixture.core("configmaps"),
            &samples::config_map("map", json!({})),
        )
        .await?;
    client
        .create(
            &neighbour.core("configmaps"),
            &samples::config_map("far", json!({})),
        )
        .await?;
    for replicas in [3, 4] {
        let scale = json!({"spec": {"replicas": replicas}});
        client
            .patch(&format!("{path}/scale?fieldManager=hpa"), &scale)
            .await?;
    }
    let removal = json!({"metadata": {"labels": null}});
    client
        .patch(&format!("{path}?fieldManager=ann"), &removal)
        .await?;

    let changes = format!("changes?since=10m&namespace={}", fixture.namespace);
    assert_eq!(
        names(&ask(client, &changes).await?),
        ["web", "web", "web", "map", "web", "web"]
    );
    let answer = ask(client, &format!("{changes}&types=deploy")).await?;
    let expected = [
        "MODIFIED",
        "MODIFIED hpa",
        "MODIFIED hpa",
        "MODIFIED argo",
        "ADDED helm",
    ];
    assert_eq!(lines(&answer["items"], &["type", "manager"]), expected);
    let image = "spec.template.spec.containers[?(@.name=='main')].image";
    assert_eq!(
        Value::from_iter(
            array(&answer["items"])?
                .iter()
                .map(|item| item["diff"].clone())
        ),
        json!([
            [{"path": "metadata.labels.app", "old": "web"}],
            [{"path": "spec.replicas", "old": 3, "new": 4}],
            [{"path": "spec.replicas", "old": 1, "new": 3}],
            [{"path": image, "old": "example.test/main:1", "new": "main:2"}],
            [],
        ])
    );
    // The instance is younger than ten minutes.
    assert_eq!(answer["complete"], false);
    Ok(())
}

#[tokio::test]
async fn whoever_scales_to_zero_with_a_precondition_is_named_and_nobody_else() -> Result<()> {
    let fixture = Fixture::new().await?;
    let deployments = fixture.path("/apis/apps/v1", "deployments");
    let mut web = samples::deployment("web");
    web["spec"]["replicas"] = 1.into();
    fixture.fill(&deployments, [web]).await?;
    let link = TcpFaultProxy::start(fixture.control_plane.port()).await?;
    let builder = fixture.informerd().via(link.url());
    let informerd = builder
        .args(["--resource=deploy", "--allow-writes"])
        .start()
        .await?;
    let (client, scale) = (informerd.client(), format!("{deployments}/web/scale"));
    let by = |manager| format!("{scale}?fieldManager={manager}");
    let to = |replicas: u8| json!({"spec": {"replicas": replicas}});

    let kubectl = client.with_header("user-agent", "kubectl/v1.34.0 (linux/amd64)");
    let mut to_zero = to(0);
    to_zero["metadata"] = client.read(&scale).await?["metadata"].take();
    kubectl.patch(&scale, &to_zero).await?;
    let mut whole = client.read(&scale).await?;
    whole["spec"]["replicas"] = 2.into();
    client.replace(&by("keda"), &whole).await?;
    // The second write changes nothing, but its answer has a version that the cache has yet to see.
    link.hold_reflector();
    fixture.admin.patch(&by("direct"), &to(0)).await?;
    client.patch(&by("late"), &to(0)).await?;
    link.release_reflector();

    let changes = format!("changes?types=deploy&namespace={}", fixture.namespace);
    assert_eq!(
        lines(
            &ask(&client, &changes).await?["items"],
            &["type", "manager"]
        ),
        ["MODIFIED", "MODIFIED keda", "MODIFIED kubectl"]
    );
    Ok(())
}

#[tokio::test]
async fn without_managed_fields_there_is_a_diff_and_no_manager() -> Result<()> {
    let fixture = Fixture::new().await?;
    let path = format!("{}/a", fixture.config_maps(&["a"]).await?);
    let config = json!({"resources": [{"name": "configmaps", "dropManagedFields": true}]});
    let scratch = fixture.control_plane.scratch();
    let file = scratch.write(&informerd_tests::unique("config"), config.to_string())?;
    let builder = fixture.informerd().args(["--allow-writes", "--config"]);
    let informerd = builder.arg(file).start().await?;
    let client = informerd.client();
    client.patch(&path, &json!({"data": {"name": "b"}})).await?;

    let answer = ask(&client, &format!("changes?namespace={}", fixture.namespace)).await?;
    let item = array(&answer["items"])?.first().context("no change")?;
    assert_eq!(
        item["diff"],
        json!([{"path": "data.name", "old": "a", "new": "b"}])
    );
    assert_eq!(item.get("manager"), None);
    Ok(())
}

#[tokio::test]
async fn large_diffs_cut_the_answer_before_its_limit() -> Result<()> {
    let fixture = Fixture::new().await?;
    let path = format!("{}/a", fixture.config_maps(&["a"]).await?);
    let served = fixture.serve("configmaps", &["--allow-writes"]).await?;
    for letter in 'a'..='l' {
        let patch = json!({"data": {"name": letter.to_string().repeat(1_000_000)}});
        served.proxy.patch(&path, &patch).await?;
    }
    served.proxy.delete(&path).await?;

    let changes = format!("changes?namespace={}", fixture.namespace);
    let answer = ask(&served.proxy, &changes).await?;
    // The deletion with its object of 1 MB, and the eight changes of 2 MB that then pass 16 MiB.
    assert_eq!(names(&answer).len(), 9);
    assert_eq!(answer["truncated"], true);
    Ok(())
}
