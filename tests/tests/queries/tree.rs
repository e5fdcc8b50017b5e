//! Trees, held against the owners that the apiserver's plain lists show.

use crate::support::{
    ask, covered, create_owned, name_of, owner_references, pick, random, skipped,
};
use anyhow::Result;
use informerd_tests::{array, fixture::Fixture, samples, text, unique};
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet};

/// Such as `a(b(c) d)`.
fn outline(item: &Value) -> String {
    let name = text(&item["name"]).expect("a name");
    let children = array(&item["children"]).expect("children");
    match &*Vec::from_iter(children.iter().map(outline)).join(" ") {
        "" => name.to_owned(),
        children => format!("{name}({children})"),
    }
}

type Children = BTreeMap<String, BTreeSet<String>>;

/// Each object's children, which the tree must list exactly once.
fn read_children(item: &Value, found: &mut Children) -> Result<()> {
    let (name, children) = (text(&item["name"])?, array(&item["children"])?);
    if item["repeated"] == true {
        assert!(children.is_empty() && found.contains_key(name), "{item}");
        return Ok(());
    }
    let names = children
        .iter()
        .map(|child| Ok(text(&child["name"])?.to_owned()));
    let earlier = found.insert(name.to_owned(), names.collect::<Result<_>>()?);
    assert_eq!(earlier, None, "{name} is listed twice");
    children
        .iter()
        .try_for_each(|child| read_children(child, found))
}

fn expected_children(owner: &Value, objects: &[Value], found: &mut Children) {
    let is_owned = |object: &&Value| {
        let mut owners = object["metadata"]["ownerReferences"]
            .as_array()
            .into_iter()
            .flatten();
        owners.any(|it| it["uid"] == owner["metadata"]["uid"])
    };
    let children = objects.iter().filter(is_owned);
    let names = children.clone().map(|child| name_of(child).to_owned());
    if found
        .insert(name_of(owner).to_owned(), names.collect())
        .is_none()
    {
        children.for_each(|child| expected_children(child, objects, found));
    }
}

#[tokio::test]
async fn random_owners_with_cycles_give_each_object_its_children_once() -> Result<()> {
    let fixture = Fixture::new().await?;
    let collections = fixture.both(&[]).await?;
    let mut random = random();
    let mut created = Vec::new();
    for index in 0..30 {
        let collection = pick(&mut random, &collections);
        let object = fixture.either(collection, &format!("o{index}")).await?;
        created.push((collection, fixture.admin.create(collection, &object).await?));
    }
    let mut objects = Vec::new();
    for (collection, object) in &created {
        let owners = (0..random.usize(..3)).map(|_| &pick(&mut random, &created).1);
        let references = owner_references(&Vec::from_iter(owners));
        let patch = json!({"metadata": {"ownerReferences": references}});
        let path = format!("{collection}/{}", name_of(object));
        objects.push(fixture.admin.patch(&path, &patch).await?);
    }
    let served = fixture.serve_both(&[]).await?;

    let (namespace, widgets) = (&fixture.namespace, fixture.widgets().await?.resource());
    let mut edges = 0;
    for object in &objects {
        let resource = if object["kind"] == "Widget" {
            &widgets
        } else {
            "cm"
        };
        let tree = format!(
            "tree?type={resource}&namespace={namespace}&name={}",
            name_of(object)
        );
        let answer = ask(&served.proxy, &tree).await?;
        let (mut found, mut expected) = Default::default();
        assert_eq!(array(&answer["items"])?.len(), 1);
        read_children(&answer["items"][0], &mut found)?;
        expected_children(object, &objects, &mut expected);
        assert_eq!(found, expected, "{tree}");
        assert_eq!(answer["truncated"], false);
        edges += expected.values().flatten().count();
    }
    assert!(edges > 20, "only {edges} children were compared");
    Ok(())
}

async fn deploy(fixture: &Fixture<'_>) -> Result<String> {
    let apps = |plural| fixture.path("/apis/apps/v1", plural);
    let web = create_owned(
        fixture,
        &apps("deployments"),
        samples::deployment("web"),
        &[],
    )
    .await?;
    let set = samples::deployment("web-1");
    let set = create_owned(fixture, &apps("replicasets"), set, &[&web]).await?;
    for (name, owners) in [("a", &[&set][..]), ("b", &[&set]), ("stray", &[])] {
        let pod = samples::pod(name, json!({}));
        create_owned(fixture, &fixture.core("pods"), pod, owners).await?;
    }
    Ok(format!(
        "tree?type=deploy&namespace={}&name=web",
        fixture.namespace
    ))
}

#[tokio::test]
async fn a_cold_instance_starts_the_caches_that_a_deployment_needs() -> Result<()> {
    let fixture = Fixture::new().await?;
    let tree = deploy(&fixture).await?;
    let informerd = fixture.informerd().arg("--on-demand").start().await?;

    let answer = ask(&informerd.client(), &tree).await?;
    assert_eq!(outline(&answer["items"][0]), "web(web-1(a b))");
    assert_eq!(
        covered(&answer),
        ["deployments.apps", "pods", "replicasets.apps"]
    );
    assert_eq!(skipped(&answer), ["* not-cached"]);
    let requests = fixture.control_plane.audit().by_user(informerd.user())?;
    assert!(
        !requests.iter().any(|it| it.uri.starts_with("/api/v1/pods")),
        "{requests:?}"
    );

    let missing = format!("/informerd/{tree}-typo");
    informerd.client().get(&missing).await?.code(404)?;
    Ok(())
}

#[tokio::test]
async fn a_missing_link_is_named() -> Result<()> {
    let fixture = Fixture::new().await?;
    let tree = deploy(&fixture).await?;
    let served = fixture.serve("deploy,pods", &[]).await?;

    let answer = ask(&served.proxy, &tree).await?;
    assert_eq!(outline(&answer["items"][0]), "web");
    assert_eq!(
        skipped(&answer),
        ["replicasets.apps not-cached", "* not-cached"]
    );
    Ok(())
}

#[tokio::test]
async fn only_a_cluster_scoped_owner_reaches_into_other_namespaces() -> Result<()> {
    let (here, there) = (Fixture::new().await?, Fixture::new().await?);
    let name = unique("node");
    let node = create_owned(
        &here,
        "/api/v1/nodes",
        json!({"metadata": {"name": name}}),
        &[],
    )
    .await?;
    let map = |name| samples::config_map(name, json!({}));
    let near = create_owned(&here, &here.core("configmaps"), map("near"), &[&node]).await?;
    create_owned(&there, &there.core("configmaps"), map("far"), &[&node]).await?;
    create_owned(&there, &there.core("configmaps"), map("invalid"), &[&near]).await?;
    let served = here.serve("nodes,configmaps", &[]).await?;

    let tree = format!("tree?type=node&namespace={}&name={name}", here.namespace);
    let answer = ask(&served.proxy, &tree).await?;
    assert_eq!(outline(&answer["items"][0]), format!("{name}(near far)"));
    assert_eq!(answer["items"][0]["namespace"], "");
    Ok(())
}

#[tokio::test]
async fn a_very_deep_tree_is_cut_and_says_where() -> Result<()> {
    let fixture = Fixture::new().await?;
    let mut owner = None;
    for index in 0..52 {
        let object = samples::config_map(&format!("o{index}"), json!({}));
        let (path, owners) = (fixture.core("configmaps"), Vec::from_iter(&owner));
        owner = Some(create_owned(&fixture, &path, object, &owners).await?);
    }
    let served = fixture.serve("configmaps", &[]).await?;

    let tree = format!("tree?type=cm&namespace={}&name=o0", fixture.namespace);
    let answer = ask(&served.proxy, &tree).await?;
    let last = (1..50).fold(&answer["items"][0], |item, _| &item["children"][0]);
    assert_eq!(outline(last), "o49");
    assert_eq!([&answer["truncated"], &last["truncated"]], [true, true]);
    Ok(())
}
