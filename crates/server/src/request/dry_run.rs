//! Recognizes the writes that the apiserver is sure to take as dry runs.
//!
//! A mistake here would let a write through a read-only instance. So only what is understood in
//! full passes, which is less than the apiserver would take.

use super::info::RequestInfo;
use http::{Method, header};
use informerd_wire::{Encoding, path::ResourcePath};
use serde::{Deserialize, de::IgnoredAny};

pub(crate) const DRY_RUN: &str = "dryRun";
pub(crate) const ALL_STAGES: &str = "All";

/// A newer apiserver may give any other parameter a meaning.
const PARAMETERS: [&str; 10] = [
    DRY_RUN,
    "fieldManager",
    "fieldSelector",
    "fieldValidation",
    "force",
    "gracePeriodSeconds",
    "labelSelector",
    "pretty",
    "propagationPolicy",
    "timeout",
];

/// serde refuses a repeated key, of which Go would take the last.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct DeleteOptions {
    dry_run: [String; 1],
    kind: Option<String>,
    #[serde(rename = "apiVersion")]
    _api_version: Option<IgnoredAny>,
    #[serde(rename = "gracePeriodSeconds")]
    _grace_period_seconds: Option<IgnoredAny>,
    #[serde(rename = "preconditions")]
    _preconditions: Option<IgnoredAny>,
    #[serde(rename = "propagationPolicy")]
    _propagation_policy: Option<IgnoredAny>,
}

/// The object or collection that a dry run is of. `body` matters only to a DELETE, which takes its
/// options from there if it has one: see `DeleteResource` in the apiserver's
/// `pkg/endpoints/handlers/delete.go`.
pub(crate) fn dry_run_of<'a>(request: &'a RequestInfo, body: &[u8]) -> Option<&'a ResourcePath> {
    let is_dry = match request.head.method {
        Method::DELETE if !body.is_empty() => body_says_dry_run(request, body),
        Method::POST | Method::PUT | Method::PATCH | Method::DELETE => {
            request.query.get(DRY_RUN).is_some()
        }
        _ => false,
    };
    let is_plain = has_plain_query(request) && !request.upgrades();
    plain_path(request).filter(|_| is_dry && is_plain)
}

/// A subresource, such as `exec` or `proxy`, may ignore the option. A gateway could make one of an
/// escape, or the start of another query.
fn plain_path(request: &RequestInfo) -> Option<&ResourcePath> {
    let path = request.path.as_ref()?;
    let is_literal = !request.head.uri.path().contains(['%', '\\', ';']);
    (is_literal && path.regular && !path.legacy_watch && path.subresource.is_none()).then_some(path)
}

/// Go drops a pair that it can't read, and the whole of a query that has too many.
fn has_plain_query(request: &RequestInfo) -> bool {
    let (text, query) = (request.head.uri.query().unwrap_or_default(), &request.query);
    text.split('&').count() <= PARAMETERS.len()
        && query.intact()
        && query.names().all(|name| PARAMETERS.contains(&name))
        && query.all(DRY_RUN).all(|value| value == ALL_STAGES)
}

fn body_says_dry_run(request: &RequestInfo, body: &[u8]) -> bool {
    let media_types = request.head.headers.get_all(header::CONTENT_TYPE);
    media_types.iter().eq([Encoding::Json.media_type()])
        // serde would also read the fields from an array.
        && body.starts_with(b"{")
        && serde_json::from_slice(body).is_ok_and(|options: DeleteOptions| {
            options.dry_run == [ALL_STAGES] && options.kind.is_none_or(|it| it == "DeleteOptions")
        })
}
