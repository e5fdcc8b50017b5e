//! TCP and unix sockets, with and without TLS, in HTTP/1.1 and HTTP/2.

use crate::support::{Fixture, STREAM, Served};
use anyhow::Result;
use http::Version;
use informerd_tests::{Client, InformerdBuilder, Scratch, samples};
use serde_json::json;
use std::{fs, os::unix::fs::PermissionsExt};

const FLAGS: [&str; 3] = [
    "--resource=configmaps",
    "--allow-writes",
    "--consistency=live",
];

async fn speaks_both_protocols(fixture: &Fixture, builder: InformerdBuilder) -> Result<Served> {
    let path = fixture.config_maps(&[]).await?;
    let served = fixture.start(builder.args(FLAGS)).await?;
    let client =
        || Client::builder(served.informerd.url()).trust(fixture.control_plane.authority().pem());

    for (client, version) in [
        (client(), Version::HTTP_11),
        (client().http2(), Version::HTTP_2),
    ] {
        let mut asking = served.clone();
        asking.proxy = client.build()?;
        let mut watch = asking.watch(&format!("{path}?{STREAM}")).await?;

        // Larger than HTTP/2's initial window, in both directions.
        let mut object = samples::config_map("a", json!({}));
        object["data"]["x"] = "x".repeat(200_000).into();
        asking.proxy.create(&path, &object).await?;
        watch.expect(&["BOOKMARK", "ADDED a"]).await?;
        asking.settle(&path).await?;
        assert_eq!(asking.hit(&path).await?.version, version);
        asking
            .forwarded(&fixture.core("pods"), "not-cached")
            .await?;

        asking.proxy.delete(&format!("{path}/a")).await?;
        asking.settle(&path).await?;
    }
    Ok(served)
}

#[tokio::test]
async fn plain_tcp() -> Result<()> {
    let fixture = Fixture::new().await?;
    let served = speaks_both_protocols(&fixture, fixture.informerd()).await?;
    assert!(served.informerd.url().starts_with("http://127.0.0.1:"));
    Ok(())
}

#[tokio::test]
async fn tls() -> Result<()> {
    let fixture = Fixture::new().await?;
    let dir = Scratch::new()?;
    let identity = fixture.control_plane.authority().server()?;
    let builder = fixture
        .informerd()
        .arg("--tls-cert")
        .arg(dir.write("cert", identity.cert)?)
        .arg("--tls-key")
        .arg(dir.write("key", identity.key)?);
    let served = speaks_both_protocols(&fixture, builder).await?;

    let plain = Client::builder(&served.informerd.url().replace("https:", "http:")).build()?;
    assert!(plain.read("/version").await.is_err());
    served.hit(&fixture.core("configmaps")).await?;
    Ok(())
}

#[tokio::test]
async fn a_unix_socket() -> Result<()> {
    let fixture = Fixture::new().await?;
    let dir = Scratch::new()?;
    let socket = dir.join("socket");
    let builder = || {
        fixture
            .informerd()
            .listen(format!("unix:{}", socket.display()))
    };

    let served = speaks_both_protocols(&fixture, builder()).await?;
    assert_eq!(fs::metadata(&socket)?.permissions().mode() & 0o777, 0o600);
    let message = builder().failure().await?;
    assert!(message.contains("in use"), "{message}");

    // One that was killed leaves its socket behind, for the next to replace.
    served.informerd.process().kill();
    let successor = builder().start().await?;
    assert!(successor.terminate().await?.success());
    assert!(!socket.exists());
    Ok(())
}
