//! `informerd run`.

use crate::support::{ARN, Clusters};
use anyhow::{Context, Result, bail, ensure};
use informerd_tests::{Client, InformerdBuilder, OrWait, Process, Scratch, tool};
use std::{fs, os::unix::fs::PermissionsExt, path::Path};

fn run(clusters: &Clusters, flags: &[&str], script: &str) -> Result<InformerdBuilder> {
    let builder = clusters.informerd_with(&clusters.to_json())?;
    let builder = builder.env("kubectl", tool("kubectl")?);
    Ok(builder.args(flags).args(["--", "sh", "-ec", script]))
}

/// Starts a command that prints its variables, and ends with 7 at SIGTERM.
async fn start_waiting(clusters: &Clusters) -> Result<(Process, Scratch)> {
    let script = "trap 'exit 7' TERM; env; echo waiting; while kill -0 $PPID; do sleep 0.1; done";
    let (process, dir) = run(clusters, &[], script)?.launch(&["run"])?;
    let is_waiting = || async { process.log().find("waiting").or_wait() };
    process.until("the command", is_waiting).await?;
    Ok((process, dir))
}

#[tokio::test]
async fn the_command_gets_hits_under_the_real_names() -> Result<()> {
    let clusters = Clusters::new().await?;
    let script = r#"
        $kubectl config current-context
        $kubectl get configmaps -o name
        until $kubectl get configmaps -v8 2>&1 | grep -q 'Cache-Status: informerd; hit'; do :; done
    "#;
    let ran = run(&clusters, &[], script)?.run(&["run"]).await?;
    assert_eq!((ran.code, &*ran.output), (0, "dev\nconfigmap/origin\n"));

    let script = format!("$kubectl get configmaps --show-labels --context {ARN}");
    let ran = run(&clusters, &["--contexts=*"], &script)?
        .run(&["run"])
        .await?;
    ran.said(0, "cluster=prod").map(drop)
}

#[tokio::test]
async fn one_kubectl_costs_only_its_own_requests_and_leaves_one_folder() -> Result<()> {
    let mut clusters = Clusters::new().await?;
    // A server's address of its own keeps the other tests' runs off this one's port.
    let _link = clusters.link(0).await?;
    let cache = clusters.dir.join("cache");
    let requests = async |script| {
        let audit = clusters.contexts[0].control_plane.audit().since_now();
        let builder = run(&clusters, &[], script)?.env("KUBECACHEDIR", &cache);
        builder.run(&["run"]).await?.said(0, "origin")?;
        let mut requests = audit.by_user(&clusters.user)?;
        // Each instance asks once who it is.
        requests.retain(|it| !it.uri.ends_with("/selfsubjectreviews"));
        let foreign = requests
            .iter()
            .find(|it| !it.user_agent.starts_with("kubectl"));
        ensure!(foreign.is_none(), "{foreign:?}");
        Ok(Vec::from_iter(requests.into_iter().map(|it| it.verb)))
    };
    requests("$kubectl get all,configmaps").await?;
    assert_eq!(requests("$kubectl get configmaps").await?, ["list"]);
    requests("$kubectl get configmaps,configmaps,configmaps").await?;

    let [own] = &Vec::from_iter(fs::read_dir(cache.join("informerd"))?.flatten())[..] else {
        bail!("each run has a folder");
    };
    assert_eq!(fs::read_dir(own.path().join("discovery"))?.count(), 1);
    Ok(())
}

#[tokio::test]
async fn its_exit_code_is_the_commands() -> Result<()> {
    let clusters = Clusters::new().await?;
    for (script, code) in [("exit 0", 0), ("exit 42", 42), ("kill -KILL $$", 137)] {
        let ran = run(&clusters, &[], script)?.run(&["run"]).await?;
        assert_eq!((ran.code, &*ran.output), (code, ""), "{script}");
    }
    let builder = clusters.informerd()?.args(["--", "no-such-program"]);
    builder
        .run(&["run"])
        .await?
        .said(127, "can't run no-such-program")?;
    let builder = run(&clusters, &["--listen=127.0.0.1:0"], "true")?;
    builder
        .run(&["run"])
        .await?
        .said(1, "--listen is for `informerd serve`")?;
    Ok(())
}

#[tokio::test]
async fn only_the_command_can_use_it_and_nothing_is_left() -> Result<()> {
    let clusters = Clusters::new().await?;
    let (process, _dir) = start_waiting(&clusters).await?;
    let log = process.log();
    let variable = |name: &str| {
        let mut values = log
            .lines()
            .filter_map(|it| it.strip_prefix(name)?.strip_prefix('='));
        values.next().with_context(|| format!("no {name}"))
    };
    let authority = fs::read_to_string(variable("INFORMERD_CERTIFICATE_AUTHORITY")?)?;
    let client = Client::builder(variable("INFORMERD_SERVER")?)
        .trust(authority)
        .build()?;
    let (token, kubeconfig) = (
        variable("INFORMERD_TOKEN")?,
        Path::new(variable("KUBECONFIG")?),
    );
    assert_eq!(kubeconfig.metadata()?.permissions().mode() & 0o777, 0o600);

    for path in [
        &*clusters.config_maps(),
        "/informerd/status",
        "/informerd/search?q=origin",
    ] {
        for stranger in [client.clone(), client.with_token(&token[1..])] {
            stranger.get(path).await?.code(401)?;
        }
    }
    let command = client.with_token(token);
    assert_eq!(clusters.cached_origin(&command, "").await?, "dev");
    command.get("/api/v1/secrets").await?.code(403)?;

    process.signal("TERM")?;
    assert_eq!(process.exited().await?.code(), Some(7));
    ensure!(!kubeconfig.exists());
    Ok(())
}

#[tokio::test]
async fn it_can_share_a_file_with_an_instance_that_is_running() -> Result<()> {
    let clusters = Clusters::new().await?;
    let (written, caches) = (clusters.dir.join("written"), clusters.dir.join("caches"));
    let config = format!(
        "{{listen: '127.0.0.1:{}', writeKubeconfig: {}, cacheDir: {}}}",
        informerd_tests::free_port()?,
        written.display(),
        caches.display(),
    );
    let config = format!(
        "--config={}",
        clusters.dir.write("informerd.yaml", config)?.display()
    );
    let builder = clusters.informerd_with(&clusters.to_json())?;
    let _running = builder.without_listen().arg(&config).start().await?;
    let before = fs::read(&written)?;

    let builder = run(&clusters, &[&config], "$kubectl get configmaps -o name")?;
    builder.run(&["run"]).await?.said(0, "configmap/origin")?;
    assert_eq!(fs::read(&written)?, before);
    Ok(())
}
