//! Which caches a reload keeps, replaces and drops.

use super::Reloading;
use crate::support::{Fixture, warm};
use anyhow::Result;
use informerd_tests::{Scratch, TcpFaultProxy, eventually, samples, version, wait_for};
use serde_json::json;
use std::{cell::Cell, fs};

#[tokio::test]
async fn a_changed_cache_is_replaced_and_the_others_keep_their_watches() -> Result<()> {
    let fixture = Fixture::new().await?;
    let [config_maps, widgets] = fixture.both(&["a", "b"]).await?;
    let widget_type = fixture.widgets().await?.resource();
    let file = |entry: &str| format!("resources: [{widget_type}, {entry}]");
    let served = Reloading::start(&fixture, fixture.informerd(), &file("cm")).await?;
    let since = fixture.version(&widgets).await?;
    let watch = |path: &str| format!("{path}?watch=1&resourceVersion={since}");
    let mut untouched = served.proxy.watch(&watch(&widgets)).await?.hit()?;
    let replaced = served.proxy.watch(&watch(&config_maps)).await?.hit()?;

    served.write(&file("{name: cm, indexes: {n: metadata.name}}"))?;
    assert!(replaced.finish().await?.is_empty());
    fixture
        .label(&format!("{config_maps}/a"), "in", "between")
        .await?;
    let indexed = warm(
        &served.proxy,
        &format!("{config_maps}?fieldSelector=index.n%3Db"),
    )
    .await?;
    assert_eq!(indexed.names()?, ["b"]);
    let mut resumed = served.proxy.watch(&watch(&config_maps)).await?;
    assert_eq!(resumed.event().await?.summary(), "MODIFIED a");

    served.write(&file(
        "{name: cm, labelSelector: name=a, dropManagedFields: true}",
    ))?;
    served.forwards(&config_maps, "outside-scope").await?;
    let narrow = warm(
        &served.proxy,
        &format!("{config_maps}?labelSelector=name%3Da"),
    )
    .await?;
    assert_eq!(narrow.names()?, ["a"]);
    assert!(!narrow.text().contains("managedFields"));

    served.write(&file("cm"))?;
    warm(&served.proxy, &config_maps).await?;
    fixture
        .label(&format!("{widgets}/b"), "after", "all")
        .await?;
    assert_eq!(untouched.event().await?.summary(), "MODIFIED b");
    Ok(())
}

#[tokio::test]
async fn naming_an_on_demand_type_and_unnaming_it_ends_no_watch() -> Result<()> {
    let fixture = Fixture::new().await?;
    let path = fixture.config_maps(&["a"]).await?;
    let file = |rest: &str| format!("namespaces: [{}]\n{rest}", fixture.namespace);
    let served = Reloading::start(&fixture, fixture.informerd(), &file("")).await?;
    warm(&served.proxy, &path).await?;
    let mut watch = served
        .proxy
        .watch(&format!("{path}?watch=1"))
        .await?
        .hit()?;
    assert_eq!(watch.event().await?.summary(), "ADDED a");

    served.write(&file("resources: [cm]"))?;
    served
        .forwards(&fixture.core("limitranges"), "not-cached")
        .await?;
    served.write(&file("idleTimeout: 1s"))?;
    warm(&served.proxy, &fixture.core("podtemplates")).await?;
    fixture.label(&format!("{path}/a"), "after", "both").await?;
    assert_eq!(watch.event().await?.summary(), "MODIFIED a");

    drop(watch);
    served.informerd.logged(&["dropped", "configmaps"]).await?;
    served.write(&file("onDemand: false"))?;
    served.forwards(&path, "not-cached").await
}

#[tokio::test]
async fn namespaces_narrow_and_widen() -> Result<()> {
    let fixture = Fixture::new().await?;
    let (ours, other) = (
        fixture.core("configmaps"),
        "/api/v1/namespaces/default/configmaps",
    );
    let served = Reloading::start(&fixture, fixture.informerd(), "{}").await?;
    let caches = async || {
        let status = served.proxy.read("/informerd/status").await?;
        let caches = status["caches"].as_array().into_iter().flatten();
        anyhow::Ok(json!(Vec::from_iter(caches.map(|it| &it["name"]))))
    };
    warm(&served.proxy, &ours).await?;

    // Two caches of the same objects would each be ahead of the other at times.
    served.write("resources: [cm]")?;
    served
        .informerd
        .logged(&["dropped", &fixture.namespace])
        .await?;
    warm(&served.proxy, other).await?;
    assert_eq!(caches().await?, json!(["configmaps"]));

    served.write("resources: [cm]\nnamespaces: [default]")?;
    served.forwards(&ours, "outside-scope").await?;
    warm(&served.proxy, other).await?;
    assert_eq!(caches().await?, json!(["configmaps in default"]));
    Ok(())
}

#[tokio::test]
async fn writes_are_read_and_no_hit_goes_back_while_a_cache_is_replaced() -> Result<()> {
    let (fixture, dir) = (Fixture::new().await?, Scratch::new()?);
    let path = fixture.config_maps(&["a"]).await?;
    let file = |index: usize| {
        let namespace = &fixture.namespace;
        format!("namespaces: [{namespace}]\nindexes: ['cm:i{index}=metadata.name']")
    };
    let builder = fixture.informerd().arg("--cache-dir").arg(dir.join(""));
    let served = Reloading::start(&fixture, builder.arg("--allow-writes"), &file(0)).await?;
    let is_done = Cell::new(false);

    let reload = async {
        for index in [1, 0].repeat(4) {
            served.write(&file(index))?;
            let indexed = format!("{path}?fieldSelector=index.i{index}%3Da");
            warm(&served.proxy, &indexed).await?;
        }
        is_done.set(true);
        anyhow::Ok(())
    };
    let write_and_read = async {
        let (mut hits, mut newest, mut count) = (0, 0, 0);
        while !is_done.get() || hits == 0 {
            count += 1;
            let patch = json!({"data": {"count": count.to_string()}});
            served.proxy.patch(&format!("{path}/a"), &patch).await?;
            let read = served
                .proxy
                .get(&format!("{path}?resourceVersion=0"))
                .await?;
            let list = read.json()?;
            assert_eq!(list["items"][0]["data"]["count"], count.to_string());
            if read.is_hit() {
                assert!(version(&list) >= newest);
                (hits, newest) = (hits + 1, version(&list));
            }
        }
        anyhow::Ok(())
    };
    tokio::try_join!(reload, write_and_read).map(drop)
}

#[tokio::test]
async fn a_type_that_is_taken_off_the_list_leaves_nothing_behind() -> Result<()> {
    let (fixture, dir) = (Fixture::new().await?, Scratch::new()?);
    let secrets = fixture.core("secrets");
    fixture
        .admin
        .create(&secrets, &json!({"metadata": {"name": "a"}}))
        .await?;
    let builder = fixture.informerd().arg("--cache-dir").arg(dir.join(""));
    let served = Reloading::start(&fixture, builder, "resources: [secrets, cm, limits]").await?;
    let files = async |expected: &[&str]| {
        let mut plurals = Vec::new();
        for entry in fs::read_dir(dir.join(""))? {
            let name = entry?.file_name().display().to_string();
            plurals.extend(name.split_once('-').map(|(plural, _)| plural.to_owned()));
        }
        plurals.sort();
        wait_for!(plurals == expected, "{plurals:?}");
        Ok(())
    };
    eventually("the files", || files(&["configmaps", "limitranges"])).await?;
    let mut watch = served
        .proxy
        .watch(&format!("{secrets}?watch=1"))
        .await?
        .hit()?;
    assert_eq!(watch.event().await?.summary(), "ADDED a");

    // An index is not enough to cache Secrets.
    served.write("resources: [limits]\nindexes: ['secrets:type=type']")?;
    assert!(watch.finish().await?.is_empty());
    served.proxy.get(&secrets).await?.code(403)?;
    eventually("one file", || files(&["limitranges"])).await?;
    let status = served.proxy.get("/informerd/status").await?.json()?;
    assert!(!status["caches"].to_string().contains("secrets"));
    Ok(())
}

#[tokio::test]
async fn it_stays_ready_while_a_new_type_syncs() -> Result<()> {
    let fixture = Fixture::new().await?;
    let relay = TcpFaultProxy::start(fixture.control_plane.port()).await?;
    let builder = fixture.informerd().via(relay.url()).arg("--allow-writes");
    let served = Reloading::start(&fixture, builder, "resources: [limits]").await?;

    relay.hold_reflector();
    served.write("resources: [limits, cm]")?;
    eventually("readyz to name it", || async {
        let readyz = served.proxy.get("/informerd/readyz").await?;
        assert_eq!(readyz.status, 200);
        wait_for!(readyz.text().contains("configmaps: "), "{readyz}");
        Ok(())
    })
    .await?;

    let (path, object) = (
        fixture.core("configmaps"),
        samples::config_map("a", json!({})),
    );
    served.proxy.create(&path, &object).await?;
    relay.release_reflector();
    assert_eq!(warm(&served.proxy, &path).await?.names()?, ["a"]);
    Ok(())
}
