//! An apiserver that is down, restarts or lags.

use crate::support::{Bed, Break, Format, SecondApiserver, expect};
use anyhow::{Result, ensure};
use informerd_tests::{Informerd, eventually};
use std::time::{Duration, Instant};
use tokio::time::timeout;

#[tokio::test]
async fn a_restart_is_survived_and_one_that_starts_meanwhile_waits() -> Result<()> {
    let bed = Bed::shared().await?;
    let mut apiserver = SecondApiserver::start(bed.control_plane).await?;
    bed.add("kept").await?;
    bed.add("deleted").await?;
    let instance = || {
        Informerd::builder(bed.control_plane)
            .via(apiserver.url.clone())
            .args(["--resource=configmaps", "--namespace", &bed.namespace])
    };
    let running = instance().start().await?;
    let before = bed.settle(&running.client()).await?;
    let watch = running.client().watch(&bed.since(before)).await?.hit()?;

    apiserver.stop();
    bed.admin.delete(&bed.object("deleted")).await?;
    bed.add("added").await?;
    let starting = instance().spawn().await?;
    starting.client().get("/informerd/livez").await?.success()?;
    starting
        .client()
        .get("/informerd/readyz")
        .await?
        .code(503)?;
    starting.client().get(&bed.path).await?.code(502)?;

    apiserver.restart().await?;
    starting.ready().await?;
    bed.settle(&starting.client()).await?;
    bed.settle(&running.client()).await?;
    // The new apiserver can't replay what happened, so neither can informerd.
    expect::end(watch).await?;
    expect::expiry(running.client().watch(&bed.since(before)).await?).await
}

#[tokio::test]
async fn starting_on_a_silent_network_waits() -> Result<()> {
    let bed = Bed::shared().await?;
    bed.add("it").await?;
    bed.relay.cable.pause();
    let informerd = bed.caching("configmaps").spawn().await?;
    informerd
        .client()
        .get("/informerd/livez")
        .await?
        .success()?;
    informerd
        .client()
        .get("/informerd/readyz")
        .await?
        .code(503)?;

    bed.relay.cable.mend();
    informerd.ready().await?;
    bed.settle(&informerd.client()).await.map(drop)
}

#[tokio::test]
async fn a_move_to_a_lagging_apiserver_never_turns_the_cache_back() -> Result<()> {
    let bed = Bed::shared().await?;
    let lagging = SecondApiserver::start(bed.control_plane).await?;
    bed.add("old").await?;
    let (_informerd, client) = bed.start(&[]).await?;
    let any_version = format!("{}?resourceVersion=0", bed.path);

    for relist in [false, true] {
        bed.relay.move_to(bed.admin.clone());
        eventually("the apiserver to catch up", || async {
            bed.is_current(&lagging.admin.get(&any_version).await?)
                .await
        })
        .await?;
        lagging.etcd.pause();
        bed.touch("old").await?;
        let shown = bed.settle(&client).await?;
        let mut watch = client.watch(&bed.since(shown)).await?.hit()?;
        let behind = Format::Json.list(&lagging.admin.get(&any_version).await?.body)?;
        ensure!(behind.version < shown, "it doesn't lag");

        if relist {
            bed.relay.hold("");
            bed.relay.expire_before(bed.touch_another_type().await?);
        }
        bed.relay.move_to(lagging.admin.clone());
        bed.relay.break_feeds(Break::End);
        bed.relay.release();
        let moved = Instant::now();
        while moved.elapsed() < Duration::from_secs(3) {
            // A forwarded read waits for etcd.
            if let Ok(response) =
                timeout(Duration::from_millis(200), client.get(&any_version)).await
            {
                let response = response?;
                if response.is_hit() {
                    bed.is_current(&response).await?;
                }
            }
        }

        lagging.etcd.mend();
        bed.touch("old").await?;
        bed.settle(&client).await?;
        if relist {
            expect::end(watch).await?;
        } else {
            // The change that the lagging apiserver learnt of late is not sent again.
            let event = watch.event().await?;
            assert_eq!(
                informerd_tests::version(&event.object),
                bed.truth().await?.items[0].version
            );
        }
    }
    Ok(())
}
