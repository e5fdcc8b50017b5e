//! informerd is killed under a client, and another takes its place.

use crate::support::{FaultFixture, Format, Stream, expect};
use anyhow::{Context, Result};
use informerd_tests::{free_port, query, version};

#[tokio::test]
async fn a_client_finishes_its_pages_and_resumes_its_watch() -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    for name in ["a", "b", "c", "d"] {
        fixture.add(name).await?;
    }
    let address = format!("127.0.0.1:{}", free_port()?);
    let start = || fixture.caching("configmaps").listen(&address).start();
    let first = start().await?;
    let paged = format!("{}?limit=2", fixture.path);
    let page = first.client().get(&paged).await?.hit()?;
    let listed = version(&page.json()?);
    let mut stream = Stream::open(&first.client(), Format::Json, &fixture.since(listed)).await?;
    assert!(stream.head.is_hit());

    first.process().kill();
    assert_eq!(stream.next().await?, None);
    assert!(stream.cut_off);
    fixture.admin.delete(&fixture.object("c")).await?;
    fixture.add("e").await?;
    let second = start().await?;
    let client = second.client();

    let token = page.token()?.context("no token")?;
    let rest = client
        .get(&query::with(&paged, "continue", &token))
        .await?
        .forwarded("past-version")?;
    assert_eq!(rest.names()?, ["c", "d"]);
    assert_eq!(version(&rest.json()?), listed);

    let mut watch = client.watch(&fixture.since(listed)).await?;
    fixture.add("f").await?;
    expect::events(&mut watch, &["DELETED c", "ADDED e", "ADDED f"]).await?;
    fixture.settle(&client).await.map(drop)
}

#[tokio::test]
async fn a_write_through_the_old_instance_is_seen_through_the_new() -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    fixture.add("it").await?;
    let (first, client) = fixture.start(&["--allow-writes"]).await?;
    fixture.relay.hold("configmaps");
    client.delete(&fixture.object("it")).await?;
    first.process().kill();

    fixture.relay.release();
    fixture.relay.forget();
    let second = fixture.caching("configmaps").start().await?;
    second
        .client()
        .get(&fixture.object("it"))
        .await?
        .hit()?
        .code(404)?;
    // At version 0, an apiserver that lags could have brought the object back.
    let lax = fixture.relay.seen(|seen| {
        seen.lists("configmaps") && seen.parameter("resourceVersion").as_deref() == Some("0")
    });
    assert!(lax.is_empty(), "{lax:?}");
    Ok(())
}
