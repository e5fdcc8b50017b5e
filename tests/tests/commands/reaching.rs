//! How a command finds an instance, and what it says when it can't.

use crate::support::{Printed, Shell, as_admin, old_instance, pod, write_contexts};
use anyhow::{Result, ensure};
use informerd_tests::{Authority, Informerd, OrWait, Scratch, User, fixture::Fixture, wait_for};
use serde_json::json;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    net::{TcpListener, TcpSocket},
};

/// The instance is what has failed, so the message must not blame the cluster.
fn blames_no_cluster(printed: Printed) -> Result<()> {
    let blames = ["apiserver", "cluster's"]
        .iter()
        .any(|it| printed.stderr.contains(it));
    ensure!(!blames, "{printed:#?}");
    Ok(())
}

#[tokio::test]
async fn a_unix_socket_takes_each_kind_of_request() -> Result<()> {
    let (fixture, dir) = (Fixture::new().await?, Scratch::new()?);
    fixture.config_maps(&["a"]).await?;
    let address = format!("unix:{}", dir.join("socket").display());
    let builder = fixture.informerd().arg("--resource=configmaps");
    let informerd = builder.listen(&address).start().await?;
    let shell = Shell::of(&informerd)?;

    let status = shell.run("status -o json").await?.success()?.json()?;
    assert_eq!(status["caches"][0]["name"], "configmaps");
    let verified = shell.run("verify -o json").await?.success()?.json()?;
    assert_eq!(verified["caches"][0]["result"], "same");
    let listed = shell
        .run(&format!("get cm -n {} -o name", fixture.namespace))
        .await?;
    assert_eq!(listed.success()?.stdout, "configmap/a\n");

    informerd.terminate().await?;
    let gone = format!("nothing listens at {address}");
    blames_no_cluster(shell.run("status").await?.refused(&gone)?)
}

#[tokio::test]
async fn a_plain_port_needs_no_scheme() -> Result<()> {
    let fixture = Fixture::new().await?;
    let served = fixture.serve("configmaps", &[]).await?;
    // A socket that is bound and doesn't listen keeps the port, and refuses connections.
    let closed = TcpSocket::new_v4()?;
    closed.bind("127.0.0.1:0".parse()?)?;
    let shell = Shell::with("INFORMERD_SERVER", closed.local_addr()?.to_string())?;
    blames_no_cluster(
        shell
            .run("status")
            .await?
            .refused("Start `informerd serve`")?,
    )?;

    let address = served.informerd.url().trim_start_matches("http://");
    let status = shell.run(&format!("status --server {address}")).await?;
    assert!(status.success()?.stdout.contains("is ready"));
    let piped = shell
        .run_into_closed_pipe(&format!("status --server {address}"))
        .await?;
    assert_eq!(piped.success()?.stderr, "");

    for (server, message) in [
        (format!("https://{address}"), "doesn't speak TLS"),
        (format!("ftp://{address}"), "is no server"),
    ] {
        let printed = shell.run(&format!("status --server {server}")).await?;
        blames_no_cluster(printed.refused(message)?)?;
    }
    Ok(())
}

#[tokio::test]
async fn a_shared_service_takes_an_authority_and_credentials() -> Result<()> {
    let (fixture, dir) = (Fixture::new().await?, Scratch::new()?);
    let control_plane = fixture.control_plane;
    let builder = fixture.informerd().for_callers(control_plane)?;
    let informerd = builder.arg("--resource=configmaps").start().await?;
    let write = |name, text: &str| anyhow::Ok(dir.write(name, text)?.display().to_string());
    let token = control_plane.token(User::Admin);
    let identity = control_plane
        .authority()
        .client("operator", "system:masters")?;
    let ca = write("ca", &control_plane.authority().pem())?;
    let other_ca = write("other-ca", &Authority::new()?.pem())?;
    let token_file = write("token", &format!("{token}\n"))?;
    let (cert, key) = (write("cert", &identity.cert)?, write("key", &identity.key)?);
    let address = informerd.url().trim_start_matches("https://");
    let trusting = format!("--certificate-authority {ca}");

    let shell = Shell::of(&informerd)?;
    for flags in [
        format!("{trusting} --token {token}"),
        format!("{trusting} --token-file {token_file} --server {address}"),
        format!("{trusting} --client-certificate {cert} --client-key {key}"),
        format!("--insecure-skip-tls-verify --token {token}"),
    ] {
        shell.run(&format!("status {flags}")).await?.success()?;
    }
    for (flags, message) in [
        (
            format!("--server {address}"),
            "begin --server with https://",
        ),
        (String::new(), "with --certificate-authority"),
        (
            format!("--certificate-authority {other_ca}"),
            "unknown authority",
        ),
        (
            format!("--certificate-authority {token_file}"),
            "no certificate in PEM",
        ),
        (
            format!("{trusting} --tls-server-name other.test"),
            "with --tls-server-name",
        ),
        (trusting.clone(), "Pass valid credentials"),
        (format!("{trusting} --token wrong"), "answered 401"),
        (
            format!("{trusting} --token-file {ca}.absent"),
            "can't read the token file",
        ),
    ] {
        let printed = shell.run(&format!("status {flags}")).await?;
        blames_no_cluster(printed.refused(message)?)?;
    }

    let shell = shell
        .and("INFORMERD_CERTIFICATE_AUTHORITY", &ca)
        .and("INFORMERD_TOKEN", &token);
    shell.run("status").await?.success()?;
    let unverified = shell.run("status --insecure-skip-tls-verify").await?;
    unverified.success()?;
    let help = shell.run("status --help").await?.success()?;
    assert!(!help.stdout.contains(&token));

    shell
        .run("get cm --token wrong")
        .await?
        .refused("answered 401")?;

    // Alice has no right to informerd's own pages, and needs none for this.
    fixture.config_maps(&["a", "b"]).await?;
    let namespace = &fixture.namespace;
    fixture
        .grant("alice", &["list"], "configmaps", Some(namespace))
        .await?;
    let query = format!(
        "get cm -o name --where data.name=b --token {}",
        control_plane.token(User::Alice)
    );
    let listed = async || {
        let listed = shell
            .run(&format!("{query} -n {namespace}"))
            .await?
            .success()
            .or_wait()?;
        wait_for!(listed.stdout == "configmap/b\n", "{listed:#?}");
        Ok(())
    };
    informerd.process().until("the new objects", listed).await?;
    shell
        .run(&format!("{query} -A"))
        .await?
        .refused("answered 403")?;
    Ok(())
}

#[tokio::test]
async fn an_apiserver_is_not_taken_for_an_instance() -> Result<()> {
    let fixture = Fixture::new().await?;
    fixture.config_maps(&["a"]).await?;
    let served = fixture.serve("configmaps", &[]).await?;
    let shell = Shell::of(&served.informerd)?;
    let file = fixture.control_plane.kubeconfig_file(User::Admin)?;
    for command in [
        "get cm -A --where data.name=absent",
        "get cm -A --count-by data.name",
        "search a",
        "tree cm/a",
        "changes",
        "status",
    ] {
        let printed = shell
            .run(&format!("{command} --kubeconfig {}", file.display()))
            .await?;
        printed.refused("is no informerd")?;
    }
    Ok(())
}

#[tokio::test]
async fn an_instance_that_forwards_a_query_is_too_old() -> Result<()> {
    let pods = |_: &str| json!({"metadata": {}, "items": [pod("web-0", "a", 0)]});
    let (_old, shell) = old_instance(pods).await?;
    assert_eq!(
        shell.run("get pods").await?.success()?.stdout,
        "NAME\nweb-0\n"
    );
    for flag in ["--where a=b", "--sort-by a", "--count-by a"] {
        shell
            .run(&format!("get pods {flag}"))
            .await?
            .refused("too old")?;
    }
    Ok(())
}

#[tokio::test]
async fn a_command_under_run_asks_its_private_instance() -> Result<()> {
    let (fixture, dir) = (Fixture::new().await?, Scratch::new()?);
    fixture.config_maps(&["a", "b"]).await?;
    let context = ("prod", &*fixture.namespace, as_admin(fixture.control_plane));
    let shell = Shell::with("KUBECONFIG", write_contexts(&dir, &[context])?)?;
    let get = format!(
        "{} get cm -o name --where data.name=b",
        Informerd::binary()?.display()
    );
    // By the kubeconfig, and by the variables alone.
    for command in [get.clone(), format!("/usr/bin/env -u KUBECONFIG {get}")] {
        let printed = shell.run(&format!("run -- {command}")).await?;
        assert_eq!(printed.success()?.stdout, "configmap/b\n");
    }
    Ok(())
}

#[tokio::test]
async fn a_server_without_tls_is_sent_no_token() -> Result<()> {
    let server = TcpListener::bind("127.0.0.1:0").await?;
    let command = format!("status --server {}", server.local_addr()?);
    let shell = Shell::with("INFORMERD_TOKEN", "secret")?;
    let _asking = shell.spawn(&command)?;
    let (socket, _) = informerd_tests::with_timeout("a request", server.accept()).await??;
    let mut lines = BufReader::new(socket).lines();
    while let Some(line) = lines.next_line().await?.filter(|it| !it.is_empty()) {
        ensure!(!line.contains("secret"), "{line}");
    }
    Ok(())
}
