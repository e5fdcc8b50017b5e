//! A stand-in for each image, and the checks of informerd's own that need no build.

use crate::source::{self, Json};
use anyhow::{Context, Result, bail};
use informerd_tests::{Informerd, tool};
use regex::Regex;
use std::path::PathBuf;

pub(crate) struct Image {
    /// The program's name and its path here, unless the host's own programs will do.
    pub(crate) program: Option<(String, PathBuf)>,
    pub(crate) entry_point: Vec<String>,
}

impl Image {
    pub(crate) fn called(reference: &str) -> Result<Self> {
        let last = reference.rsplit('/').next().unwrap_or(reference);
        let name = last.split_once(':').map_or(last, |(name, _tag)| name);
        let (path, entry_point) = match name {
            "informerd" => {
                let entry_point = serde_json::from_str(&instruction("ENTRYPOINT")?)?;
                (Some(Informerd::binary()?), entry_point)
            }
            "kubectl" => (Some(tool(name)?), vec![name.to_owned()]),
            "etcd" | "kube-apiserver" => (Some(tool(name)?), Vec::new()),
            "buildpack-deps" => (None, Vec::new()),
            _ => bail!("nothing stands in for the image {reference}"),
        };
        Ok(Self {
            program: path.map(|path| (name.to_owned(), path)),
            entry_point,
        })
    }
}

/// The arguments of the Dockerfile's first such instruction.
fn instruction(name: &str) -> Result<String> {
    let dockerfile = source::read("deploy/Dockerfile")?;
    let found = dockerfile.lines().find_map(|it| it.strip_prefix(name));
    Ok(found.context(name.to_owned())?.trim().to_owned())
}

/// The manifests name no user, and the kubelet refuses `runAsNonRoot` for one that isn't a number.
#[test]
fn its_user_is_a_number_other_than_root() -> Result<()> {
    let user = instruction("USER")?;
    let (uid, _gid) = user.split_once(':').context("no group")?;
    assert_ne!(uid.parse::<u32>()?, 0);
    Ok(())
}

#[test]
fn the_build_gets_every_member_of_the_workspace() -> Result<()> {
    let (manifest, ignore) = (source::read("Cargo.toml")?, source::read(".dockerignore")?);
    let members = Regex::new(r"(?m)^members = (\[.*\])")?.captures(&manifest);
    let members: Vec<String> = serde_json::from_str(&members.context("no members")?[1])?;
    for member in members {
        let kept = format!("!{}", member.trim_end_matches("/*"));
        assert!(ignore.lines().any(|it| it == kept), "no {kept}");
    }
    Ok(())
}

#[test]
fn versions_are_those_of_the_workspace() -> Result<()> {
    let builder = format!("rust:{}-", env!("CARGO_PKG_RUST_VERSION"));
    assert!(instruction("FROM")?.starts_with(&builder));
    assert!(source::read(".github/workflows/test.yaml")?.contains(&builder));

    let chart = source::documents(&source::read("deploy/chart/Chart.yaml")?)?;
    for key in ["version", "appVersion"] {
        assert_eq!(chart[0][key].text(), env!("CARGO_PKG_VERSION"), "{key}");
    }
    Ok(())
}
