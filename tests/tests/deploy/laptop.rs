//! The command lines of the systemd unit and the launchd agent, run without their managers.

use crate::{shell::Shell, source};
use anyhow::{Context, Result};
use informerd_tests::{ControlPlane, OrWait};

#[tokio::test]
async fn the_systemd_unit_serves_each_context() -> Result<()> {
    let unit = source::read("deploy/laptop/informerd.service")?.replace("%h", "$HOME");
    let values = |key| unit.lines().filter_map(move |it| it.strip_prefix(key));
    let variables = Vec::from_iter(values("Environment=")).join(" ");
    let start = values("ExecStart=").next().context("no ExecStart")?;
    let reload = values("ExecReload=").next().context("no ExecReload")?;
    let start = format!("export {variables}; exec {start}");
    serves(&start, reload, ".cache/informerd/caches").await
}

#[tokio::test]
async fn the_launchd_agent_serves_each_context() -> Result<()> {
    let start = r#"exec python3 -c '
import os, plistlib
arguments = plistlib.load(open("deploy/laptop/informerd.plist", "rb"))["ProgramArguments"]
os.execv(arguments[0], arguments)'"#;
    serves(start, "kill -HUP $MAINPID", "Library/Caches/informerd").await
}

async fn serves(start: &str, reload: &str, cache_dir: &str) -> Result<()> {
    let shell = Shell::of_admin(ControlPlane::shared().await?)?;
    let home = "mkdir -p ~/.kube ~/.local ~/Library/Logs
                ln -s $PWD/bin ~/.local/bin
                kubectl config rename-context test prod
                kubectl config set-context staging --cluster test --user test
                mv kubeconfig ~/.kube/config";
    shell.run(home).await?;

    // As in a session whose profile points the tools at informerd.
    let session = "export KUBECONFIG=~/.kube/informerd INFORMERD_LISTEN=127.0.0.1:0";
    let process = shell.spawn(&format!("{session}; {start}"))?;
    let hits = async |context| {
        let get =
            format!("{session}; test -e $KUBECONFIG; kubectl get ns --context {context} -v=8");
        let hit = || async {
            shell
                .attempt(&get)
                .await?
                .said(0, "informerd; hit")
                .or_wait()
        };
        process.until("a hit", hit).await
    };
    hits("prod").await?;
    shell
        .run(&format!("MAINPID={}; {reload}", process.pid()))
        .await?;
    hits("staging").await?;

    // Nothing has read these types, and they are recorded all the same.
    for context in ["prod", "staging"] {
        let get = format!(
            "{session}; informerd at now --context {context} -- kubectl get all,cm,events,nodes"
        );
        let recorded = || async { shell.attempt(&get).await?.said(0, "").or_wait() };
        process.until("a record", recorded).await?;
    }

    process.signal("TERM")?;
    assert!(process.exited().await?.success());
    let saved = format!("find ~/{cache_dir} -name 'namespaces-*' | grep .");
    shell.run(&saved).await.map(drop)
}
