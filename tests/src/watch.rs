//! A reader of watch streams, in JSON or protobuf.

use crate::{Response, protobuf, with_timeout};
use anyhow::{Context, Result, anyhow, bail};
use bytes::{Bytes, BytesMut};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use serde::Deserialize;
use serde_json::{Value, json};

pub struct Watch {
    /// The status and headers.
    pub head: Response,
    frames: Frames,
}

/// Splits the body of a watch into its events.
pub(crate) struct Frames {
    body: Incoming,
    is_protobuf: bool,
    buffer: BytesMut,
}

pub(crate) enum Frame {
    /// A line with its newline, or a protobuf frame without its length.
    Event(Bytes),
    End,
    /// The connection broke, or the body ended within an event.
    CutOff(anyhow::Error),
}

impl Frames {
    pub(crate) fn new(body: Incoming, is_protobuf: bool) -> Self {
        Self {
            body,
            is_protobuf,
            buffer: BytesMut::new(),
        }
    }

    /// Fails only if nothing arrives in time. `request` is for messages.
    pub(crate) async fn next(&mut self, request: &str) -> Result<Frame> {
        loop {
            if let Some(event) = self.buffered() {
                return Ok(Frame::Event(event.freeze()));
            }
            match with_timeout(request, self.body.frame()).await? {
                Some(Ok(frame)) => self
                    .buffer
                    .extend_from_slice(&frame.into_data().unwrap_or_default()),
                Some(Err(error)) => return Ok(Frame::CutOff(error.into())),
                None if self.buffer.is_empty() => return Ok(Frame::End),
                None => return Ok(Frame::CutOff(anyhow!("the body ended within an event"))),
            }
        }
    }

    fn buffered(&mut self) -> Option<BytesMut> {
        if self.is_protobuf {
            let (length, rest) = self.buffer.split_first_chunk()?;
            let length = rest.get(..u32::from_be_bytes(*length) as usize)?.len();
            Some(self.buffer.split_to(4 + length).split_off(4))
        } else {
            let end = memchr::memchr(b'\n', &self.buffer)?;
            Some(self.buffer.split_to(end + 1))
        }
    }
}

/// Whether the bytes of a bookmark say that it follows the initial state.
pub(crate) fn ends_initial_events(bookmark: &[u8]) -> bool {
    memchr::memmem::find(bookmark, b"k8s.io/initial-events-end").is_some()
}

#[derive(Debug, Deserialize)]
pub struct Event {
    /// `ADDED`, `MODIFIED`, `DELETED`, `BOOKMARK` or `ERROR`.
    #[serde(rename = "type")]
    pub kind: String,
    /// The event's object. From protobuf, only its name and version are read.
    pub object: Value,
    /// The event as sent: a line with its newline, or a protobuf frame without its length.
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
        self.is_bookmark() && ends_initial_events(&self.line)
    }
}

impl Watch {
    pub(crate) async fn new(path: &str, response: http::Response<Incoming>) -> Result<Self> {
        let request = format!("GET {path}");
        if response.status() != 200 {
            return Response::read(request, response)
                .await?
                .instead_of("a watch");
        }
        let (head, body) = response.into_parts();
        let head = Response::new(request, head, Bytes::new());
        let content_type = head.header("content-type").unwrap_or_default();
        let frames = Frames::new(body, content_type.contains("protobuf"));
        Ok(Self { head, frames })
    }

    /// Fails unless the cache serves this watch.
    pub fn hit(mut self) -> Result<Self> {
        self.head = self.head.hit()?;
        Ok(self)
    }

    /// The next event, or `None` at a clean end. A stream that is cut off is an error.
    pub async fn next(&mut self) -> Result<Option<Event>> {
        let bytes = self.next_bytes().await?;
        bytes.map(|bytes| self.parse(bytes)).transpose()
    }

    /// Counts the initial events without parsing them, and returns the bookmark that ends them.
    pub async fn count_initial_events(&mut self) -> Result<(usize, Event)> {
        let mut count = 0;
        while let Some(bytes) = self.next_bytes().await? {
            if ends_initial_events(&bytes) {
                return Ok((count, self.parse(bytes)?));
            }
            count += 1;
        }
        bail!("{} ended after {count} events", self.head.request)
    }

    async fn next_bytes(&mut self) -> Result<Option<Bytes>> {
        let request = &self.head.request;
        match self.frames.next(request).await? {
            Frame::Event(bytes) => Ok(Some(bytes)),
            Frame::End => Ok(None),
            Frame::CutOff(error) => Err(error.context(format!("{request} was cut off"))),
        }
    }

    fn parse(&self, bytes: Bytes) -> Result<Event> {
        let event = if self.frames.is_protobuf {
            Event::from_protobuf(bytes)
        } else {
            Event::from_json(bytes)
        };
        event.with_context(|| format!("{} sent no event", self.head.request))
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
        with_timeout(&request, next).await?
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
