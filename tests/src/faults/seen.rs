//! The relay's record of a request.

use http::{Method, Request};
use std::time::Instant;

/// A request that reached the relay.
#[derive(Clone, Debug)]
pub struct Seen {
    pub at: Instant,
    pub method: Method,
    pub uri: String,
    /// Whether informerd made it for itself, and not for a client.
    pub own: bool,
    pub token: Option<String>,
    is_for_proof: bool,
}

impl Seen {
    pub(super) fn new<B>(request: &Request<B>) -> Self {
        let header = |name| request.headers().get(name)?.to_str().ok();
        let target = request.uri().path_and_query();
        Self {
            at: Instant::now(),
            method: request.method().clone(),
            uri: target.map(ToString::to_string).unwrap_or_default(),
            own: header("user-agent").is_some_and(|agent| agent.starts_with("informerd/")),
            token: header("authorization").map(|value| value.replace("Bearer ", "")),
            is_for_proof: header("informerd-purpose") == Some("proof"),
        }
    }

    pub fn path(&self) -> &str {
        self.uri.split('?').next().unwrap_or_default()
    }

    pub fn parameter(&self, name: &str) -> Option<String> {
        let (_, query) = self.uri.split_once('?')?;
        let mut pairs = form_urlencoded::parse(query.as_bytes());
        Some(pairs.find(|(key, _)| key == name)?.1.into_owned())
    }

    pub fn is_watch(&self) -> bool {
        self.parameter("watch").is_some()
    }

    /// Whether the request is a list or watch of `resource`.
    pub fn reads(&self, resource: &str) -> bool {
        self.method == Method::GET && self.path().ends_with(resource)
    }

    /// Whether the request is informerd's probe for the current resource version.
    pub fn is_probe(&self) -> bool {
        self.own && !self.is_watch() && self.parameter("fieldSelector").is_some()
    }

    /// Whether the request is a watch that informerd opens only to get a bookmark soon.
    pub fn is_short_watch(&self) -> bool {
        let is_short = self.parameter("timeoutSeconds").as_deref() == Some("3");
        self.own && is_short && self.resumes_from().is_some()
    }

    /// Whether the request is the empty streaming list with which informerd tests for that feature.
    pub fn is_empty_stream(&self) -> bool {
        let selector = self.parameter("fieldSelector").unwrap_or_default();
        self.own && self.is_watch() && selector.contains("metadata.name!=")
    }

    /// Whether the request makes the apiserver send all objects of the collection, and not only the
    /// metadata that proves a small cache current, or the one row that shows a watch cache.
    pub fn lists(&self, resource: &str) -> bool {
        let is_one_row = self.own && self.parameter("limit").as_deref() == Some("1");
        self.reads(resource)
            && !self.is_probe()
            && !self.is_for_proof
            && !is_one_row
            && !self.is_empty_stream()
            && self.resumes_from().is_none()
    }

    /// The version that it watches from, unless it begins with the current state.
    pub(super) fn resumes_from(&self) -> Option<u64> {
        let version = self.parameter("resourceVersion")?.parse().ok()?;
        let with_state = self.parameter("sendInitialEvents").as_deref() == Some("true");
        (self.is_watch() && version > 0 && !with_state).then_some(version)
    }
}
