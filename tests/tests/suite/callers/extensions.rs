//! Indexes and projections take the rights that the plain read does.

use super::{Credential, READ};
use crate::support::{Fixture, warm};
use anyhow::Result;
use informerd_tests::query;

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
