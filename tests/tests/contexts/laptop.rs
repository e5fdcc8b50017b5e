//! The commands of docs/laptop.md, as they are written there, from nothing to k9s on three clusters.

use crate::{
    support::{ARN, Clusters},
    terminal::Terminal,
};
use anyhow::{Context, Result, bail, ensure};
use informerd_tests::{Client, Informerd, OrWait, Process, array, free_port, samples, tool};
use serde_json::json;
use std::{env, fs, process::Command};

const GUIDE: &str = include_str!("../../../docs/laptop.md");

/// Each context, and the one pod in its cluster.
const PODS: [(&str, &str); 3] = [
    ("dev", "pod-of-dev"),
    (ARN, "pod-of-prod"),
    ("staging", "pod-of-staging"),
];

#[tokio::test]
async fn the_guide_works() -> Result<()> {
    let mut clusters = Clusters::new().await?;
    clusters.add("staging", "staging").await?;
    let pods = format!("/api/v1/namespaces/{}/pods", clusters.namespace);
    for (context, (_, pod)) in clusters.contexts.iter().zip(PODS) {
        context
            .control_plane
            .admin()
            .create(&pods, &samples::pod(pod, json!({})))
            .await?;
    }
    let home = &clusters.dir;
    fs::create_dir(home.join(".kube"))?;
    home.write(".kube/config", clusters.to_json().to_string())?;
    // k9s would otherwise ask the internet for its latest version.
    fs::create_dir_all(home.join(".config/k9s"))?;
    home.write(
        ".config/k9s/config.yaml",
        "k9s: {skipLatestRevCheck: true, ui: {splashless: true}}",
    )?;

    let blocks = GUIDE.split("```sh\n").skip(1);
    let blocks = Vec::from_iter(blocks.filter_map(|it| Some(it.split_once("```")?.0)));
    let [_install, serve, client, k9s, status, run, completions] = blocks[..] else {
        bail!("the guide has other steps");
    };
    let programs = [Informerd::binary()?, tool("kubectl")?, tool("k9s")?];
    let folders = programs
        .iter()
        .filter_map(|it| Some(it.parent()?.to_owned()));
    let system = env::var_os("PATH").context("no PATH")?;
    let path = env::join_paths(folders.chain(env::split_paths(&system)))?;
    // informerd's default port may be taken here.
    let address = format!("127.0.0.1:{}", free_port()?);
    let at_home = |program: &str| {
        let mut command = Command::new(program);
        command
            .env_clear()
            .env("HOME", home.join(""))
            .env("K9S_LOGS_DIR", home.join(""))
            .env("PATH", &path)
            .env("INFORMERD_LISTEN", &address)
            .env("INFORMERD_SERVER", format!("http://{address}"));
        command
    };
    let shell = |script: &str| {
        let log = home.join(informerd_tests::unique("log"));
        Process::spawn(at_home("bash").args(["-ec", script]), log)
    };
    let output_of = async |script: &str| {
        let process = shell(script)?;
        ensure!(process.exited().await?.success(), "{}", process.log());
        Ok(process.log())
    };

    let server = shell(&serve.replace("informerd serve", "exec informerd serve"))?;
    let listens = || async { server.log().find("listening").or_wait() };
    server.until("it to listen", listens).await?;

    let output = output_of(client).await?;
    ensure!(
        output.contains("pod-of-dev") && output.contains("pod-of-staging") && output.contains(ARN),
        "{output}"
    );

    let export = client.lines().next().context("no export")?;
    let mut terminal = Terminal::open(at_home("script").into(), &format!("{export}\nexec {k9s}"))?;
    terminal.shows("pod-of-staging").await?;
    for (context, pod) in &PODS[..2] {
        terminal.press(&format!(":ctx {context}")).await?;
        terminal.shows(&format!("> ctx {context}")).await?;
        terminal.press("\r").await?;
        let screen = terminal.shows(pod).await?;
        ensure!(screen.matches("pod-of-").count() == 1, "{screen}");
    }

    let instance = Client::builder(&format!("http://{address}")).build()?;
    for (context, _) in PODS {
        let status = instance
            .read(&format!("/clusters/{context}/informerd/status"))
            .await?;
        let is_k9s_with_hits = |client: &serde_json::Value| {
            client["userAgent"]
                .as_str()
                .is_some_and(|it| it.contains("k9s"))
                && client["requests"].as_u64() > client["forwarded"].as_u64()
        };
        ensure!(
            array(&status["clients"])?.iter().any(is_k9s_with_hits),
            "{status}"
        );
    }
    let output = output_of(status).await?;
    for context in &clusters.contexts {
        ensure!(output.contains(&context.kubeconfig.server), "{output}");
    }
    ensure!(output.contains(&clusters.user), "{output}");

    let output = output_of(&[run, completions].concat()).await?;
    ensure!(output.contains("pod-of-dev"), "{output}");
    Ok(())
}
