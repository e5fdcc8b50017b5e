//! Within an instance's own container, the commands find it from the settings of `serve`.

use crate::support::{Printed, Shell};
use anyhow::{Context, Result};
use informerd_tests::{Informerd, InformerdBuilder, Scratch, User, fixture::Fixture};
use std::fs;

fn port(informerd: &Informerd) -> Result<&str> {
    informerd.url().rsplit(':').next().context("a port")
}

/// Starts an instance whose certificate has only a Service's names, and no authority beside it.
async fn with_tls(
    fixture: &Fixture<'_>,
    builder: InformerdBuilder,
    dir: &Scratch,
) -> Result<(Informerd, Shell)> {
    let authority = fixture.control_plane.authority();
    let identity = authority.server_called(&["*.shop.svc", "informerd"])?;
    let cert = dir.write("tls.crt", identity.cert)?;
    let builder = builder
        .args(["--resource=configmaps", "--tls-cert"])
        .arg(&cert);
    let builder = builder
        .arg("--tls-key")
        .arg(dir.write("tls.key", identity.key)?);
    let informerd = builder.spawn().await?;
    informerd.logged(&["synced", "configmaps"]).await?;
    let shell = Shell::with("INFORMERD_LISTEN", format!("0.0.0.0:{}", port(&informerd)?))?;
    Ok((informerd, shell.and("INFORMERD_TLS_CERT", cert)))
}

#[tokio::test]
async fn the_address_comes_from_the_variable_or_the_file() -> Result<()> {
    let (fixture, dir) = (Fixture::new().await?, Scratch::new()?);
    let served = fixture.serve("configmaps", &[]).await?;
    let listen = format!(":{}", port(&served.informerd)?);
    let file = dir.write("config.yaml", format!("listen: '{listen}'"))?;
    let shell = Shell::with("INFORMERD_CONFIG", &file)?;
    shell.run("status").await?.success()?;

    // The status is what tells of a bad edit.
    fs::write(&file, "resourcez: [pods]")?;
    let shell = shell.and("INFORMERD_LISTEN", listen);
    shell.run("verify").await?.success()?;
    let wrong = shell.and("INFORMERD_AUTH", "nobody").run("status").await?;
    wrong.refused("invalid value 'nobody'").map(drop)
}

#[tokio::test]
async fn only_the_instances_own_certificate_is_trusted() -> Result<()> {
    let (fixture, dir) = (Fixture::new().await?, Scratch::new()?);
    fixture.config_maps(&["a"]).await?;
    let (_informerd, shell) = with_tls(&fixture, fixture.informerd(), &dir).await?;
    let command = format!("get cm -n {} -o name", fixture.namespace);
    assert_eq!(
        shell.run(&command).await?.success()?.stdout,
        "configmap/a\n"
    );

    let other = fixture.control_plane.authority().server()?;
    let shell = shell.and("INFORMERD_TLS_CERT", dir.write("other.crt", other.cert)?);
    shell
        .run("status")
        .await?
        .refused("unknown authority")
        .map(drop)
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn in_caller_mode_the_pods_token_is_sent() -> Result<()> {
    const IN_POD: &str = r#"
        account=/var/run/secrets/kubernetes.io/serviceaccount
        mount -t tmpfs none /var/run && mkdir -p $account && echo "$TOKEN" >$account/token
        exec "$0" "$@""#;
    let (fixture, dir) = (Fixture::new().await?, Scratch::new()?);
    let builder = fixture.informerd().arg("--auth=caller");
    let (_informerd, shell) = with_tls(&fixture, builder, &dir).await?;
    let shell = shell
        .and("INFORMERD_AUTH", "caller")
        .and("KUBERNETES_SERVICE_HOST", "127.0.0.1")
        .and("PATH", "/usr/bin:/bin")
        .and("TOKEN", fixture.control_plane.token(User::Admin));
    let in_pod = async |args: &[&str]| {
        let mut command = shell.command("unshare");
        command.args(["--map-root-user", "--mount", "sh", "-c", IN_POD]);
        command.arg(Informerd::binary()?).args(args);
        Printed::by(command).await
    };
    in_pod(&["status"]).await?.success()?;
    in_pod(&["verify"]).await?.success()?;
    in_pod(&["status", "--token=wrong"]).await?.refused("401")?;
    let unverified = in_pod(&["status", "--insecure-skip-tls-verify"]).await?;
    unverified.refused("Pass valid credentials").map(drop)
}
