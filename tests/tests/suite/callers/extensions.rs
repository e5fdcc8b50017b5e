//! Indexes and projections take the rights that the plain read does.

use super::{Credential, READ};
use crate::support::{Fixture, warm};
use anyhow::Result;
use informerd_tests::{
    query,
    rbac::{Grant, rule},
};

#[tokio::test]
async fn an_index_or_a_projection_neither_adds_nor_takes_a_right() -> Result<()> {
    let fixture = Fixture::new().await?;
    let path = fixture.config_maps(&["a", "b"]).await?;
    let builder = fixture
        .informerd()
        .args(["--index", "configmaps:name=data.name"]);
    let served = fixture.for_callers(builder, "configmaps").await?;
    let (reader, stranger) = (fixture.account().await?, fixture.account().await?);
    fixture.allow(&reader.user, READ).await?;
    let [reader, stranger] = [reader, stranger]
        .map(|it| fixture.client(served.informerd.url(), &Credential::Token(it.token)));
    let (reader, stranger) = (reader?, stranger?);

    let reads = [
        query::fields(&path, "index.name=b"),
        query::fields(&format!("{path}?keepFields=data"), "metadata.name=b"),
    ];
    for read in &reads {
        assert_eq!(warm(&reader, read).await?.names()?, ["b"]);
        stranger.get(read).await?.code(403)?;
        stranger
            .get(&format!("{read}&watch=true"))
            .await?
            .code(403)?;
        stranger.with_token("unknown").get(read).await?.code(401)?;
    }
    reader
        .get(&query::fields("/api/v1/configmaps", "index.name=b"))
        .await?
        .code(403)?;
    // Nor does a stranger learn which indexes there are.
    stranger
        .get(&query::fields(&path, "index.other=b"))
        .await?
        .code(403)?;
    Ok(())
}

/// Upstream allows what the review has denied, as with the narrow verbs of Kubernetes 1.36.
#[tokio::test]
async fn an_impersonation_that_only_upstream_allows_is_refused_for_good() -> Result<()> {
    let fixture = Fixture::new().await?;
    let path = fixture.config_maps(&["a"]).await?;
    let builder = fixture.informerd().arg("--auth-ttl=1h");
    let served = fixture.for_callers(builder, "configmaps").await?;
    let account = fixture.account().await?;
    let client = fixture.client(served.informerd.url(), &Credential::Token(account.token))?;
    let client = client.with_header("impersonate-user", "bob");
    fixture.allow("bob", READ).await?;
    // The first read is forwarded without a review, and pays for that of the second.
    for _ in 0..2 {
        client.get(&path).await?.code(403)?;
    }

    let impersonate = rule(&["impersonate"], &["users"]);
    Grant::new(&fixture.admin, &account.user, None, impersonate).await?;
    client
        .get(&path)
        .await?
        .forwarded("not-cached")?
        .code(200)?;
    let refusal = client.get(&format!("{path}?keepFields=data")).await?;
    assert!(refusal.code(403)?.text().contains("`impersonate`"));
    Ok(())
}
