//! The commands of docs/laptop.md, as they are written there.

use crate::support::Fixture;
use anyhow::{Context, Result, ensure};
use informerd_tests::{Informerd, Process, Scratch, User, free_port, samples, tool};
use serde_json::json;
use std::{env, fs, process::Command};

#[tokio::test]
async fn the_guide_works() -> Result<()> {
    let (fixture, home) = (Fixture::new().await?, Scratch::new()?);
    fixture
        .fill(
            &fixture.core("pods"),
            [samples::pod("from-the-guide", json!({}))],
        )
        .await?;
    fs::create_dir(home.join(".kube"))?;
    fs::copy(
        fixture.control_plane.kubeconfig_file(User::Admin)?,
        home.join(".kube/config"),
    )?;

    let guide = include_str!("../../../../docs/laptop.md");
    let blocks = guide
        .split("```sh\n")
        .skip(1)
        .filter_map(|it| Some(it.split_once("```")?.0));
    let [_install, serve, client, completions] = Vec::from_iter(blocks)[..] else {
        anyhow::bail!("the guide has other steps");
    };
    let programs = [Informerd::binary()?, tool("kubectl")?];
    let folders = programs
        .iter()
        .filter_map(|it| Some(it.parent()?.to_owned()));
    let path =
        env::join_paths(folders.chain(env::split_paths(&env::var_os("PATH").context("no PATH")?)))?;
    // informerd's default port may be taken here.
    let address = format!("127.0.0.1:{}", free_port()?);
    let shell = |script: &str, log: &str| {
        let script = script
            .replace("informerd serve", "exec informerd serve")
            .replace(
                "informerd status",
                &format!("informerd status --server http://{address}"),
            );
        let mut bash = Command::new("bash");
        bash.env_clear()
            .env("HOME", home.join(""))
            .env("PATH", &path)
            .env("INFORMERD_LISTEN", &address);
        Process::spawn(bash.args(["-ec", &script]), home.join(log))
    };

    let server = shell(serve, "server.log")?;
    server
        .until("it to listen", || async {
            server
                .log()
                .contains("listening")
                .then_some(())
                .context("not yet")
        })
        .await?;
    let client = shell(&[client, completions].concat(), "client.log")?;
    let (status, output) = (client.exited().await?, client.log());
    ensure!(
        status.success() && output.contains("from-the-guide") && output.contains("kubectl/"),
        "{output}"
    );
    ensure!(
        output
            .lines()
            .any(|it| it.starts_with("pods ") && !it.contains("down")),
        "{output}"
    );
    Ok(())
}
