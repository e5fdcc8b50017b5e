use crate::{Scratch, tool};
use anyhow::Result;
use std::{fs, os::unix::fs::MetadataExt, process::Command};

/// A headless Chromium that asks nothing of the internet.
pub fn chromium(profile: &Scratch) -> Result<Command> {
    let is_root = fs::metadata(profile.path())?.uid() == 0;
    let mut command = Command::new(tool("chromium")?);
    command
        .args(["--headless", "--disable-gpu", "--disable-quic"])
        .args(["--no-first-run", "--disable-sync"])
        .arg("--disable-background-networking")
        .arg("--disable-component-update")
        .args(is_root.then_some("--no-sandbox"))
        .arg(format!("--user-data-dir={}", profile.path().display()));
    Ok(command)
}
