//! The paths `/clusters/NAME`, under which `--contexts` serves each context.
//!
//! A name is percent-encoded as one segment. But client-go decodes the path of a kubeconfig's
//! server, so the slash in an EKS ARN arrives as a slash, and a name may span several segments.

use crate::request::ApiError;
use http::{HeaderMap, header};
use informerd_wire::path::escape_segment;
use percent_encoding::percent_decode_str;

const CLUSTERS: &str = "/clusters/";

/// The first segments of the paths that a cluster serves.
const ROOTS: [&str; 15] = [
    ".well-known",
    "api",
    "apis",
    "debug",
    "flagz",
    "healthz",
    "informerd",
    "livez",
    "logs",
    "metrics",
    "openapi",
    "openid",
    "readyz",
    "statusz",
    "version",
];

/// The path under which a context is served.
pub fn cluster_prefix(context: &str) -> String {
    format!("{CLUSTERS}{}", escape_segment(context))
}

/// Fails if a client's requests for the context `name` could reach another of `all`, or none.
pub fn check_context_name<'a>(
    name: &str,
    all: impl IntoIterator<Item = &'a str>,
) -> Result<(), String> {
    if name.split('/').any(|it| matches!(it, "" | "." | "..")) {
        return Err("clients would drop a part of its name from their URLs".into());
    }
    for other in all {
        let rest = name.strip_prefix(other).and_then(|it| it.strip_prefix('/'));
        if rest.is_some_and(|rest| ROOTS.contains(&rest.split('/').next().unwrap_or(rest))) {
            return Err(format!("its URL is also one of the context {other:?}"));
        }
    }
    Ok(())
}

/// Refuses a request at the root from a client that leaves out the path of its kubeconfig's server.
/// Its user has chosen a context, and the root may be another cluster.
pub(crate) fn check_prefix_not_dropped(headers: &HeaderMap) -> Result<(), ApiError> {
    let agent = headers.get(header::USER_AGENT);
    let advice = if headers.contains_key("x-forwarded-for") {
        "start `kubectl proxy` with --append-server-path"
    } else if agent.is_some_and(|it| it.as_bytes().starts_with(b"kubectl")) {
        "give `kubectl --raw` a path that begins with /clusters/NAME"
    } else {
        return Ok(());
    };
    Err(ApiError::bad_request(format_args!(
        "this request has lost the name of its context, and could reach the wrong cluster; {advice}"
    )))
}

/// The part of a path after `/clusters/`.
pub(crate) fn strip_clusters(path: &str) -> Option<&str> {
    path.strip_prefix(CLUSTERS)
}

/// The rest of a path that begins with the context `name`, however much of that name is encoded.
pub(crate) fn strip_name<'a>(path: &'a str, name: &str) -> Option<&'a str> {
    let ends = path.match_indices('/').map(|(at, _)| at);
    let mut ends = ends.chain([path.len()]).take(name.split('/').count());
    let end = ends.find(|&end| percent_decode_str(&path[..end]).eq(name.bytes()))?;
    Some(&path[end..])
}

#[cfg(test)]
mod tests {
    use super::*;

    const ARN: &str = "arn:aws:eks:eu-west-1:123456789012:cluster/prod";

    #[test]
    fn a_name_is_found_encoded_or_as_client_go_sends_it() {
        let encoded = cluster_prefix(ARN) + "/api/v1";
        for path in [strip_clusters(&encoded).unwrap(), &format!("{ARN}/api/v1")] {
            assert_eq!(strip_name(path, ARN), Some("/api/v1"));
        }
        assert_eq!(strip_name("dev", "dev"), Some(""));
        assert_eq!(strip_name("100%25%20up/api", "100% up"), Some("/api"));
    }

    #[test]
    fn a_name_is_no_prefix_of_a_segment() {
        assert_eq!(strip_name("prod-2/api", "prod"), None);
        assert_eq!(strip_name("team%2Fprod/api", "team"), None);
    }

    #[test]
    fn a_name_that_could_be_mistaken_is_refused() {
        let all = ["team", "team/prod", "team/api", "team/apis/x", "..", "a//b"];
        let served = all.map(|name| check_context_name(name, all).is_ok());
        assert_eq!(served, [true, true, false, false, false, false]);
    }
}
