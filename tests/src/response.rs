//! A response that has been read whole, and what its `Cache-Status` says.

use crate::{OrWait, protobuf, with_timeout};
use anyhow::{Context, Result, anyhow};
use bytes::Bytes;
use http::{HeaderMap, StatusCode, Version};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use serde_json::Value;
use std::{borrow::Cow, fmt};

pub struct Response {
    /// The method and path, for messages.
    pub request: String,
    pub status: StatusCode,
    pub version: Version,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Response {
    pub(crate) async fn read(request: String, response: http::Response<Incoming>) -> Result<Self> {
        let (head, body) = response.into_parts();
        let body = with_timeout(&request, body.collect()).await?;
        let body = body.with_context(|| format!("reading the answer to {request}"))?;
        Ok(Self::new(request, head, body.to_bytes()))
    }

    pub(crate) fn new(request: String, head: http::response::Parts, body: Bytes) -> Self {
        Self {
            request,
            status: head.status,
            version: head.version,
            headers: head.headers,
            body,
        }
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub fn text(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(&self.body)
    }

    pub fn json(&self) -> Result<Value> {
        serde_json::from_slice(&self.body).with_context(|| format!("expected JSON: {self}"))
    }

    /// The names of a list's items, in order.
    pub fn names(&self) -> Result<Vec<String>> {
        let list = self.json()?;
        let items = list["items"].as_array();
        let items = items.with_context(|| format!("expected a list: {self}"))?;
        let name = |item: &Value| Some(item["metadata"]["name"].as_str()?.to_owned());
        let names: Option<_> = items.iter().map(name).collect();
        names.context("an item has no name")
    }

    /// A list's continue token, unless this is its last page.
    pub fn token(&self) -> Result<Option<String>> {
        let list;
        let token = if protobuf::is_enveloped(&self.body) {
            protobuf::text(&self.body, protobuf::LIST_TOKEN)
        } else {
            list = self.json()?;
            list["metadata"]["continue"].as_str()
        };
        Ok(token.filter(|token| !token.is_empty()).map(str::to_owned))
    }

    pub fn is_hit(&self) -> bool {
        self.cache_status() == "informerd; hit"
    }

    /// Why informerd forwarded the request, if it did.
    pub fn forward_reason(&self) -> Option<&str> {
        let rest = self.cache_status().strip_prefix("informerd; fwd=")?;
        Some(rest.split_once("; detail=")?.1)
    }

    /// Fails unless the status is 2xx.
    pub fn success(self) -> Result<Self> {
        self.expect("success", |it| it.status.is_success())
    }

    /// Fails unless the status is `code`.
    pub fn code(self, code: u16) -> Result<Self> {
        self.expect(code, |it| it.status == code)
    }

    /// Fails unless the cache answered.
    pub fn hit(self) -> Result<Self> {
        self.expect("a hit", Self::is_hit)
    }

    /// Fails unless informerd forwarded the request for this reason.
    pub fn forwarded(self, reason: &str) -> Result<Self> {
        let is_it = |it: &Self| it.forward_reason() == Some(reason);
        self.expect(format_args!("detail={reason}"), is_it)
    }

    fn expect(self, what: impl fmt::Display, is_it: impl Fn(&Self) -> bool) -> Result<Self> {
        if is_it(&self) {
            Ok(self)
        } else {
            self.instead_of(what)
        }
    }

    /// The error for an unexpected answer. A wait goes on after any but a 500.
    pub(crate) fn instead_of<T>(&self, expected: impl fmt::Display) -> Result<T> {
        let failure = Err(anyhow!("expected {expected}: {self}"));
        match self.status {
            StatusCode::INTERNAL_SERVER_ERROR => failure,
            _ => failure.or_wait(),
        }
    }

    /// The entry of the instance nearest to the client.
    fn cache_status(&self) -> &str {
        let last = self.headers.get_all("cache-status").iter().next_back();
        let entries = last.and_then(|value| value.to_str().ok()).unwrap_or("");
        entries.rsplit(',').next().unwrap_or("").trim()
    }
}

impl fmt::Display for Response {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (request, status, cache) = (&self.request, self.status, self.cache_status());
        write!(f, "{request} -> {status} [{cache}] {:.500}", self.text())
    }
}
