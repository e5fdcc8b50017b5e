//! Which cache a read starts, and for how long.

use anyhow::{Result, ensure};
use informerd_tests::{Client, array, eventually, fixture::Fixture, text};

async fn caches(client: &Client) -> Result<Vec<String>> {
    let status = client.read("/informerd/status").await?;
    array(&status["caches"])?
        .iter()
        .map(|cache| Ok(text(&cache["name"])?.to_owned()))
        .collect()
}

async fn hit(client: &Client, path: &str) -> Result<()> {
    eventually("a hit", || async {
        client.get(path).await?.hit().map(drop)
    })
    .await
}

#[tokio::test]
async fn a_lone_get_starts_no_cache_and_a_namespace_is_cached_until_a_wider_read() -> Result<()> {
    let fixture = Fixture::new().await?;
    let informerd = fixture.informerd().start().await?;
    let (client, path) = (informerd.client(), fixture.core("limitranges"));
    for _ in 0..2 {
        client
            .get(&format!("{path}/absent"))
            .await?
            .forwarded("not-cached")?
            .code(404)?;
    }
    ensure!(caches(&client).await?.is_empty());

    hit(&client, &format!("{path}/absent")).await?;
    assert_eq!(
        caches(&client).await?,
        [format!("limitranges in {}", fixture.namespace)]
    );

    hit(&client, "/api/v1/limitranges").await?;
    hit(&client, &path).await?;
    assert_eq!(caches(&client).await?, ["limitranges"]);
    Ok(())
}

#[tokio::test]
async fn reads_of_many_namespaces_end_in_one_cache() -> Result<()> {
    let informerd = Fixture::new().await?.informerd().start().await?;
    let client = informerd.client();
    for index in 0..9 {
        assert_eq!(caches(&client).await?.len(), index);
        hit(&client, &format!("/api/v1/namespaces/n{index}/limitranges")).await?;
    }
    assert_eq!(caches(&client).await?, ["limitranges"]);
    Ok(())
}

#[tokio::test]
async fn a_cache_without_readers_is_dropped_after_the_idle_timeout() -> Result<()> {
    let fixture = Fixture::new().await?;
    let informerd = fixture.informerd().arg("--idle-timeout=3s").start().await?;
    let (client, watched) = (
        informerd.client(),
        fixture.core("podtemplates") + "?watch=true",
    );
    let _watch = eventually("a hit", || async { client.watch(&watched).await?.hit() }).await?;
    hit(&client, &fixture.core("limitranges")).await?;
    informerd.logged(&["dropped", "limitranges"]).await?;
    assert_eq!(
        caches(&client).await?,
        [format!("podtemplates in {}", fixture.namespace)]
    );
    Ok(())
}
