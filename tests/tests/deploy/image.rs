//! The image that scripts/image builds, and a quick stand-in for each other image.

use crate::source::Json;
use anyhow::{Result, bail};
use informerd_tests::{Informerd, image, tool};
use std::path::PathBuf;

/// The name under which a container gets the image of scripts/image.
pub(crate) const BUILT: &str = "informerd-built";

pub(crate) struct Image {
    /// Its unpacked files. A stand-in has the host's programs instead.
    pub(crate) root: Option<PathBuf>,
    /// The name of a stand-in's own program and its path here, unless the host's programs will do.
    pub(crate) program: Option<(String, PathBuf)>,
    /// The folder in PATH.
    pub(crate) path: String,
    pub(crate) entry_point: Vec<String>,
    /// `UID:GID`.
    pub(crate) user: String,
}

impl Image {
    pub(crate) fn called(reference: &str) -> Result<Self> {
        let last = reference.rsplit('/').next().unwrap_or(reference);
        let name = last.split_once(':').map_or(last, |(name, _tag)| name);
        let (path, entry_point) = match name {
            BUILT => return Self::built(),
            "informerd" => (Some(Informerd::binary()?), vec![name.to_owned()]),
            "kubectl" => (Some(tool(name)?), vec![name.to_owned()]),
            "etcd" | "kube-apiserver" => (Some(tool(name)?), Vec::new()),
            "buildpack-deps" => (None, Vec::new()),
            _ => bail!("nothing stands in for the image {reference}"),
        };
        Ok(Self {
            root: None,
            program: path.map(|path| (name.to_owned(), path)),
            path: "/opt/bin".to_owned(),
            entry_point,
            user: "0:0".to_owned(),
        })
    }

    fn built() -> Result<Self> {
        let built = image::built()?;
        let config = &built.config["config"];
        Ok(Self {
            root: Some(built.dir.join("root")),
            program: None,
            path: config["Env"][0].text().replace("PATH=", ""),
            entry_point: config["Entrypoint"].texts(),
            user: config["User"].text().to_owned(),
        })
    }
}
