//! One run of scripts/image on a static debug build, read back by skopeo and unpacked.

use crate::{
    Scratch,
    source::{Json, ROOT},
    tool,
};
use anyhow::{Context, Result, anyhow, ensure};
use serde_json::Value;
use std::{env, process::Command, sync::LazyLock};

pub struct Built {
    /// Has the script's input `static`, its results, and the image's files in `root`.
    pub dir: Scratch,
    pub config: Value,
}

pub fn built() -> Result<&'static Built> {
    static BUILT: LazyLock<Result<Built>> = LazyLock::new(Built::new);
    BUILT.as_ref().map_err(|error| anyhow!("{error:#}"))
}

impl Built {
    fn new() -> Result<Self> {
        let mut built = Self {
            dir: Scratch::new()?,
            config: Value::Null,
        };
        // Tests run from target/PROFILE/deps.
        let program = env::current_exe()?;
        let target = program.ancestors().nth(3).context("no target folder")?;
        // The copy checks each digest.
        built.run(&format!(
            "'{ROOT}/tests/src/image/build-static.sh' '{}' \"$PWD/static\"
             '{ROOT}/scripts/image' --name informerd:test --binary static --output .
             skopeo --insecure-policy copy oci-archive:image.tar:test dir:copy
             mkdir root",
            target.display()
        ))?;
        let manifest: Value = serde_json::from_str(&built.run("cat copy/manifest.json")?)?;
        let blob = |it: &Value| it["digest"].text().replace("sha256:", "copy/");
        built.config =
            serde_json::from_str(&built.run(&format!("cat {}", blob(&manifest["config"])))?)?;

        let layer = blob(&manifest["layers"][0]);
        let digest = built.run(&format!(
            "tar --extract --same-permissions --file {layer} --directory root
             gzip --decompress <{layer} | sha256sum"
        ))?;
        let listed = built.config["rootfs"]["diff_ids"][0].text();
        ensure!(format!("sha256:{digest}").starts_with(&format!("{listed} ")));
        Ok(built)
    }

    /// Runs a script in `dir` and returns its stdout. Unlike a `Shell`, it has the developer's
    /// cargo, and no time limit, since cargo may have to wait for another build.
    pub fn run(&self, script: &str) -> Result<String> {
        let skopeo = tool("skopeo")?;
        let tools = skopeo.parent().context("skopeo is in no folder")?;
        let output = Command::new("bash")
            .current_dir(self.dir.join("."))
            .env("PATH", format!("{}:{}", tools.display(), env::var("PATH")?))
            .args(["-euc", script])
            .output()?;
        let stderr = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "{script}\n{stderr}");
        Ok(String::from_utf8(output.stdout)?)
    }
}
