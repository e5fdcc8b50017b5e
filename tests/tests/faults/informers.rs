//! The library's informers, when their watch is lost.

use crate::support::{Break, FaultFixture};
use anyhow::{Context, Result};
use futures_util::StreamExt;
use informerd_cache::informer::{Event, Factory, Options};
use informerd_tests::{Credentials, with_timeout};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Config, ResourceExt};

#[tokio::test]
async fn a_relist_gives_tombstones_and_only_what_changed() -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    for name in ["changed", "gone", "same"] {
        fixture.add(name).await?;
    }
    let file = serde_json::from_value(fixture.relay.kubeconfig(Credentials::None).to_json())?;
    let config = Config::from_custom_kubeconfig(file, &Default::default()).await?;
    let factory = Factory::new(config, Options::default().namespace(&fixture.namespace)?).await?;
    let informer = factory.informer::<ConfigMap>();
    factory.start();
    factory.wait_for_sync().await;
    let mut events = informer.events().skip(4);

    fixture.relay.hold("");
    fixture.touch("changed").await?;
    fixture.admin.delete(&fixture.object("gone")).await?;
    fixture.add("new").await?;
    fixture
        .relay
        .expire_before(fixture.touch_another_type().await?);
    fixture.relay.break_reflectors(Break::End);
    informer
        .lister()
        .namespace(&fixture.namespace)
        .get("gone")?;
    fixture.relay.release();

    for expected in [
        "tombstone gone",
        "updated changed",
        "added new",
        "added last",
    ] {
        let found = match with_timeout(expected, events.next())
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
            fixture.add("last").await?;
        }
    }
    Ok(())
}
