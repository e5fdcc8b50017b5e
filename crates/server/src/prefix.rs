//! The paths `/clusters/NAME`, under which `--contexts` serves each context.
//!
//! A name is percent-encoded as one segment. But client-go decodes the path of a kubeconfig's
//! server, so the slash in an EKS ARN arrives as a slash, and a name may span several segments.
//!
//! Some names can't be told from others after that, or lose parts when a client cleans the path.
//! Clients get `/contexts/NAME` for those, where `_` stands for `%`, so nothing is decoded.

use crate::request::ApiError;
use http::{HeaderMap, header};
use informerd_wire::path::escape_segment;
use percent_encoding::percent_decode_str;

const CLUSTERS: &str = "/clusters/";
const CONTEXTS: &str = "/contexts/";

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

/// How many segments were taken off the path of a request for the status page, whose links to other
/// contexts must climb over them.
#[derive(Clone, Copy, Default)]
pub(crate) struct PrefixSegments(pub(crate) usize);

/// The path under which any client reaches the context `name`, if `all` are served.
pub fn cluster_prefix<'a>(name: &str, all: impl IntoIterator<Item = &'a str>) -> String {
    let [usual, opaque] = cluster_prefixes(name);
    if survives_decoding(name, all) {
        usual
    } else {
        opaque
    }
}

/// Both paths that [`cluster_prefix`] may give for `name`.
pub fn cluster_prefixes(name: &str) -> [String; 2] {
    let escaped = escape_segment(name).to_string();
    let opaque = escaped.replace('.', "%2E").replace('%', "_");
    [
        format!("{CLUSTERS}{escaped}"),
        format!("{CONTEXTS}{opaque}"),
    ]
}

fn survives_decoding<'a>(name: &str, all: impl IntoIterator<Item = &'a str>) -> bool {
    let is_path_of = |other: &str| {
        let rest = name.strip_prefix(other).and_then(|it| it.strip_prefix('/'));
        rest.is_some_and(|rest| ROOTS.contains(&rest.split('/').next().unwrap_or(rest)))
    };
    !name.split('/').any(|it| matches!(it, "" | "." | "..")) && !all.into_iter().any(is_path_of)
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

/// A path that names a context, without its first segment.
#[derive(Clone, Copy)]
pub(crate) enum Prefixed<'a> {
    Clusters(&'a str),
    Contexts(&'a str),
}

impl<'a> Prefixed<'a> {
    pub(crate) fn parse(path: &'a str) -> Option<Self> {
        let opaque = || path.strip_prefix(CONTEXTS).map(Self::Contexts);
        path.strip_prefix(CLUSTERS)
            .map(Self::Clusters)
            .or_else(opaque)
    }

    /// The first segment of the name, as it was sent.
    pub(crate) fn segment(self) -> &'a str {
        let (Self::Clusters(path) | Self::Contexts(path)) = self;
        path.split('/').next().unwrap_or_default()
    }

    /// The position in `all` of the context that is meant, and the rest of the path.
    pub(crate) fn find<'n>(
        self,
        all: impl Iterator<Item = &'n str> + Clone,
    ) -> Option<(usize, &'a str)> {
        let segment = self.segment();
        let path = match self {
            Self::Clusters(path) => path,
            Self::Contexts(path) => {
                let escaped = segment.replace('_', "%");
                let is_meant = |name: &str| percent_decode_str(&escaped).eq(name.bytes());
                return Some((all.into_iter().position(is_meant)?, &path[segment.len()..]));
            }
        };
        let matches = all.clone().enumerate().filter_map(|(index, name)| {
            let rest = strip_name(path, name)?;
            let is_one_segment = segment.len() + rest.len() == path.len();
            (is_one_segment || survives_decoding(name, all.clone())).then_some((index, rest))
        });
        matches.min_by_key(|(_, rest)| rest.len())
    }
}

/// The rest of a path that begins with the context `name`, however much of that name is encoded.
fn strip_name<'a>(path: &'a str, name: &str) -> Option<&'a str> {
    let ends = path.match_indices('/').map(|(at, _)| at);
    let mut ends = ends.chain([path.len()]).take(name.split('/').count());
    let end = ends.find(|&end| percent_decode_str(&path[..end]).eq(name.bytes()))?;
    Some(&path[end..])
}

#[cfg(test)]
mod tests {
    use super::*;

    const ARN: &str = "arn:aws:eks:eu-west-1:123456789012:cluster/prod";

    const NAMES: [&str; 16] = [
        ARN,
        "team",
        "team/prod",
        "team/api",
        "team/apis/x",
        "team/",
        "/team",
        "team//prod",
        "..",
        ".",
        "/",
        "_2E",
        "%2E",
        "100% up",
        "a.b_c",
        "开发",
    ];

    fn find(path: &str) -> Option<(&'static str, &str)> {
        let (index, rest) = Prefixed::parse(path)?.find(NAMES.into_iter())?;
        Some((NAMES[index], rest))
    }

    /// What is left of a path that client-go has decoded, cleaned and encoded again.
    fn as_client_go_sends(path: &str) -> String {
        let decoded = percent_decode_str(path).decode_utf8().unwrap();
        let mut segments = Vec::new();
        for segment in decoded.split('/') {
            match segment {
                "" | "." => {}
                ".." => _ = segments.pop(),
                segment => segments.push(format!("/{}", escape_segment(segment))),
            }
        }
        segments.concat().replace("%5F", "_")
    }

    #[test]
    fn each_name_leads_to_its_own_context() {
        for name in NAMES {
            for rest in ["", "/api/v1", "/apis/x/v1"] {
                let sent = as_client_go_sends(&(cluster_prefix(name, NAMES) + rest));
                let [usual, opaque] = cluster_prefixes(name).map(|prefix| prefix + rest);
                for path in [sent, usual, opaque] {
                    assert_eq!(find(&path), Some((name, rest)), "{path}");
                }
            }
        }
    }

    #[test]
    fn a_name_keeps_its_usual_path_if_clients_can_use_that() {
        assert_eq!(cluster_prefix("team/prod", NAMES), "/clusters/team%2Fprod");
        assert_eq!(cluster_prefix("team/api", []), "/clusters/team%2Fapi");
        assert_eq!(cluster_prefix("team/api", NAMES), "/contexts/team_2Fapi");
    }

    #[test]
    fn a_name_is_no_prefix_of_a_segment() {
        for path in [
            "/clusters/team-2/api",
            "/clusters/team%2Fx/api",
            "/contexts/team_2Fx",
        ] {
            assert_eq!(find(path), None, "{path}");
        }
    }
}
