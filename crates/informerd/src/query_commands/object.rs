//! The objects that a command line names.

use anyhow::{Result, anyhow, bail};
use informerd_cacher::ResourceArg;

/// Reads `TYPE`, `TYPE NAME` or `TYPE/NAME`.
pub(super) fn parse(first: &str, second: Option<&str>) -> Result<(ResourceArg, Option<String>)> {
    let (resource, name) = match (first.split_once('/'), second) {
        (Some(_), Some(_)) => bail!("name one object, as TYPE NAME or TYPE/NAME"),
        (Some((resource, name)), None) => (resource, Some(name)),
        (None, name) => (first, name),
    };
    if resource.contains(',') || resource == "all" {
        bail!("name one type; `informerd search` looks in several");
    }
    let resource = resource.parse().map_err(|error: String| anyhow!(error))?;
    Ok((resource, name.map(str::to_owned)))
}

/// The field selector for the objects that have this name.
pub(super) fn name_selector(name: &str) -> String {
    let escaped = name
        .replace('\\', r"\\")
        .replace(',', r"\,")
        .replace('=', r"\=");
    format!("metadata.name={escaped}")
}
