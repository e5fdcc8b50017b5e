//! The files that scripts/generate makes.

use crate::{shell::Shell, source::ROOT};
use anyhow::{Context, Result};

#[tokio::test]
async fn they_are_up_to_date() -> Result<()> {
    let script = format!(
        "mkdir copy
         tar -c -C '{ROOT}' config deploy scripts crates/informerd/presets | tar -x -C copy
         copy/scripts/generate
         diff --recursive --unified deploy/ copy/deploy"
    );
    let compared = Shell::new()?.run(&script).await;
    compared.map(drop).context("run scripts/generate")
}
