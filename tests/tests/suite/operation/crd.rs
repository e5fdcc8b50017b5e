//! `informerd crd`.

use crate::support::{CRDS, Fixture, merged};
use anyhow::Result;
use futures_util::future::try_join_all;
use informerd_tests::{Ran, samples::Widgets, unique, version};
use serde_json::{Value, json};

async fn crd(fixture: &Fixture, args: &[&str]) -> Result<Ran> {
    fixture.informerd().args(args).run(&["crd"]).await
}

async fn ensure(fixture: &Fixture, definition: &Value, flags: &[&str]) -> Result<Ran> {
    let header =
        json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"});
    let file = fixture.control_plane.scratch().write(
        &unique("crd"),
        merged(header, definition.clone()).to_string(),
    )?;
    fixture
        .informerd()
        .arg("-f")
        .arg(file)
        .args(flags)
        .run(&["crd", "ensure"])
        .await
}

fn path(widgets: &Widgets) -> String {
    format!("{CRDS}/{}", widgets.resource())
}

#[tokio::test]
async fn check_and_wait_succeed_only_once_it_is_established() -> Result<()> {
    let fixture = Fixture::new().await?;
    let widgets = Fixture::new_widgets();
    let name = widgets.resource();
    crd(&fixture, &["check", &name])
        .await?
        .said(1, "is absent")?;
    crd(&fixture, &["wait", &name, "--timeout=1s"])
        .await?
        .said(1, "the time ran out")?;
    crd(&fixture, &["check", "../secrets"])
        .await?
        .said(1, "can't name a CRD")?;

    let (definition, wait) = (widgets.definition("Namespaced"), ["wait", &name]);
    let (waited, _) = tokio::try_join!(
        crd(&fixture, &wait),
        fixture.admin.create(CRDS, &definition)
    )?;
    waited.said(0, "is established")?;
    crd(&fixture, &["check", &name])
        .await?
        .said(0, "is established")?;
    fixture
        .informerd_as("nobody")?
        .run(&["crd", "check", &name])
        .await?
        .said(1, "forbidden")?;
    Ok(())
}

#[tokio::test]
async fn ensure_creates_upgrades_and_keeps_what_others_added() -> Result<()> {
    let fixture = Fixture::new().await?;
    let widgets = Fixture::new_widgets();
    let mut definition = widgets.definition("Namespaced");
    ensure(&fixture, &definition, &["--annotation=ours=a=b"])
        .await?
        .said(0, "created")?;
    let theirs = json!({"metadata": {"labels": {"theirs": "1"}, "annotations": {"theirs": "2"}}, "spec": {"names": {"categories": ["theirs"]}}});
    let before = fixture.admin.patch(&path(&widgets), &theirs).await?;

    let audit = fixture.control_plane.audit().since_now();
    ensure(&fixture, &definition, &["--annotation=ours=a=b"])
        .await?
        .said(0, "unchanged")?;
    let requests = audit.mentioning(&path(&widgets))?;
    assert!(requests.iter().all(|it| it.verb == "get"), "{requests:?}");

    definition["spec"]["versions"][0]["name"] = "v2".into();
    definition["spec"]["names"]["categories"] = json!(["ours"]);
    ensure(&fixture, &definition, &[])
        .await?
        .said(0, "upgraded")?;
    ensure(&fixture, &definition, &[])
        .await?
        .said(0, "unchanged")?;
    let after = fixture.admin.read(&path(&widgets)).await?;
    ensure(&fixture, &json!({"kind": "List", "items": [after]}), &[])
        .await?
        .said(0, "unchanged")?;
    assert!(version(&after) > version(&before));
    assert_eq!(
        after["metadata"]["annotations"],
        json!({"ours": "a=b", "theirs": "2"})
    );
    assert_eq!(after["metadata"]["labels"], json!({"theirs": "1"}));
    assert_eq!(
        after["spec"]["names"]["categories"],
        json!(["theirs", "ours"])
    );
    assert_eq!(after["status"]["storedVersions"], json!(["v1", "v2"]));
    Ok(())
}

#[tokio::test]
async fn several_at_once_all_succeed() -> Result<()> {
    let fixture = Fixture::new().await?;
    let widgets = Fixture::new_widgets();
    let (definition, keys) = (widgets.definition("Namespaced"), ["a", "b", "c", "d", "e"]);
    let annotate = async |key| {
        ensure(&fixture, &definition, &[&format!("--annotation={key}=1")])
            .await?
            .said(0, &widgets.resource())
    };
    try_join_all(keys.map(annotate)).await?;
    let annotations = fixture.admin.read(&path(&widgets)).await?["metadata"]["annotations"].take();
    assert_eq!(annotations, Value::from_iter(keys.map(|key| (key, "1"))));
    Ok(())
}

#[tokio::test]
async fn a_failure_names_its_cause_and_deletes_nothing() -> Result<()> {
    let fixture = Fixture::new().await?;
    let widgets = fixture.custom_widgets(|_| ()).await?;
    ensure(&fixture, &widgets.definition("Cluster"), &[])
        .await?
        .said(1, "immutable")?;
    ensure(&fixture, &json!({"kind": "ConfigMap"}), &[])
        .await?
        .said(1, "can't use")?;
    fixture.admin.read(&widgets.all()).await?;

    // This CRD's kind is taken, so the CRD is never established.
    let name = format!("rivals.{}", widgets.group);
    let rival = json!({"metadata": {"name": name}, "spec": {"names": {"plural": "rivals"}}});
    let rival = merged(widgets.definition("Namespaced"), rival);
    fixture.admin.create(CRDS, &rival).await?;
    ensure(&fixture, &rival, &["--timeout=3s", "--annotation=a=b"])
        .await?
        .said(1, "the time ran out")?;
    crd(&fixture, &["check", &name])
        .await?
        .said(1, "is not established")?;
    Ok(())
}
