//! A reader of JSON watch streams.

use crate::{Response, patiently};
use anyhow::{Context, Result, bail, ensure};
use bytes::{Bytes, BytesMut};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use serde::Deserialize;
use serde_json::Value;

pub struct Watch {
    /// The status and headers.
    pub head: Response,
    body: Incoming,
    buffer: BytesMut,
}

#[derive(Debug, Deserialize)]
pub struct Event {
    /// `ADDED`, `MODIFIED`, `DELETED`, `BOOKMARK` or `ERROR`.
    #[serde(rename = "type")]
    pub kind: String,
    pub object: Value,
    /// The line as it was sent, with its newline.
    #[serde(skip)]
    pub line: Bytes,
}

impl Event {
    /// The type and the object's name, such as `ADDED web`.
    pub fn summary(&self) -> String {
        match self.object["metadata"]["name"].as_str() {
            Some(name) => format!("{} {name}", self.kind),
            None => self.kind.clone(),
        }
    }

    pub fn is_bookmark(&self) -> bool {
        self.kind == "BOOKMARK"
    }

    /// Whether this is the bookmark that follows the initial state.
    pub fn ends_initial_events(&self) -> bool {
        let marker = b"k8s.io/initial-events-end";
        self.is_bookmark() && self.line.windows(marker.len()).any(|text| text == marker)
    }
}

impl Watch {
    pub(crate) async fn new(path: &str, response: http::Response<Incoming>) -> Result<Self> {
        let request = format!("GET {path}");
        if response.status() != 200 {
            bail!(
                "expected a watch: {}",
                Response::read(request, response).await?
            );
        }
        let (head, body) = response.into_parts();
        Ok(Self {
            head: Response::new(request, head, Bytes::new()),
            body,
            buffer: BytesMut::new(),
        })
    }

    /// Fails unless the cache serves this watch.
    pub fn hit(mut self) -> Result<Self> {
        self.head = self.head.hit()?;
        Ok(self)
    }

    /// The next event, or `None` at a clean end. A stream that is cut off is an error.
    pub async fn next(&mut self) -> Result<Option<Event>> {
        let request = &self.head.request;
        loop {
            if let Some(end) = self.buffer.iter().position(|&byte| byte == b'\n') {
                let line = self.buffer.split_to(end + 1).freeze();
                let event = serde_json::from_slice(&line)
                    .with_context(|| format!("{request} sent {line:?}"))?;
                return Ok(Some(Event { line, ..event }));
            }
            let Some(frame) = patiently(request, self.body.frame()).await? else {
                ensure!(self.buffer.is_empty(), "{request} ended within an event");
                return Ok(None);
            };
            let frame = frame.with_context(|| format!("{request} was cut off"))?;
            if let Some(data) = frame.data_ref() {
                self.buffer.extend_from_slice(data);
            }
        }
    }

    /// Like [`next`](Self::next), but passes over periodic bookmarks, which come when they please.
    pub async fn next_change(&mut self) -> Result<Option<Event>> {
        loop {
            match self.next().await? {
                Some(event) if event.is_bookmark() && !event.ends_initial_events() => {}
                other => return Ok(other),
            }
        }
    }

    /// The next event other than a periodic bookmark, which must come.
    pub async fn event(&mut self) -> Result<Event> {
        let event = self.next_change().await?;
        event.with_context(|| format!("{} ended early", self.head.request))
    }

    /// Every event up to the end of the stream.
    pub async fn finish(mut self) -> Result<Vec<Event>> {
        let mut events = Vec::new();
        while let Some(event) = self.next().await? {
            events.push(event);
        }
        Ok(events)
    }
}
