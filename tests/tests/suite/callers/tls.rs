//! Certificates that are generated, and files that change.

use super::READ;
use crate::support::Fixture;
use anyhow::Result;
use informerd_tests::{Authority, Client, OrWait, Scratch, User, eventually, kubectl};
use std::fs;

#[tokio::test]
async fn the_written_kubeconfig_trusts_a_generated_certificate() -> Result<()> {
    let fixture = Fixture::new().await?;
    fixture.config_maps(&["a"]).await?;
    let dir = Scratch::new()?;
    let file = dir.join("new/kubeconfig");
    let token = format!("--token={}", fixture.control_plane.token(User::Admin));

    // The second start replaces the first one's file, and its certificate.
    for _ in 0..2 {
        let builder = fixture
            .informerd()
            .args(["--auth=caller", "--resource=cm", "--access-log"]);
        let informerd = builder.arg("--write-kubeconfig").arg(&file).spawn().await?;
        informerd.logged(&["synced"]).await?;
        let contents = fs::read_to_string(&file)?;
        for secret in ["token", "client-key", "client-certificate"] {
            assert!(!contents.contains(secret), "{contents}");
        }
        let names = kubectl(
            &file,
            &["get", "cm", "-n", &fixture.namespace, "-o=name", &token],
        )
        .await?;
        assert_eq!(names, "configmap/a\n");
        informerd
            .logged(&["access", "configmaps", r#"cache="hit""#])
            .await?;
    }
    Ok(())
}

#[tokio::test]
async fn new_files_are_used_and_open_connections_stay() -> Result<()> {
    let fixture = Fixture::new().await?;
    let path = fixture.config_maps(&["a"]).await?;
    fixture.allow("erin", READ).await?;
    let dir = Scratch::new()?;
    let install = |authority: &Authority| {
        let serving = authority.server()?;
        let files = [
            ("tls-cert", serving.cert),
            ("tls-key", serving.key),
            ("client-ca", authority.pem()),
        ];
        let flag = |(name, pem)| Ok(format!("--{name}={}", dir.write(name, pem)?.display()));
        files.into_iter().map(flag).collect::<Result<Vec<_>>>()
    };
    let (old, new) = (fixture.control_plane.authority(), Authority::new()?);
    let builder = fixture.informerd().args(["--auth=caller", "--resource=cm"]);
    let informerd = builder.args(install(old)?).start().await?;
    let erin = |authority: &Authority| {
        let builder = Client::builder(informerd.url())
            .trust(authority.pem())
            .http2();
        builder
            .identity(authority.client("erin", "people")?)
            .build()
    };
    let admin = informerd
        .client()
        .with_token(&fixture.control_plane.token(User::Admin));
    let mut watch = admin.watch(&format!("{path}?watch=true")).await?.hit()?;
    let connected = erin(old)?;
    connected.get(&path).await?.hit()?;

    dir.write("tls-key", "half written")?;
    informerd
        .logged(&["keeping the TLS files", "tls-key"])
        .await?;
    erin(old)?.get(&path).await?.hit()?;

    install(&new)?;
    eventually("the new files", || async {
        erin(&new)?.get(&path).await.or_wait()?.hit()
    })
    .await?;
    eventually("the old authority to count no more", || async {
        connected.get(&path).await?.code(401)
    })
    .await?;
    fixture.admin.delete(&format!("{path}/a")).await?;
    for expected in ["ADDED a", "DELETED a"] {
        assert_eq!(watch.event().await?.summary(), expected);
    }
    Ok(())
}
