//! A reader of watches in any format.

use super::{Format, Item, Listing, protobuf::Proto};
use crate::{Client, Response, patiently};
use anyhow::{Context, Result, bail};
use bytes::{Bytes, BytesMut};
use http::Method;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use serde_json::Value;

pub struct Stream {
    /// The status and headers.
    pub head: Response,
    /// Whether the connection broke, or the body ended within an event.
    pub cut_off: bool,
    format: Format,
    body: Incoming,
    buffer: BytesMut,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verb {
    Added,
    Modified,
    Deleted,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Message {
    Change(Verb, Item),
    Bookmark(u64),
    EndOfInitialState(u64),
    Error(u64),
}

impl Stream {
    /// Returns once the headers are in, whatever the status. `path` holds the `watch` parameter.
    pub async fn open(client: &Client, format: Format, path: &str) -> Result<Self> {
        let client = format.for_objects(client);
        let (head, body) = client
            .open(Method::GET, path, Bytes::new())
            .await?
            .into_parts();
        let head = Response {
            request: format!("GET {path} as {format:?}"),
            status: head.status,
            version: head.version,
            headers: head.headers,
            body: Bytes::new(),
        };
        Ok(Self {
            head,
            cut_off: false,
            format,
            body,
            buffer: BytesMut::new(),
        })
    }

    /// The next message, or `None` however the stream ends. Only a garbled message is an error.
    pub async fn next(&mut self) -> Result<Option<Message>> {
        loop {
            if let Some(length) = self.complete_message() {
                let bytes = self.buffer.split_to(length);
                let message = self.decode(&bytes);
                let request = &self.head.request;
                return message
                    .map(Some)
                    .with_context(|| format!("{request} sent {bytes:?}"));
            }
            match patiently(&self.head.request, self.body.frame()).await? {
                Some(Ok(frame)) => self
                    .buffer
                    .extend_from_slice(&frame.into_data().unwrap_or_default()),
                end => {
                    self.cut_off = end.is_some() || !self.buffer.is_empty();
                    return Ok(None);
                }
            }
        }
    }

    /// The state that the watch begins with, or `None` if it ends or fails before that is whole.
    pub async fn initial_state(&mut self) -> Result<Option<Listing>> {
        let mut items = Vec::new();
        loop {
            match self.next().await? {
                Some(Message::Change(Verb::Added, item)) => items.push(item),
                Some(Message::EndOfInitialState(version)) => {
                    let token = None;
                    return Ok(Some(Listing {
                        version,
                        items,
                        token,
                    }));
                }
                Some(Message::Error(_)) | None => return Ok(None),
                Some(other) => bail!("{}: {other:?} in the initial state", self.head.request),
            }
        }
    }

    fn complete_message(&self) -> Option<usize> {
        let length = match self.format {
            Format::Protobuf => 4 + u32::from_be_bytes(*self.buffer.first_chunk()?) as usize,
            _ => 1 + memchr::memchr(b'\n', &self.buffer)?,
        };
        (length <= self.buffer.len()).then_some(length)
    }

    fn decode(&self, bytes: &[u8]) -> Result<Message> {
        let (kind, item) = if self.format == Format::Protobuf {
            let event = Proto(&bytes[4..]);
            let (kind, object) = (event.text(1)?, event.child(2)?.child(1)?);
            if kind == "ERROR" {
                return Ok(Message::Error(object.unwrap_envelope()?.number(6)?));
            }
            (kind.to_owned(), self.format.object(object.0)?)
        } else {
            let mut event: Value = serde_json::from_slice(bytes)?;
            let object = event["object"].take();
            let kind = event["type"].as_str().context("no type")?;
            if kind == "ERROR" {
                return Ok(Message::Error(object["code"].as_u64().context("no code")?));
            }
            (kind.to_owned(), self.format.json_object(object)?)
        };
        let marked = || memchr::memmem::find(bytes, b"k8s.io/initial-events-end").is_some();
        Ok(match kind.as_str() {
            "ADDED" => Message::Change(Verb::Added, item),
            "MODIFIED" => Message::Change(Verb::Modified, item),
            "DELETED" => Message::Change(Verb::Deleted, item),
            "BOOKMARK" if marked() => Message::EndOfInitialState(item.version),
            "BOOKMARK" => Message::Bookmark(item.version),
            other => bail!("unknown type {other}"),
        })
    }
}
