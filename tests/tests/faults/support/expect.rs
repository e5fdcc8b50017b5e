//! Assertions on a watch's next events.

use anyhow::{Result, ensure};
use informerd_tests::Watch;

/// Requires that the next events are these, each written like `ADDED web`.
pub(crate) async fn events(watch: &mut Watch, summaries: &[&str]) -> Result<()> {
    for &expected in summaries {
        let event = watch.event().await?;
        ensure!(
            event.summary() == expected,
            "expected {expected}, found {:.300}",
            event.object.to_string()
        );
    }
    Ok(())
}

/// Requires a 410, and then the end.
pub(crate) async fn expiry(mut watch: Watch) -> Result<()> {
    let event = watch.event().await?;
    ensure!(
        event.kind == "ERROR" && event.object["code"] == 410,
        "expected 410, found {}",
        event.summary()
    );
    ensure!(watch.finish().await?.is_empty(), "it went on after its 410");
    Ok(())
}

/// Requires a clean end, after an error at most.
pub(crate) async fn end(mut watch: Watch) -> Result<()> {
    while let Some(event) = watch.next_change().await? {
        ensure!(
            event.kind == "ERROR",
            "expected the end, found {}",
            event.summary()
        );
    }
    Ok(())
}
