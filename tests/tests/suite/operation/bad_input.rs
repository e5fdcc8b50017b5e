//! A mistake stops the start with a message that names it, or leaves the rest working.

use crate::support::Fixture;
use anyhow::{Result, ensure};
use informerd_tests::{Credentials, InformerdBuilder, Scratch, eventually, unique};
use std::net::TcpListener;

async fn fails(builder: InformerdBuilder, mentions: &[&str]) -> Result<()> {
    let message = builder.failure().await?;
    for mention in mentions {
        ensure!(
            message.contains(mention),
            "no word of {mention:?} in:\n{message}"
        );
    }
    Ok(())
}

#[tokio::test]
async fn flags() -> Result<()> {
    let fixture = Fixture::new().await?;
    let cases: [(&[&str], &[&str]); 10] = [
        (&["--resuorce", "pods"], &["--resuorce", "--resource"]),
        (&["--allow-write"], &["--allow-writes"]),
        (&["--gzip", "allways"], &["allways", "always"]),
        (&["--consistency", "strcit"], &["strcit", "strict"]),
        (&["--max-staleness", "soon"], &["--max-staleness", "soon"]),
        (&["--memory-limit", "lots"], &["--memory-limit", "lots"]),
        (&["--namespace", "Not_A_Name"], &["Not_A_Name"]),
        (&["--threads", "0"], &["--threads", "0"]),
        (&["--tls-cert", "cert.pem"], &["--tls-key"]),
        (&["--context", "tset"], &["tset", "test"]),
    ];
    for (args, mentions) in cases {
        fails(fixture.informerd().args(args), mentions).await?;
    }
    fails(
        fixture.informerd().env("INFORMERD_GZIP", "allways"),
        &["allways", "always"],
    )
    .await
}

#[tokio::test]
async fn a_host_that_has_no_room_for_a_thread() -> Result<()> {
    let informerd = Fixture::new().await?.informerd();
    let stack = (usize::MAX / 4).to_string();
    fails(
        informerd.env("RUST_MIN_STACK", stack),
        &["can't start the reflectors thread"],
    )
    .await
}

#[tokio::test]
async fn listeners() -> Result<()> {
    let fixture = Fixture::new().await?;
    let dir = Scratch::new()?;
    let taken = TcpListener::bind("127.0.0.1:0")?;
    let taken = taken.local_addr()?.to_string();

    fails(fixture.informerd().listen("nonsense"), &["nonsense"]).await?;
    fails(fixture.informerd().listen(&taken), &[&taken, "in use"]).await?;
    let nowhere = dir.join("absent/socket").display().to_string();
    fails(
        fixture.informerd().listen(format!("unix:{nowhere}")),
        &[&nowhere],
    )
    .await?;
    let precious = dir.write("precious", "contents")?;
    fails(
        fixture
            .informerd()
            .listen(format!("unix:{}", precious.display())),
        &["precious"],
    )
    .await?;
    assert_eq!(std::fs::read_to_string(precious)?, "contents");

    // Without credentials it would have nothing to give away, should this guard ever fail.
    let powerless = fixture
        .informerd()
        .kubeconfig(fixture.control_plane.kubeconfig(Credentials::None));
    fails(powerless.listen("0.0.0.0:0"), &["loopback"]).await
}

#[tokio::test]
async fn configuration_files() -> Result<()> {
    let fixture = Fixture::new().await?;
    let dir = Scratch::new()?;
    let cases: [(&str, &[&str]); 5] = [
        ("alowWrites: true", &["alowWrites", "allowWrites"]),
        ("allow-writes: true", &["allow-writes", "allowWrites"]),
        ("gzip: allways", &["allways", "always"]),
        ("allowWrites: perhaps", &["settings.yaml", "perhaps"]),
        ("resources: [pods", &["settings.yaml"]),
    ];
    for (contents, mentions) in cases {
        let file = dir.write("settings.yaml", contents)?;
        fails(fixture.informerd().arg("--config").arg(file), mentions).await?;
    }
    fails(
        fixture
            .informerd()
            .arg("--config")
            .arg(dir.join("absent.yaml")),
        &["absent.yaml"],
    )
    .await
}

#[tokio::test]
async fn kubeconfigs_and_certificates() -> Result<()> {
    let fixture = Fixture::new().await?;
    let dir = Scratch::new()?;
    let without = || fixture.informerd().without_kubeconfig();

    fails(without(), &["--kubeconfig"]).await?;
    fails(
        without().arg("--kubeconfig").arg(dir.join("absent")),
        &["absent"],
    )
    .await?;
    fails(
        without()
            .arg("--kubeconfig")
            .arg(dir.write("garbled", "{[")?),
        &["garbled"],
    )
    .await?;

    let authority = fixture.control_plane.authority();
    let (one, other) = (authority.server()?, authority.server()?);
    let (cert, key) = (
        dir.write("one.crt", one.cert)?,
        dir.write("one.key", one.key)?,
    );
    let cases = [
        (dir.join("absent.crt"), key.clone(), "absent.crt"),
        (dir.write("text.crt", "text")?, key, "text.crt"),
        (cert, dir.write("other.key", other.key)?, "other.key"),
    ];
    for (cert, key, mention) in cases {
        fails(
            fixture
                .informerd()
                .arg("--tls-cert")
                .arg(cert)
                .arg("--tls-key")
                .arg(key),
            &[mention],
        )
        .await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_type_that_cannot_be_cached_leaves_the_rest_working() -> Result<()> {
    let fixture = Fixture::new().await?;
    let path = fixture.config_maps(&["a"]).await?;
    let served = fixture
        .serve("deploymnets,configmaps,componentstatuses", &[])
        .await?;

    served
        .informerd
        .logged(&["deploymnets", "did you mean", "deployments"])
        .await?;
    served
        .informerd
        .logged(&["componentstatuses", "watch"])
        .await?;
    assert_eq!(served.hit(&path).await?.names()?, ["a"]);
    Ok(())
}

#[tokio::test]
async fn a_forbidden_type_is_named_and_syncs_once_it_is_granted() -> Result<()> {
    let fixture = Fixture::new().await?;
    let path = fixture.config_maps(&["a"]).await?;
    let user = unique("limited");
    fixture
        .grant(&user, &["list", "watch"], "configmaps", None)
        .await?;
    let builder = fixture
        .informerd_as(&user)?
        .args(["--resource", "configmaps,limitranges"]);
    let served = fixture.compare(builder.spawn().await?);

    served.settle(&path).await?;
    served
        .informerd
        .logged(&["limitranges", "list", "watch"])
        .await?;
    eventually("readyz to name it", || async {
        let readyz = served.proxy.get("/informerd/readyz").await?.code(503)?;
        let named = ["limitranges", "list", "watch"].map(|word| readyz.text().contains(word));
        ensure!(named == [true; 3], "{readyz}");
        Ok(())
    })
    .await?;
    served.proxy.get("/informerd/livez").await?.success()?;
    served
        .proxy
        .get(&fixture.core("limitranges"))
        .await?
        .code(403)?;

    fixture
        .grant(&user, &["list", "watch"], "limitranges", None)
        .await?;
    served.informerd.ready().await?;
    served.hit(&fixture.core("limitranges")).await?.success()?;
    Ok(())
}
