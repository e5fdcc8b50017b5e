//! The limits and the log level of a running instance.

use super::Reloading;
use crate::support::{Fixture, warm};
use anyhow::{Result, ensure};
use informerd_tests::eventually;
use serde_json::json;

#[tokio::test]
async fn the_memory_limit_evicts_a_cache_and_lets_it_back() -> Result<()> {
    let fixture = Fixture::new().await?;
    let path = fixture.core("configmaps");
    let large = |name| json!({"metadata": {"name": name}, "data": {"a": "x".repeat(900_000)}});
    fixture.fill(&path, ["a", "b"].map(large)).await?;
    let file = |limit: &str| {
        let namespace = &fixture.namespace;
        format!("resources: [cm]\nnamespaces: [{namespace}]\nmemoryLimit: {limit}")
    };
    let served = Reloading::start(&fixture, fixture.informerd(), &file("100MB")).await?;
    let one = format!("{path}/a");
    served.hit(&one).await?;

    served.write(&file("2MB"))?;
    served.forwards(&one, "memory").await?;
    served.write(&file("200MB"))?;
    warm(&served.proxy, &one).await?;
    let status = served.proxy.read("/informerd/status").await?;
    assert_eq!(status["memoryLimitBytes"], 200_000_000);
    for name in ["a", "b"] {
        fixture.admin.delete(&format!("{path}/{name}")).await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_shorter_history_holds_for_a_running_cache() -> Result<()> {
    let fixture = Fixture::new().await?;
    let path = fixture.config_maps(&["a", "b"]).await?;
    let served = Reloading::start(&fixture, fixture.informerd(), "resources: [cm]").await?;
    let first = served.hit(&format!("{path}?limit=1")).await?;
    let next = format!(
        "{path}?limit=1&continue={}",
        first.token()?.unwrap_or_default()
    );
    fixture
        .label(&format!("{path}/b"), "changed", "once")
        .await?;
    served.settle(&path).await?;
    served.proxy.get(&next).await?.hit()?;

    served.write("resources: [cm]\nhistory: 100ms")?;
    served.forwards(&next, "past-version").await?;
    ensure!(!served.informerd.log().contains("dropped"));
    Ok(())
}

#[tokio::test]
async fn a_callers_limit_and_the_log_level_change() -> Result<()> {
    let fixture = Fixture::new().await?;
    let watch = fixture.core("configmaps?watch=1");
    let file = "resources: [cm]\nmaxWatchesPerCaller: 1";
    let served = Reloading::start(&fixture, fixture.informerd(), file).await?;
    let _first = served.proxy.watch(&watch).await?.hit()?;
    served.proxy.get(&watch).await?.code(429)?;
    ensure!(!served.informerd.log().contains("DEBUG"));

    served.write("resources: [cm]\nmaxWatchesPerCaller: 2\nlogLevel: trace")?;
    let second = || async { served.proxy.watch(&watch).await?.hit() };
    let _second = eventually("a second watch", second).await?;
    served.proxy.get(&watch).await?.code(429)?;
    served.informerd.logged(&["DEBUG", "configmaps"]).await?;
    Ok(())
}
