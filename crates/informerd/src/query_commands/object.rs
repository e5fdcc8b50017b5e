//! The objects that a command line names.

use anyhow::{Result, anyhow, bail};
use informerd_cacher::ResourceArg;
use itertools::Itertools;

/// Reads `TYPE`, `TYPE NAME` or `TYPE/NAME`.
pub(super) fn parse(first: &str, second: Option<&str>) -> Result<(ResourceArg, Option<String>)> {
    let (resources, name) = parse_several(first, second)?;
    let resource = resources.into_iter().exactly_one();
    Ok((resource.map_err(|_| anyhow!("name one type"))?, name))
}

/// The same, with commas between several types.
pub(super) fn parse_several(
    first: &str,
    second: Option<&str>,
) -> Result<(Vec<ResourceArg>, Option<String>)> {
    let (resources, name) = match (first.split_once('/'), second) {
        (Some(_), Some(_)) => bail!("name one object, as TYPE NAME or TYPE/NAME"),
        (Some((resources, name)), None) => (resources, Some(name)),
        (None, name) => (first, name),
    };
    let parse = |resource: &str| match resource {
        "all" => bail!("`all` is a category; name its types, as in pods,deploy,svc"),
        _ => resource.parse().map_err(|error: String| anyhow!(error)),
    };
    let resources = resources.split(',').unique().map(parse).try_collect()?;
    Ok((resources, name.map(str::to_owned)))
}

/// The field selector for the objects that have this name.
pub(super) fn name_selector(name: &str) -> String {
    let escaped = name
        .replace('\\', r"\\")
        .replace(',', r"\,")
        .replace('=', r"\=");
    format!("metadata.name={escaped}")
}
