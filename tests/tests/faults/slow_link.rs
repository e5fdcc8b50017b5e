//! A cold start over 100 ms and 20 Mbit/s.

use crate::support::metric;
use anyhow::{Result, ensure};
use informerd_tests::{Differential, TcpFaultProxy, accept, fixture::Fixture, samples};
use serde_json::json;

#[tokio::test]
async fn the_first_read_is_forwarded_and_the_sync_is_compressed() -> Result<()> {
    let fixture = Fixture::new().await?;
    let path = fixture.core("configmaps");
    let object = |index| {
        let noise = String::from_iter((0..2000).map(|_| fastrand::alphanumeric()));
        let mut object = samples::config_map(&format!("n{index}"), json!({}));
        object["data"] = json!({"text": noise.repeat(10)});
        object
    };
    fixture.fill(&path, (0..400).map(object)).await?;
    let gzip_list = fixture
        .admin
        .with_header("accept-encoding", "gzip")
        .get(&path)
        .await?
        .body
        .len();

    let link = TcpFaultProxy::slow(fixture.control_plane.port()).await?;
    let informerd = fixture.informerd().via(link.url()).start().await?;
    let (client, before) = (informerd.client(), link.received());
    client
        .get(&format!("{path}?limit=1"))
        .await?
        .forwarded("syncing")?;
    informerd.logged(&["configmaps", "synced"]).await?;
    let synced = link.received() - before;
    ensure!(
        synced * 10 <= gzip_list * 13,
        "{synced} bytes, against {gzip_list}"
    );

    let both = Differential::new(fixture.control_plane, &informerd);
    both.settle(&path).await?;
    let served = both.hit(&path).await?.body.len();
    both.with_header("accept", accept::TABLE).hit(&path).await?;
    let received = metric(&client, "informerd_upstream_received_bytes_total").await? as usize;
    ensure!((synced..=link.received()).contains(&received), "{received}");
    ensure!(metric(&client, "informerd_served_bytes_total").await? as usize > served);
    ensure!(metric(&client, "informerd_upstream_requests_total").await? > 5);
    Ok(())
}
