//! `--bypass` holds for every context.

use crate::support::{Clusters, DEV, PROD, origin};
use anyhow::Result;
use informerd_tests::{eventually, wait_for};

#[tokio::test]
async fn a_reload_switches_running_contexts_and_those_that_start_later() -> Result<()> {
    let clusters = Clusters::new().await?;
    let file = clusters.dir.write("informerd.yaml", "{}")?;
    let informerd = clusters.informerd()?.arg("--config").arg(file);
    let informerd = informerd.start().await?;
    let client = informerd.client();
    clusters.cached_origin(&client, DEV).await?;

    clusters.dir.write("informerd.yaml", "bypass: true")?;
    informerd.process().signal("HUP")?;
    informerd.logged(&["reloaded", "bypass"]).await?;
    for (prefix, expected) in [(DEV, "dev"), (PROD, "prod")] {
        // Forwarded reads start an on-demand cache too.
        eventually("a would-be hit", || async {
            let list = client
                .get(&format!("{prefix}{}", clusters.config_maps()))
                .await?;
            assert_eq!(list.forward_reason(), Some("bypass"));
            assert_eq!(origin(&list)?, expected);
            let status = client.read(&format!("{prefix}/informerd/status")).await?;
            wait_for!(status["traffic"]["bypass"]["wouldBeHits"].as_u64() > Some(0));
            Ok(())
        })
        .await?;
    }

    clusters.dir.write("informerd.yaml", "{}")?;
    informerd.process().signal("HUP")?;
    assert_eq!(clusters.cached_origin(&client, PROD).await?, "prod");
    Ok(())
}
