//! An apiserver that is down, restarts or lags.

use crate::support::{Break, FaultFixture, Format, SecondApiserver, expect};
use anyhow::{Result, ensure};
use informerd_tests::{Informerd, OrWait, eventually};
use std::time::{Duration, Instant};
use tokio::time::timeout;

#[tokio::test]
async fn a_restart_is_survived_and_one_that_starts_meanwhile_waits() -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    let mut apiserver = SecondApiserver::start(fixture.control_plane).await?;
    fixture.add("kept").await?;
    fixture.add("deleted").await?;
    let instance = || {
        Informerd::builder(fixture.control_plane)
            .via(apiserver.url.clone())
            .args(["--resource=configmaps", "--namespace", &fixture.namespace])
    };
    let running = instance().start().await?;
    let before = fixture.settle(&running.client()).await?;
    let watch = running
        .client()
        .watch(&fixture.since(before))
        .await?
        .hit()?;

    apiserver.stop();
    fixture.admin.delete(&fixture.object("deleted")).await?;
    fixture.add("added").await?;
    let starting = instance().spawn().await?;
    starting.client().get("/informerd/livez").await?.success()?;
    starting
        .client()
        .get("/informerd/readyz")
        .await?
        .code(503)?;
    starting.client().get(&fixture.path).await?.code(502)?;

    apiserver.restart().await?;
    starting.ready().await?;
    fixture.settle(&starting.client()).await?;
    fixture.settle(&running.client()).await?;
    // The new apiserver can't replay what happened, so neither can informerd.
    expect::end(watch).await?;
    expect::expiry(running.client().watch(&fixture.since(before)).await?).await
}

#[tokio::test]
async fn starting_on_a_silent_network_waits() -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    fixture.add("it").await?;
    fixture.relay.network.pause();
    let informerd = fixture.caching("configmaps").spawn().await?;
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

    fixture.relay.network.mend();
    informerd.ready().await?;
    fixture.settle(&informerd.client()).await.map(drop)
}

#[tokio::test]
async fn a_move_to_a_lagging_apiserver_never_turns_the_cache_back() -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    let lagging = SecondApiserver::start(fixture.control_plane).await?;
    fixture.add("old").await?;
    let (_informerd, client) = fixture.start(&[]).await?;
    let any_version = format!("{}?resourceVersion=0", fixture.path);

    for relist in [false, true] {
        fixture.relay.move_to(fixture.admin.clone());
        eventually("the apiserver to catch up", || async {
            fixture
                .is_current(&lagging.admin.get(&any_version).await?)
                .await
                .or_wait()
        })
        .await?;
        lagging.etcd.pause();
        fixture.touch("old").await?;
        let shown = fixture.settle(&client).await?;
        let mut watch = client.watch(&fixture.since(shown)).await?.hit()?;
        let behind = Format::Json.list(&lagging.admin.get(&any_version).await?.body)?;
        ensure!(behind.version < shown, "it doesn't lag");

        if relist {
            fixture.relay.hold("");
            fixture
                .relay
                .expire_before(fixture.touch_another_type().await?);
        }
        fixture.relay.move_to(lagging.admin.clone());
        fixture.relay.break_reflectors(Break::End);
        fixture.relay.release();
        let moved = Instant::now();
        while moved.elapsed() < Duration::from_secs(3) {
            // A forwarded read waits for etcd.
            if let Ok(response) =
                timeout(Duration::from_millis(200), client.get(&any_version)).await
            {
                let response = response?;
                if response.is_hit() {
                    fixture.is_current(&response).await?;
                }
            }
        }

        lagging.etcd.mend();
        fixture.touch("old").await?;
        fixture.settle(&client).await?;
        if relist {
            expect::end(watch).await?;
        } else {
            // The change that the lagging apiserver learnt of late is not sent again.
            let event = watch.event().await?;
            assert_eq!(
                informerd_tests::version(&event.object),
                fixture.truth().await?.items[0].version
            );
        }
    }
    Ok(())
}
