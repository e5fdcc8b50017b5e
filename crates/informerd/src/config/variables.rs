//! Finds the `INFORMERD_*` variables that nothing reads.

use clap::Command;
use informerd_wire::did_you_mean;
use std::{collections::BTreeSet, env};

const PREFIX: &str = "INFORMERD_";

/// The commands that ask a running instance read these.
const OF_CLIENTS: [&str; 3] = ["SERVER", "TOKEN", "CERTIFICATE_AUTHORITY"];

/// A warning for each of them.
pub(super) fn unknown(flags: &Command) -> Vec<String> {
    let names = env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    let names = BTreeSet::from_iter(names.filter(|name| name.starts_with(PREFIX)));
    let of_flags = flags
        .get_arguments()
        .filter_map(|flag| flag.get_env()?.to_str());
    let known = Vec::from_iter(
        of_flags
            .filter_map(|name| name.strip_prefix(PREFIX))
            .chain(OF_CLIENTS),
    );
    let warning = |name: &String| {
        // With the prefix, any two names would be alike.
        let rest = &name[PREFIX.len()..];
        let hint =
            did_you_mean(rest, known.iter().copied()).replacen('"', &format!("\"{PREFIX}"), 1);
        let is_read = known.contains(&rest) || is_service_link(name, &names);
        (!is_read).then(|| format!("the variable {name:?} is no setting{hint}"))
    };
    names.iter().filter_map(warning).collect()
}

/// Kubernetes describes each Service of a pod's namespace in variables that begin with its name.
fn is_service_link(name: &str, all: &BTreeSet<String>) -> bool {
    let services = all.iter().filter_map(|it| it.strip_suffix("_SERVICE_HOST"));
    let mut suffixes = services.filter_map(|service| name.strip_prefix(service));
    suffixes.any(|suffix| {
        suffix == "_SERVICE_HOST"
            || suffix.starts_with("_SERVICE_PORT")
            || suffix.starts_with("_PORT")
    })
}
