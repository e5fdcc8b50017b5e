//! A reader of watch streams, in JSON or protobuf.

use crate::{Response, patiently, protobuf};
use anyhow::{Context, Result, bail, ensure};
use bytes::{Bytes, BytesMut};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use serde::Deserialize;
use serde_json::{Value, json};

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
    /// Of an object in protobuf, only the name and version.
    pub object: Value,
    /// As it was sent: a line with its newline, or a protobuf frame without its length.
    #[serde(skip)]
    pub line: Bytes,
}

impl Event {
    pub fn from_json(line: Bytes) -> Result<Self> {
        let event = serde_json::from_slice(&line).with_context(|| format!("{line:?}"))?;
        Ok(Self { line, ..event })
    }

    pub fn from_protobuf(line: Bytes) -> Result<Self> {
        let kind = protobuf::text(&line, protobuf::EVENT_TYPE);
        let object = protobuf::find(&line, protobuf::EVENT_OBJECT);
        let (kind, object) = kind.zip(object).with_context(|| format!("{line:?}"))?;
        let metadata = json!({
            "name": protobuf::text(object, protobuf::NAME),
            "resourceVersion": protobuf::text(object, protobuf::VERSION),
        });
        Ok(Self {
            kind: kind.to_owned(),
            object: json!({"metadata": metadata}),
            line,
        })
    }

    /// The type and the object's name, such as `ADDED web`.
    pub fn summary(&self) -> String {
        let name = self.object["metadata"]["name"].as_str();
        let name = name.or(self.object["rows"][0]["cells"][0].as_str());
        match name.filter(|_| !self.is_bookmark()) {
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
        loop {
            let event = self.buffered_event();
            let request = &self.head.request;
            if let Some(event) = event {
                return Ok(Some(
                    event.with_context(|| format!("{request} sent no event"))?,
                ));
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

    fn buffered_event(&mut self) -> Option<Result<Event>> {
        let content_type = self.head.header("content-type").unwrap_or_default();
        if content_type.contains("protobuf") {
            let (length, rest) = self.buffer.split_first_chunk()?;
            let length = rest.get(..u32::from_be_bytes(*length) as usize)?.len();
            let frame = self.buffer.split_to(4 + length).split_off(4);
            Some(Event::from_protobuf(frame.freeze()))
        } else {
            let end = self.buffer.iter().position(|&byte| byte == b'\n')?;
            Some(Event::from_json(self.buffer.split_to(end + 1).freeze()))
        }
    }

    /// Like [`next`](Self::next), but passes over periodic bookmarks, which come when they please.
    pub async fn next_change(&mut self) -> Result<Option<Event>> {
        let request = self.head.request.clone();
        let next = async {
            loop {
                match self.next().await? {
                    Some(event) if event.is_bookmark() && !event.ends_initial_events() => {}
                    other => return Ok(other),
                }
            }
        };
        patiently(&request, next).await?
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
