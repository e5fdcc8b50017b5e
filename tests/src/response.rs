//! A response that has been read whole, and what its `Cache-Status` says.

use crate::{protobuf, with_timeout};
use anyhow::{Context, Result, ensure};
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
        ensure!(self.status.is_success(), "expected success: {self}");
        Ok(self)
    }

    /// Fails unless the status is `code`.
    pub fn code(self, code: u16) -> Result<Self> {
        ensure!(self.status == code, "expected {code}: {self}");
        Ok(self)
    }

    /// Fails unless the cache answered.
    pub fn hit(self) -> Result<Self> {
        ensure!(self.is_hit(), "expected a hit: {self}");
        Ok(self)
    }

    /// Fails unless informerd forwarded the request for this reason.
    pub fn forwarded(self, reason: &str) -> Result<Self> {
        let found = self.forward_reason();
        ensure!(found == Some(reason), "expected detail={reason}: {self}");
        Ok(self)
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
