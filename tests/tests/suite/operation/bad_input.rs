//! A mistake stops the start with a message that names it, or leaves the rest working.

use crate::support::{Fixture, warm};
use anyhow::{Result, ensure};
use informerd_tests::{
    Client, Credentials, InformerdBuilder, Scratch, eventually, free_port, unique, wait_for,
};
use serde_json::json;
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
        &["can't start the serving thread"],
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
    let readyz = served.proxy.get("/informerd/readyz").await?.success()?;
    assert!(
        readyz.text().contains("doesn't serve deploymnets"),
        "{readyz}"
    );
    assert_eq!(served.hit(&path).await?.names()?, ["a"]);
    Ok(())
}

#[tokio::test]
async fn a_forbidden_type_is_named_and_holds_back_no_type_that_works() -> Result<()> {
    let fixture = Fixture::new().await?;
    let path = fixture.config_maps(&["a"]).await?;
    let user = unique("limited");
    let builder = fixture
        .informerd_as(&user)?
        .args(["--resource", "configmaps,limitranges"]);
    let admin = format!("127.0.0.1:{}", free_port()?);
    let builder = builder.args(["--admin-listen", &admin]);
    let served = fixture.compare(builder.spawn().await?);
    let readyz = async |client: &Client, code: u16, words: &[&str]| {
        let readyz = client.get("/informerd/readyz").await?.code(code)?;
        let text = readyz.text().into_owned();
        wait_for!(words.iter().all(|word| text.contains(word)), "{readyz}");
        Ok(text)
    };

    let anyone = Client::builder(&format!("http://{admin}")).build()?;
    let cause = ["may not list any of its configured types"];
    let open = eventually("the cause", || readyz(&anyone, 503, &cause)).await?;
    assert!(!open.contains("limitranges"), "{open}");

    fixture
        .grant(&user, &["list", "watch"], "configmaps", None)
        .await?;
    served.informerd.ready().await?;
    served.hit(&path).await?;
    let words = ["limitranges", "list", "watch"];
    served.informerd.logged(&words).await?;
    readyz(&served.proxy, 200, &words).await?;
    served.proxy.get("/informerd/livez").await?.success()?;
    served
        .proxy
        .get(&fixture.core("limitranges"))
        .await?
        .code(403)?;

    fixture
        .grant(&user, &["list", "watch"], "limitranges", None)
        .await?;
    warm(&served.proxy, &fixture.core("limitranges"))
        .await?
        .success()?;
    Ok(())
}

#[tokio::test]
async fn a_namespace_that_does_not_exist_is_reported_until_it_does() -> Result<()> {
    let (fixture, name) = (Fixture::new().await?, unique("later"));
    let flags = ["-n", &format!("{},{name}", fixture.namespace)];
    let served = fixture.serve("configmaps", &flags).await?;
    let message = format!("the cluster has no namespace {name}");
    let is_noted = async |expected: bool| {
        let readyz = served.proxy.get("/informerd/readyz").await?.success()?;
        wait_for!(readyz.text().contains(&message) == expected, "{readyz}");
        ensure!(!readyz.text().contains(&fixture.namespace), "{readyz}");
        Ok(())
    };
    served.informerd.logged(&[&message]).await?;
    eventually("the note", || is_noted(true)).await?;
    let checked = fixture.informerd().args(flags).run(&["check"]).await?;
    checked.said(0, &format!("warn  {message}"))?;

    let namespace = json!({"metadata": {"name": name}});
    fixture
        .admin
        .create("/api/v1/namespaces", &namespace)
        .await?;
    eventually("the note to go", || is_noted(false)).await
}

#[test]
fn without_proc_the_memory_limit_must_be_given() -> Result<()> {
    let hide_proc = r#"mount -t tmpfs none /proc && exec "$0" serve --kubeconfig /dev/null"#;
    let output = std::process::Command::new("unshare")
        .args(["--map-root-user", "--mount", "sh", "-c", hide_proc])
        .arg(informerd_tests::Informerd::binary()?)
        .output()?;
    let message = String::from_utf8_lossy(&output.stderr);
    anyhow::ensure!(message.contains("pass --memory-limit"), "{output:?}");
    Ok(())
}
