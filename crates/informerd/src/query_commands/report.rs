//! Tells the user what the answers of search, tree and changes leave out.

use crate::{instance::report_unanswered, terminal::remark};
use informerd_server::answer::{Covered, InCluster, Merged, Skipped};
use itertools::Itertools;
use std::process::ExitCode;

/// How many items search and changes print without `--limit`.
pub(super) const DEFAULT_LIMIT: u16 = 500;

/// A remark names no more types than this. `-o json` has them all.
const MAX_NAMED: usize = 4;

/// Says on stderr what the items don't cover, and gives the exit code. `if_truncated` is the
/// warning for items that were cut off.
pub(super) fn report<T>(merged: &Merged<T>, if_truncated: &str, falls_short: bool) -> ExitCode {
    report_coverage(merged);
    if merged.truncated {
        remark(format_args!("warning: {if_truncated}"));
    }
    let code = report_unanswered(&merged.unanswered);
    if falls_short {
        remark("error: this answer doesn't cover all that was asked about");
        return ExitCode::FAILURE;
    }
    code
}

/// Says on stderr which types were not looked at, or only in part.
pub(super) fn report_coverage<T>(merged: &Merged<T>) {
    let (others, skipped): (Vec<_>, Vec<_>) = merged
        .skipped
        .iter()
        .partition(|it| it.value.resource == Skipped::OTHER_TYPES);
    for other in others.into_iter().unique_by(|it| &it.cluster) {
        let covered = merged
            .covered
            .iter()
            .filter(|it| it.cluster == other.cluster);
        let types = some_of(covered.map(|it| &*it.value.resource));
        let types = if types.is_empty() {
            "no type; search and changes can name some with --types"
        } else {
            &types
        };
        remark(format_args!(
            "note: {}{}. This covers {types}",
            other.prefix(),
            other.value.message
        ));
    }
    let skipped = skipped.into_iter().map(|it| {
        let Skipped {
            resource,
            namespace,
            message,
            ..
        } = &it.value;
        let place = namespace.iter().map(|it| format!(" in {it}")).join("");
        it.with((
            format!("not covered, since {message}"),
            format!("{resource}{place}"),
        ))
    });
    let partial = merged.covered.iter().flat_map(|it| {
        let gaps = gaps(&it.value);
        gaps.map(|gap| it.with((gap, it.value.resource.clone())))
    });
    warn_by_cause(skipped.chain(partial));
}

/// Takes pairs of a cause and a type, and prints one line for each cause in each cluster.
fn warn_by_cause(pairs: impl Iterator<Item = InCluster<(String, String)>>) {
    let groups = pairs
        .map(|it| ((it.prefix(), it.value.0), it.value.1))
        .into_group_map();
    for ((prefix, cause), types) in groups.into_iter().sorted() {
        remark(format_args!(
            "warning: {prefix}{}: {cause}",
            some_of(types.iter().map(String::as_str))
        ));
    }
}

/// A list of types that fits a line.
pub(super) fn some_of<'a>(types: impl Iterator<Item = &'a str>) -> String {
    let types = types.unique().collect_vec();
    match types.split_at_checked(MAX_NAMED - 1) {
        Some((named, rest @ [_, _, ..])) => {
            format!("{} and {} more types", named.join(", "), rest.len())
        }
        _ => types.join(", "),
    }
}

/// The ways in which a cache is less than its whole type as it is now.
fn gaps(covered: &Covered) -> impl Iterator<Item = String> {
    let namespace = covered
        .namespace
        .iter()
        .map(|it| format!("covered only in the namespace {it}"));
    let selectors = covered.label_selector.iter().chain(&covered.field_selector);
    let stale = covered
        .stale_seconds
        .map(|it| format!("out of touch with the cluster for {it} s"));
    namespace
        .chain(selectors.map(|it| format!("covered only where {it}")))
        .chain(stale)
}
