//! A stand-in for each image.

use anyhow::{Result, bail};
use informerd_tests::{Informerd, tool};
use std::path::PathBuf;

pub(super) struct Image {
    /// The name of its own program and its path here, unless the host's programs will do.
    pub(super) program: Option<(String, PathBuf)>,
    pub(super) entry_point: Vec<String>,
}

impl Image {
    pub(super) fn called(reference: &str) -> Result<Self> {
        let last = reference.rsplit('/').next().unwrap_or(reference);
        let name = last.split_once(':').map_or(last, |(name, _tag)| name);
        let (path, entry_point) = match name {
            "informerd" => (Some(Informerd::binary()?), vec![name.to_owned()]),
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
