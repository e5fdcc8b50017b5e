//! Programs from outside the project.

use anyhow::{Context, Result, ensure};
use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::{Mutex, PoisonError},
};

/// The path of a program that `scripts/tools` knows, which fetches it if need be.
pub fn tool(name: &str) -> Result<PathBuf> {
    static FOUND: Mutex<BTreeMap<String, PathBuf>> = Mutex::new(BTreeMap::new());
    let mut found = FOUND.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(path) = found.get(name) {
        return Ok(path.clone());
    }

    let output = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/tools"))
        .arg(name)
        .stderr(Stdio::inherit())
        .output()
        .context("running scripts/tools")?;
    ensure!(output.status.success(), "scripts/tools has no {name}");
    let path = PathBuf::from(String::from_utf8(output.stdout)?.trim_end());
    found.insert(name.to_owned(), path.clone());
    Ok(path)
}

/// Runs kubectl to success and returns what it printed. Its caches go beside the kubeconfig.
pub async fn kubectl(kubeconfig: &Path, args: &[&str]) -> Result<String> {
    let output = tokio::process::Command::new(tool("kubectl")?)
        .env("KUBECONFIG", kubeconfig)
        .env("KUBECACHEDIR", kubeconfig.with_extension("cache"))
        .args(args)
        .kill_on_drop(true)
        .output();
    let output = crate::with_timeout("kubectl", output).await??;
    let stderr = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "kubectl {args:?}: {stderr}");
    Ok(String::from_utf8(output.stdout)?)
}
