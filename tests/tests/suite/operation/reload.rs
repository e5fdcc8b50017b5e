//! A running instance follows its configuration file.

mod bypass;
mod caches;
mod limits;

use crate::support::{Fixture, Served, array, warm};
use anyhow::{Result, ensure};
use informerd_tests::{Credentials, InformerdBuilder, Scratch, User, eventually, wait_for};
use serde_json::json;
use std::{fs, ops::Deref, os::unix::fs::symlink};

/// An instance and its file.
struct Reloading {
    served: Served,
    dir: Scratch,
}

impl Deref for Reloading {
    type Target = Served;

    fn deref(&self) -> &Served {
        &self.served
    }
}

impl Reloading {
    async fn start(fixture: &Fixture, builder: InformerdBuilder, text: &str) -> Result<Self> {
        let dir = Scratch::new()?;
        let builder = builder.arg("--config").arg(dir.write("config.yaml", text)?);
        let served = fixture.start(builder).await?;
        Ok(Self { served, dir })
    }

    /// Rewrites the file, and sends SIGHUP.
    fn write(&self, text: &str) -> Result<()> {
        self.dir.write("config.yaml", text)?;
        self.informerd.process().signal("HUP")
    }

    /// Waits until `path` is forwarded for this reason.
    async fn forwards(&self, path: &str, reason: &str) -> Result<()> {
        let forwarded = || async { self.proxy.get(path).await?.forwarded(reason) };
        eventually(reason, forwarded).await.map(drop)
    }

    /// Waits until the status has as many notes as `texts`, and each has its text.
    async fn notes(&self, texts: &[&str]) -> Result<()> {
        eventually("the notes", || async {
            let status = self.proxy.read("/informerd/status").await?;
            let notes = array(&status["notes"])?;
            let is_noted = |text: &&str| notes.iter().any(|it| it.to_string().contains(text));
            let agree = notes.len() == texts.len() && texts.iter().all(is_noted);
            wait_for!(agree, "expected {texts:?}, found {notes:?}");
            Ok(())
        })
        .await
    }
}

#[tokio::test]
async fn a_mounted_config_map_is_followed_without_a_signal() -> Result<()> {
    let (fixture, dir) = (Fixture::new().await?, Scratch::new()?);
    // The kubelet writes a new folder, and renames a link to it over `..data`.
    let publish = |version: &str, text: &str| {
        fs::create_dir(dir.join(version))?;
        fs::write(dir.join(version).join("config.yaml"), text)?;
        symlink(version, dir.join("..data_tmp"))?;
        fs::rename(dir.join("..data_tmp"), dir.join("..data"))
    };
    publish("..1", "resources: [configmaps]")?;
    symlink("..data/config.yaml", dir.join("config.yaml"))?;
    let builder = fixture.informerd().arg("--config");
    let served = fixture.start(builder.arg(dir.join("config.yaml"))).await?;
    let (old, new) = (fixture.core("configmaps"), fixture.core("limitranges"));
    served.hit(&old).await?;
    served.forwarded(&new, "not-cached").await?;

    publish("..2", "resources: [limitranges]")?;
    warm(&served.proxy, &new).await?;
    served.forwarded(&old, "not-cached").await?;
    served.informerd.logged(&["reloaded", "resources"]).await?;
    Ok(())
}

#[tokio::test]
async fn a_bad_file_keeps_the_old_settings_until_it_is_mended() -> Result<()> {
    let fixture = Fixture::new().await?;
    let (path, good) = (fixture.core("configmaps"), "resources: [configmaps]");
    let served = Reloading::start(&fixture, fixture.informerd(), good).await?;

    for (bad, cause) in [
        ("resourcs: [pods]", "did you mean"),
        ("", "it is empty"),
        ("resources: [pods", "line 1"),
        ("# Still being written\n", "it is empty"),
        ("resources: [pods]\nmemoryLimit: 512", "give it a unit"),
    ] {
        served.write(bad)?;
        served.notes(&[cause]).await?;
        served.informerd.logged(&["config.yaml", cause]).await?;
        served.hit(&path).await?;
    }
    fs::remove_file(served.dir.join("config.yaml"))?;
    served.notes(&["No such file"]).await?;
    served.hit(&path).await?;

    served.write(good)?;
    served.notes(&[]).await?;
    ensure!(!served.informerd.log().contains("dropped"));
    Ok(())
}

#[tokio::test]
async fn a_setting_that_needs_a_restart_is_named_and_the_rest_applies() -> Result<()> {
    let fixture = Fixture::new().await?;
    let served = Reloading::start(&fixture, fixture.informerd(), "resources: [cm]").await?;

    // The default, however it is written, is no change.
    served.write("resources: [limits]\nallowSecrets: true\nmaxStaleness: 10000ms")?;
    warm(&served.proxy, &fixture.core("limitranges")).await?;
    served.notes(&["restart to apply allowSecrets\""]).await?;
    served
        .informerd
        .logged(&["restart", "allowSecrets"])
        .await?;
    served
        .proxy
        .get(&fixture.core("secrets"))
        .await?
        .code(403)?;

    served.write("resources: [cm]\nallowSecrets: true")?;
    warm(&served.proxy, &fixture.core("configmaps")).await?;
    served.notes(&["allowSecrets"]).await?;
    served.write("resources: [cm]")?;
    served.notes(&[]).await
}

#[tokio::test]
async fn flags_and_variables_still_beat_the_file() -> Result<()> {
    let fixture = Fixture::new().await?;
    let builder = fixture.informerd().arg("--resource=configmaps");
    let builder = builder.env("INFORMERD_ON_DEMAND", "false");
    let served = Reloading::start(&fixture, builder, "{}").await?;

    served.write("resources: [limitranges]\nonDemand: true\nindexes: ['podtemplates:a=b']")?;
    warm(&served.proxy, &fixture.core("podtemplates")).await?;
    served.hit(&fixture.core("configmaps")).await?;
    served
        .forwarded(&fixture.core("limitranges"), "not-cached")
        .await?;
    for warning in [
        "--resource replaces the file's resources",
        "INFORMERD_ON_DEMAND replaces the file's onDemand",
    ] {
        served.informerd.logged(&[warning]).await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_context_follows_whether_it_starts_before_the_reload_or_after() -> Result<()> {
    let (fixture, dir) = (Fixture::new().await?, Scratch::new()?);
    let token = Credentials::Token(fixture.control_plane.token(User::Admin));
    let mut kubeconfig = fixture.control_plane.kubeconfig(token).to_json();
    let first = kubeconfig["contexts"][0].take();
    let named = |name| json!({"name": name, "context": first["context"]});
    kubeconfig["contexts"] = json!([first, named("early"), named("late")]);
    let builder = fixture.informerd().without_kubeconfig().arg("--kubeconfig");
    let builder = builder.arg(dir.write("kubeconfig", kubeconfig.to_string())?);
    let file = |resource| format!("contexts: ['*']\nresources: [{resource}]");
    let served = Reloading::start(&fixture, builder, &file("cm")).await?;
    let path = |context, plural| format!("/clusters/{context}{}", fixture.core(plural));
    warm(&served.proxy, &path("early", "configmaps")).await?;

    served.write(&file("limits"))?;
    for context in ["early", "late"] {
        warm(&served.proxy, &path(context, "limitranges")).await?;
        let dropped = served.proxy.get(&path(context, "configmaps")).await?;
        dropped.forwarded("not-cached")?;
    }
    Ok(())
}

#[tokio::test]
async fn sighup_without_a_file_only_says_so() -> Result<()> {
    let fixture = Fixture::new().await?;
    let served = fixture.serve("configmaps", &[]).await?;
    served.informerd.process().signal("HUP")?;
    served.informerd.logged(&["SIGHUP", "--config"]).await?;
    served.hit(&fixture.core("configmaps")).await.map(drop)
}
