//! Keeps the promises for reads that are forwarded.

use super::Outgoing;
use crate::request::{Bypass, RequestInfo};
use http::Method;
use informerd_cacher::Registry;
use informerd_wire::{
    Encoding, ResourceVersion,
    options::{self, VersionMatch},
    parameters::Parameters,
    path::ResourcePath,
};

pub(super) fn adjust(
    registry: &Registry,
    request: &RequestInfo,
    bypass: Bypass,
    outgoing: &mut Outgoing,
) {
    let Some(path) = request
        .path
        .as_ref()
        .filter(|_| request.head.method == Method::GET)
    else {
        return;
    };
    let mut query = request.query.clone();
    let resource = &path.resource;
    let has_watch_cache = || {
        let cacher = registry.find(resource, path.namespace.as_deref(), Encoding::Json);
        let snapshot = cacher.and_then(|cacher| cacher.snapshot());
        !resource.is_event() && snapshot.is_none_or(|it| !it.type_info().lacks_watch_cache())
    };
    let mut changed = (request.says_no_cache() || registry.writes().recently_written(resource))
        && ask_for_latest(
            path,
            &mut query,
            registry.writes().newest_known(resource),
            has_watch_cache(),
        );
    if bypass.is_transient() && request.is_watch() {
        shorten(&mut query);
        changed = true;
    }
    if changed && let Ok(target) = query.url(request.head.uri.path()).try_into() {
        outgoing.target = target;
    }
}

/// An apiserver's own cache may lag behind a write that it has answered. So a read that would
/// settle for an old state asks for the latest, which is also one that it allows. Versions above
/// `newest` may not exist, and are left for upstream to judge.
fn ask_for_latest(
    path: &ResourcePath,
    query: &mut Parameters<'_>,
    newest: ResourceVersion,
    has_watch_cache: bool,
) -> bool {
    let watches = options::is_watch(path, query);
    let lists = !watches && path.name.is_none();
    let matching = query.text("resourceVersionMatch");
    let not_older = matching == Some("NotOlderThan");
    let limited = query.get("limit").map(str::parse::<i64>);
    let settles = match options::version(query) {
        Some(VersionMatch::Any) => true,
        Some(VersionMatch::Least(version)) if version > newest => false,
        Some(VersionMatch::Least(_)) if watches => query.flag("sendInitialEvents") == Some(true),
        Some(VersionMatch::Least(_)) => !lists || not_older || !matches!(limited, Some(Ok(1..))),
        _ => false,
    };
    let valid = query.text("continue").is_none()
        && (matching.is_none() || not_older)
        && !matches!(limited, Some(Err(_)));
    if !settles || !valid {
        return false;
    }
    // At version 0 the watch cache ignores the limit, and clients rely on getting everything.
    if lists && options::version(query) == Some(VersionMatch::Any) && has_watch_cache {
        query.remove("limit");
    }
    query.remove("resourceVersion");
    if !watches {
        query.remove("resourceVersionMatch");
    }
    true
}

/// Has upstream end the watch soon, so that its client comes back to the cache.
fn shorten(query: &mut Parameters<'_>) {
    let longest = fastrand::u64(30..=60);
    let asked = query.get("timeoutSeconds").and_then(|it| it.parse().ok());
    query.set(
        "timeoutSeconds",
        asked
            .filter(|it| (1..longest).contains(it))
            .unwrap_or(longest),
    );
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_reads_that_could_miss_a_write_are_changed() {
        for (target, expected) in [
            ("pods?resourceVersion=0&limit=500", Some("")),
            ("events?resourceVersion=0&limit=500", Some("limit=500")),
            (
                "pods?resourceVersion=7&resourceVersionMatch=NotOlderThan&limit=1",
                Some("limit=1"),
            ),
            ("pods?resourceVersion=7", Some("")),
            ("nodes/a/status?resourceVersion=7", Some("")),
            ("pods?watch=1&resourceVersion=0", Some("watch=1")),
            (
                "pods?watch=1&resourceVersion=7&sendInitialEvents=1&resourceVersionMatch=NotOlderThan",
                Some("watch=1&sendInitialEvents=1&resourceVersionMatch=NotOlderThan"),
            ),
            ("pods?watch=1&resourceVersion=7", None),
            ("pods?resourceVersion=7&limit=1", None),
            ("pods?resourceVersion=7&resourceVersionMatch=Exact", None),
            ("pods?resourceVersion=0&resourceVersionMatch=Exact", None),
            ("pods?resourceVersion=0&continue=x", None),
            ("pods?resourceVersion=0&limit=x", None),
            ("pods?resourceVersion=11", None),
        ] {
            let (path, query) = target.split_once('?').unwrap();
            let path = ResourcePath::parse(&format!("/api/v1/{path}")).unwrap();
            let mut query = Parameters::parse(query);
            let changed = ask_for_latest(
                &path,
                &mut query,
                ResourceVersion(10),
                !path.resource.is_event(),
            )
            .then(|| query.url(""));
            assert_eq!(changed, expected.map(|it| format!("?{it}")), "{target}");
        }
    }
}
