//! `--index`, and `fieldSelector=index.NAME=VALUE`.

use crate::support::{Fixture, Served, accept, array};
use anyhow::Result;
use informerd_tests::{TcpFaultProxy, query, samples};
use serde_json::{Value, json};

const INDEX: &str = "pods:image=spec.containers[*].image";

fn pod(name: &str, images: &[&str]) -> Value {
    let container = |(index, image)| json!({"name": format!("c{index}"), "image": image});
    let containers = Vec::from_iter(images.iter().enumerate().map(container));
    let mut pod = samples::pod(name, json!({"name": name}));
    pod["spec"]["containers"] = containers.into();
    pod
}

async fn serve(fixture: &Fixture) -> Result<(Served, String)> {
    let path = fixture.core("pods");
    let mut owned = pod("d", &["db"]);
    owned["metadata"]["ownerReferences"] =
        json!([{"apiVersion": "v1", "kind": "Node", "name": "n", "uid": "owner-uid"}]);
    fixture
        .fill(
            &path,
            [
                pod("a", &["web", "web"]),
                pod("b", &["db", "web"]),
                pod("c", &["web"]),
                owned,
            ],
        )
        .await?;
    Ok((
        fixture
            .serve("pods", &["--index", INDEX, "--protobuf"])
            .await?,
        path,
    ))
}

#[tokio::test]
async fn an_index_selects_what_its_path_reaches() -> Result<()> {
    let fixture = Fixture::new().await?;
    let (served, path) = serve(&fixture).await?;
    for (selector, expected) in [
        ("index.image=web", "a,b,c"),
        ("index.image==db", "b,d"),
        ("index.image!=web", "d"),
        ("index.image=web,index.image=db", "b"),
        ("index.image=web,metadata.name!=b", "a,c"),
        ("index.owner=owner-uid", "d"),
        ("index.image=", "none"),
    ] {
        for (accept, items) in [(accept::PROTOBUF_OR_JSON, "items"), (accept::TABLE, "rows")] {
            let both = served.with_header("accept", accept);
            let found = both
                .proxy
                .get(&query::fields(&path, selector))
                .await?
                .hit()?
                .json()?;
            let direct = both
                .direct
                .with_header("accept", &accept.replace(accept::PROTOBUF, accept::JSON));
            let same = direct
                .read(&query::labels(&path, &format!("name in ({expected})")))
                .await?;
            let without_age = |list: &Value| -> Result<Vec<Value>> {
                Ok(array(&list[items])?
                    .iter()
                    .map(|it| it.get("object").unwrap_or(it).clone())
                    .collect())
            };
            assert_eq!(without_age(&found)?, without_age(&same)?, "{selector}");
        }
    }
    Ok(())
}

#[tokio::test]
async fn pages_come_from_one_snapshot_and_a_watch_follows_the_index() -> Result<()> {
    let fixture = Fixture::new().await?;
    let (served, path) = serve(&fixture).await?;
    let web = query::fields(&path, "index.image=web");
    let mut watch = served
        .proxy
        .watch(&format!("{web}&watch=true"))
        .await?
        .hit()?;
    let first = served.proxy.get(&format!("{web}&limit=2")).await?.hit()?;
    assert_eq!(first.names()?, ["a", "b"]);

    for (name, image) in [("c", "db"), ("c", "other"), ("d", "web")] {
        fixture
            .admin
            .with_header("content-type", "application/json-patch+json")
            .patch(
                &format!("{path}/{name}"),
                &json!([{"op": "replace", "path": "/spec/containers/0/image", "value": image}]),
            )
            .await?;
    }
    for expected in ["ADDED a", "ADDED b", "ADDED c", "DELETED c", "ADDED d"] {
        assert_eq!(watch.event().await?.summary(), expected);
    }
    let token = first.token()?.unwrap_or_default();
    let second = served
        .proxy
        .get(&query::with(&web, "continue", &token))
        .await?
        .hit()?;
    assert_eq!(second.names()?, ["c"]);

    let lost = query::with(&web, "continue", &crate::support::token(1, "a"));
    served.proxy.get(&lost).await?.code(410)?;
    Ok(())
}

#[tokio::test]
async fn what_the_cache_cannot_answer_is_refused_with_the_cause() -> Result<()> {
    let fixture = Fixture::new().await?;
    let (served, path) = serve(&fixture).await?;
    for (path, cause) in [
        (
            query::fields(&path, "index.imgae=web"),
            "this type has owner, image",
        ),
        (
            query::fields(&path, "index.image=web,spec.unknown=1"),
            "by that field",
        ),
        (
            query::fields(&fixture.core("services"), "index.owner=x"),
            "--resource",
        ),
    ] {
        for path in [path.clone(), format!("{path}&watch=true")] {
            let refusal = served.proxy.get(&path).await?.code(400)?;
            assert!(refusal.text().contains(cause), "{refusal}");
        }
    }
    assert!(
        fixture
            .control_plane
            .audit()
            .by_agent(served.proxy.user_agent())?
            .is_empty()
    );

    for (index, cause) in [
        ("pods:image", "TYPE:NAME=PATH"),
        ("pods:image=spec[image", "is no path"),
        ("pods:owner=spec", "built in"),
        ("pods:a.b=spec", "can't name an index"),
    ] {
        let log = fixture
            .informerd()
            .args(["--index", index])
            .failure()
            .await?;
        assert!(log.contains(cause), "{log}");
    }
    Ok(())
}

#[tokio::test]
async fn neither_an_index_nor_a_projection_misses_a_write() -> Result<()> {
    let fixture = Fixture::new().await?;
    let (path, relay) = (
        fixture.core("pods"),
        TcpFaultProxy::start(fixture.control_plane.port()).await?,
    );
    let flags = ["--index", INDEX, "--allow-writes", "--max-staleness=5m"];
    let informerd = fixture
        .informerd()
        .via(relay.url())
        .args(flags)
        .start()
        .await?;
    let client = informerd.client();
    let reads = [
        query::fields(&path, "index.image=web"),
        format!("{path}?keepFields=spec&resourceVersion=0"),
    ];

    relay.hold_reflector();
    client.create(&path, &pod("a", &["web"])).await?;
    for read in &reads {
        assert!(
            client
                .get(read)
                .await?
                .code(429)?
                .header("retry-after")
                .is_some()
        );
    }
    relay.release_reflector();
    for read in &reads {
        assert_eq!(client.get(read).await?.hit()?.names()?, ["a"]);
    }
    Ok(())
}
