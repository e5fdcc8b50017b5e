//! What a newcomer reads in the status.

use super::{metric, printed_status, status_when};
use crate::support::{Fixture, array, warm, whoami};
use anyhow::Result;
use informerd_tests::unique;
use serde_json::json;

#[tokio::test]
async fn the_hit_rate_counts_only_what_a_cache_could_answer() -> Result<()> {
    let fixture = Fixture::new().await?;
    let path = fixture.config_maps(&["a"]).await?;
    let flags = ["--namespace", &fixture.namespace];
    let served = fixture.serve("configmaps", &flags).await?;
    let client = &served.proxy;
    whoami(client).await?;
    client.get("/healthz").await?.forwarded("non-resource")?;
    client.get("/api").await?.forwarded("miss")?;
    printed_status(&fixture, &served.informerd)
        .await?
        .said(0, "There was no cacheable read")?
        .said(0, "3 that only the apiserver could answer, and 0 refused")?
        .said(0, "only the apiserver can review a user")?
        .said(0, "a discovery or OpenAPI document was not held")?;

    client.get(&path).await?.hit()?;
    let again = client.with_header("cache-control", "no-cache");
    again.get("/api").await?.forwarded("miss")?;
    printed_status(&fixture, &served.informerd)
        .await?
        .said(0, "50% of 2 cacheable reads")?;
    let metrics = client.get("/informerd/metrics").await?;
    assert_eq!(
        metric(&metrics.text(), "informerd_uncacheable_requests_total")?,
        3.0
    );
    Ok(())
}

#[tokio::test]
async fn rights_in_one_namespace_are_no_fault() -> Result<()> {
    let (fixture, user) = (Fixture::new().await?, unique("limited"));
    let path = fixture.config_maps(&["a"]).await?;
    fixture
        .grant(
            &user,
            &["get", "list", "watch"],
            "configmaps",
            Some(&fixture.namespace),
        )
        .await?;
    let informerd = fixture.informerd_as(&user)?.start().await?;
    let client = informerd.client();
    let refusal = client.get("/api/v1/configmaps").await?.code(403)?.json()?;
    warm(&client, &path).await?;

    let status = status_when(&client, |it| it["caches"][0]["forbidden"].is_string()).await?;
    assert_eq!(status["caches"][0]["forbidden"], refusal["message"]);
    assert_eq!(status["notes"], json!([]));
    let text = printed_status(&fixture, &informerd)
        .await?
        .said(0, &format!("configmaps in {}   live", fixture.namespace))?
        .said(0, "Asked for, but beyond informerd's rights")?
        .output;
    for confusing in [" down ", "informerd-probe", "--resource configmaps"] {
        assert!(!text.contains(confusing), "{text}");
    }

    // A type that the operator has named is another matter.
    let informerd = fixture.informerd_as(&user)?.arg("--resource=configmaps");
    let informerd = informerd.spawn().await?;
    let is_noted =
        |status: &serde_json::Value| status["notes"].to_string().contains("may not read it");
    let status = status_when(&informerd.client(), is_noted).await?;
    let cache = &status["caches"][0];
    assert_eq!(
        json!([cache["state"], cache["forbidden"]]),
        json!(["down", null])
    );
    assert!(!status.to_string().contains("informerd-probe"), "{status}");
    Ok(())
}

#[tokio::test]
async fn an_index_that_matches_nothing_stands_out() -> Result<()> {
    let fixture = Fixture::new().await?;
    let flags = [
        "--namespace",
        &fixture.namespace,
        "--index=cm:right=metadata.name",
        "--index=cm:wrong=metadata.nam",
    ];
    let served = fixture.serve("configmaps", &flags).await?;
    let status = served.proxy.read("/informerd/status").await?;
    let of_no_objects = array(&status["caches"][0]["indexes"])?;
    assert_eq!(of_no_objects.len(), 3);
    assert!(of_no_objects.iter().all(|it| it["matchesNothing"] == false));

    fixture.config_maps(&["a"]).await?;
    let status = status_when(&served.proxy, |it| it["caches"][0]["objects"] == 1).await?;
    assert_eq!(
        status["caches"][0]["indexes"][2],
        json!({"name": "wrong", "path": "metadata.nam", "matchesNothing": true})
    );
    printed_status(&fixture, &served.informerd)
        .await?
        .said(0, "owner, right, wrong (no object has metadata.nam)")?;
    Ok(())
}
