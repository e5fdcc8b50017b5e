//! The library's informers, when their watch is lost.

use crate::support::{Bed, Break};
use anyhow::{Context, Result};
use futures_util::StreamExt;
use informerd_cache::informer::{Event, Factory, Options};
use informerd_tests::{Credentials, patiently};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Config, ResourceExt};

#[tokio::test]
async fn a_relist_gives_tombstones_and_only_what_changed() -> Result<()> {
    let bed = Bed::shared().await?;
    for name in ["changed", "gone", "same"] {
        bed.add(name).await?;
    }
    let file = serde_json::from_value(bed.relay.kubeconfig(Credentials::None).to_json())?;
    let config = Config::from_custom_kubeconfig(file, &Default::default()).await?;
    let factory = Factory::new(config, Options::default().namespace(&bed.namespace)?).await?;
    let informer = factory.informer::<ConfigMap>();
    factory.start();
    factory.wait_for_sync().await;
    let mut events = informer.events().skip(4);

    bed.relay.hold("");
    bed.touch("changed").await?;
    bed.admin.delete(&bed.object("gone")).await?;
    bed.add("new").await?;
    bed.relay.expire_before(bed.touch_another_type().await?);
    bed.relay.break_feeds(Break::End);
    informer.lister().namespace(&bed.namespace).get("gone")?;
    bed.relay.release();

    for expected in [
        "tombstone gone",
        "updated changed",
        "added new",
        "added last",
    ] {
        let found = match patiently(expected, events.next())
            .await?
            .context("it ended")?
        {
            Event::Tombstone(it) => format!("tombstone {}", it.name_any()),
            Event::Updated { new, .. } => format!("updated {}", new.name_any()),
            Event::Added(it) => format!("added {}", it.name_any()),
            other => format!("{other:?}"),
        };
        assert_eq!(found, expected);
        if expected == "added new" {
            bed.add("last").await?;
        }
    }
    Ok(())
}
