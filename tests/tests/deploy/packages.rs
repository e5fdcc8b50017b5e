//! The crates as others get them: as packages, and with the feature that the workspace leaves off.

use crate::source::{self, ROOT};
use anyhow::{Context, Result, ensure};
use http::Method;
use informerd_tests::{
    Credentials, Kubeconfig, Process, Ran, Scratch, array,
    faults::{FaultFixture, Pace},
    fixture::Fixture,
    samples, text, unique, wait_for,
};
use serde_json::json;
use std::{env, fs, path::PathBuf, process::Command, time::Duration};

fn target() -> Result<PathBuf> {
    // Tests run from target/PROFILE/deps.
    let program = env::current_exe()?;
    Ok(program
        .ancestors()
        .nth(3)
        .context("no target folder")?
        .into())
}

/// Returns all that it printed. There is no time limit, since cargo may wait for another build.
fn build(command: &mut Command) -> Result<String> {
    // `cargo test` sets these, and a build script that watches one would run again.
    for (name, _) in env::vars() {
        if name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_") {
            command.env_remove(name);
        }
    }
    let output = command.current_dir(ROOT).output()?;
    let printed = String::from_utf8([output.stdout, output.stderr].concat())?;
    ensure!(output.status.success(), "{command:?}\n{printed}");
    Ok(printed)
}

#[tokio::test]
async fn the_packages_build_outside_the_checkout_and_serve_hits() -> Result<()> {
    let dir = Scratch::new()?;
    let mut script = Command::new(format!("{ROOT}/tests/tests/deploy/packages/build.sh"));
    let printed = build(script.arg(target()?).arg(dir.path()))?;
    let compiled = Vec::from_iter(
        printed
            .lines()
            .filter(|it| it.contains("Compiling informerd")),
    );
    let is_unpacked = |line: &&str| line.contains("/unpacked/");
    assert!(compiled.iter().all(is_unpacked), "{printed}");
    assert_eq!(
        compiled.len(),
        fs::read_dir(format!("{ROOT}/crates"))?.count()
    );
    for package in fs::read_dir(dir.join("unpacked"))? {
        let licence = fs::read_to_string(package?.path().join("LICENSE"))?;
        assert_eq!(licence, source::read("LICENSE")?);
    }
    for package in ["informerd", "informerd-cache"] {
        let manifest = fs::read_to_string(dir.join(format!("unpacked/{package}/Cargo.toml")))?;
        let readme = manifest.lines().find_map(|it| it.strip_prefix("readme = "));
        let readme = readme.context("no readme")?.trim_matches('"');
        assert!(fs::exists(
            dir.join(format!("unpacked/{package}/{readme}"))
        )?);
    }

    let fixture = Fixture::new().await?;
    let pods = fixture.core("pods");
    fixture
        .admin
        .create(&pods, &samples::pod("web", json!({})))
        .await?;
    let builder = fixture.informerd().binary(dir.join("debug/informerd"));
    let informerd = builder.arg("--preset=core").start().await?;
    assert_eq!(
        informerd.client().get(&pods).await?.hit()?.names()?,
        ["web"]
    );
    Ok(())
}

#[test]
fn the_binary_has_no_kube_runtime() -> Result<()> {
    let tree = build(Command::new("cargo").args(["tree", "--locked", "--edges=normal"]))?;
    assert!(tree.contains("kube-client") && !tree.contains("kube-runtime"));
    Ok(())
}

fn replicas(fixture: &Fixture, kubeconfig: &Kubeconfig) -> Result<Process> {
    let mut cargo = Command::new("cargo");
    cargo.args(["build", "--locked", "--workspace", "--example=replicas"]);
    build(cargo.arg("--features=informerd-cache/runtime"))?;

    let (mut file, dir) = (kubeconfig.to_json(), fixture.control_plane.scratch());
    file["contexts"][0]["context"]["namespace"] = json!(fixture.namespace);
    let file = dir.write(&unique("kubeconfig"), file.to_string())?;
    let mut command = Command::new(target()?.join("debug/examples/replicas"));
    Process::spawn(
        command.env_clear().env("KUBECONFIG", file),
        dir.join(unique("log")),
    )
}

#[tokio::test]
async fn the_example_controller_writes_nothing_twice_though_its_watches_lag() -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    let (admin, pods) = (&fixture.admin, fixture.core("pods"));
    let scale = |count: usize| json!({"name": "web", "annotations": {"example.com/replicas": count.to_string()}});
    let template = json!({"metadata": scale(3), "template": {"spec": samples::pod_spec()}});
    admin
        .create(&fixture.core("podtemplates"), &template)
        .await?;
    fixture
        .relay
        .set_pace(Pace::Late(Duration::from_millis(500)));
    let controller = replicas(&fixture, &fixture.relay.kubeconfig(Credentials::None))?;
    let settle = async |count: usize| {
        let attempt = || async {
            let list = admin.read(&pods).await?;
            wait_for!(
                controller
                    .log()
                    .ends_with(&format!("web has {count} pods\n"))
            );
            wait_for!(array(&list["items"])?.len() == count, "{list}");
            Ok(list)
        };
        controller.until("the pods", attempt).await
    };
    let list = settle(3).await?;

    // Only the watch of the owned type tells of this.
    let lost = text(&list["items"][0]["metadata"]["name"])?;
    admin.delete(&format!("{pods}/{lost}")).await?;
    settle(3).await?;
    for count in [6, 2] {
        let patch = json!({"metadata": scale(count)});
        admin
            .patch(&fixture.core("podtemplates/web"), &patch)
            .await?;
        settle(count).await?;
    }
    let sent = |method: Method| fixture.relay.seen(|it| it.method == method).len();
    let sent = [Method::POST, Method::DELETE, Method::PATCH].map(sent);
    assert_eq!(sent, [3 + 1 + 3, 4, 3]);

    controller.signal("TERM")?;
    assert!(controller.exited().await?.success());
    Ok(())
}

#[tokio::test]
async fn the_example_controller_says_which_right_it_lacks() -> Result<()> {
    let fixture = Fixture::new().await?;
    let account = fixture.account().await?;
    fixture
        .grant(&account.user, &["list", "watch"], "podtemplates", None)
        .await?;
    let kubeconfig = fixture
        .control_plane
        .kubeconfig(Credentials::Token(account.token));
    let ran = Ran::to_end(replicas(&fixture, &kubeconfig)?).await?;
    ran.said(1, "list and watch on pods").map(drop)
}
