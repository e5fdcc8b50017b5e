//! Built-in types in protobuf. Their field selectors are in `api::fields`.

use crate::support::{Fixture, accept, kinds, queries, warm};
use anyhow::Result;
use informerd_tests::{eventually, mask, query, wait_for};
use serde_json::json;

#[tokio::test]
async fn objects_and_pages() -> Result<()> {
    let fixture = Fixture::new().await?;
    let path = fixture.config_maps(&["a", "b", "c"]).await?;
    // This object's length takes three bytes to write.
    let large = json!({"data": {"x": "x".repeat(20_000)}});
    fixture.admin.patch(&format!("{path}/b"), &large).await?;
    let served = fixture.serve("configmaps", &["--protobuf"]).await?;
    warm(&served.proxy.with_header("accept", accept::PROTOBUF), &path).await?;

    for accept in [accept::PROTOBUF, accept::PROTOBUF_OR_JSON] {
        let asking = served.with_header("accept", accept);
        let mut paths = queries(
            &path,
            &[
                "",
                "labelSelector=name%3Db",
                "labelSelector=absent",
                "pretty=true",
            ],
        );
        paths.extend(["a", "b", "absent"].map(|name| format!("{path}/{name}")));
        for answer in asking.hits(paths).await? {
            assert_eq!(answer.header("content-type"), Some(accept::PROTOBUF));
        }
        assert_eq!(asking.pages(&path, 2).await?.len(), 2);
    }
    assert_eq!(served.hit(&path).await?.names()?, ["a", "b", "c"]);
    Ok(())
}

#[tokio::test]
async fn watches_and_streaming_lists() -> Result<()> {
    let fixture = Fixture::new().await?;
    let path = fixture.config_maps(&["a", "b"]).await?;
    let served = fixture.serve("configmaps", &["--protobuf"]).await?;
    let asking = served.with_header("accept", accept::PROTOBUF);
    let list = warm(&asking.proxy, &path).await?;
    let start = mask::list_version(&list.body).unwrap_or_default();

    let visible = query::labels(&path, "!hidden");
    let mut stream = asking
        .watch(&format!("{visible}&{}", asking.state_query()))
        .await?;
    stream.expect_state(&["ADDED a", "ADDED b"]).await?;
    fixture
        .label(&format!("{path}/a"), "changed", "yes")
        .await?;
    fixture.label(&format!("{path}/a"), "hidden", "yes").await?;
    fixture.admin.delete(&format!("{path}/b")).await?;
    fixture.config_maps(&["c"]).await?;

    let replay = asking
        .watch(&format!("{visible}&watch=true&resourceVersion={start}"))
        .await?;
    for mut watch in [stream, replay] {
        watch
            .expect(&["MODIFIED a", "DELETED a", "DELETED b", "ADDED c"])
            .await?;
    }
    Ok(())
}

#[tokio::test]
async fn the_second_cache_starts_when_a_client_first_asks() -> Result<()> {
    let fixture = Fixture::new().await?;
    let [config_maps, widgets] = fixture.both(&["a"]).await?;
    let served = fixture
        .serve_both(&["--protobuf", "--namespace", &fixture.namespace])
        .await?;
    let reflectors = || -> Result<usize> {
        let requests = fixture
            .control_plane
            .audit()
            .by_user(served.informerd.user())?;
        let is_reflector = |uri: &str| {
            let is_first_page = uri.contains("limit=") && !uri.contains("continue=");
            uri.starts_with(&config_maps)
                && !uri.contains("fieldSelector")
                && (uri.contains("sendInitialEvents") || is_first_page)
        };
        Ok(requests
            .iter()
            .filter(|request| is_reflector(&request.uri))
            .count())
    };
    served.hit(&config_maps).await?;
    assert_eq!(reflectors()?, 1);

    let asking = served.with_header("accept", accept::PROTOBUF_OR_JSON);
    eventually("protobuf in place of JSON", || async {
        let answer = asking.proxy.get(&config_maps).await?.hit()?;
        wait_for!(
            answer.header("content-type") == Some(accept::PROTOBUF),
            "{answer}"
        );
        Ok(())
    })
    .await?;
    assert_eq!(reflectors()?, 2);
    assert_eq!(
        asking.hit(&widgets).await?.header("content-type"),
        Some(accept::JSON)
    );
    Ok(())
}

#[tokio::test]
async fn every_watchable_type() -> Result<()> {
    let fixture = Fixture::new().await?;
    let (served, kinds) = kinds::serve_all(&fixture, &["--protobuf"]).await?;
    let asking = served.with_header("accept", accept::PROTOBUF);

    kinds::check_each(&kinds, async |kind| {
        warm(&asking.proxy, &kind.object()).await?;
        asking.hit(&kind.object()).await?.success()?;
        asking.hit(&kind.list()).await?.success()?;
        let added = format!("ADDED {}", kind.name);
        asking
            .watch(&format!("{}&{}", kind.list(), asking.state_query()))
            .await?
            .expect_state(&[&added])
            .await
    })
    .await?;
    // Events and lists must agree in bytes and cells, or each comparison would cause a list.
    let command = fixture.informerd().without_kubeconfig();
    let verify = ["verify", "--server", served.informerd.url()];
    let output = command.run(&verify).await?.output;
    assert!(
        output.contains("same as upstream") && !output.contains("DIFFERENT"),
        "{output}"
    );
    Ok(())
}

#[tokio::test]
async fn the_first_informer_of_a_large_type_waits_for_protobuf_and_small_reads_take_json()
-> Result<()> {
    let fixture = Fixture::new().await?;
    let names =
        Vec::from_iter((0..260).map(|number| json!({"metadata": {"name": format!("c{number}")}})));
    let path = fixture.core("configmaps");
    fixture.fill(&path, names).await?;
    let flags = ["--namespace", &fixture.namespace];
    let served = fixture.serve("configmaps", &flags).await?;
    let client = served.proxy.with_header("accept", accept::PROTOBUF_OR_JSON);
    for (path, expected) in [
        (&format!("{path}/c1"), accept::JSON),
        (&format!("{path}?resourceVersion=0"), accept::PROTOBUF),
        (&format!("{path}/c1"), accept::PROTOBUF),
    ] {
        let answer = client.get(path).await?.hit()?;
        assert_eq!(answer.header("content-type"), Some(expected), "{path}");
    }
    Ok(())
}
