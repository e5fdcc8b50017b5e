//! A watch that may be refused or cut off, with its events reduced to [`Item`]s.

use super::{Format, Item, Listing};
use crate::{
    Client, Response, protobuf,
    watch::{Frame, Frames, ends_initial_events},
};
use anyhow::{Context, Result, bail};
use bytes::Bytes;
use http::Method;
use serde_json::Value;

pub struct Stream {
    /// The status and headers.
    pub head: Response,
    /// Whether the connection broke, or the body ended within an event.
    pub cut_off: bool,
    format: Format,
    frames: Frames,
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
        let response = client.open(Method::GET, path, Bytes::new()).await?;
        let (head, body) = response.into_parts();
        Ok(Self {
            head: Response::new(format!("GET {path} as {format:?}"), head, Bytes::new()),
            cut_off: false,
            format,
            frames: Frames::new(body, format == Format::Protobuf),
        })
    }

    /// The next message, or `None` however the stream ends. Only a garbled message is an error.
    pub async fn next(&mut self) -> Result<Option<Message>> {
        let request = &self.head.request;
        match self.frames.next(request).await? {
            Frame::Event(bytes) => {
                let message = self.decode(&bytes).map(Some);
                message.with_context(|| format!("{request} sent {bytes:?}"))
            }
            Frame::End => Ok(None),
            Frame::CutOff(_) => {
                self.cut_off = true;
                Ok(None)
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

    fn decode(&self, bytes: &[u8]) -> Result<Message> {
        let (kind, item) = if self.format == Format::Protobuf {
            let kind = protobuf::text(bytes, protobuf::EVENT_TYPE).context("no type")?;
            let object = protobuf::find(bytes, protobuf::EVENT_OBJECT).context("no object")?;
            if kind == "ERROR" {
                let code = protobuf::number(object, protobuf::STATUS_CODE);
                return Ok(Message::Error(code.context("no code")?));
            }
            (kind.to_owned(), self.format.object(object)?)
        } else {
            let mut event: Value = serde_json::from_slice(bytes)?;
            let object = event["object"].take();
            let kind = event["type"].as_str().context("no type")?;
            if kind == "ERROR" {
                return Ok(Message::Error(object["code"].as_u64().context("no code")?));
            }
            (kind.to_owned(), self.format.json_object(object)?)
        };
        Ok(match kind.as_str() {
            "ADDED" => Message::Change(Verb::Added, item),
            "MODIFIED" => Message::Change(Verb::Modified, item),
            "DELETED" => Message::Change(Verb::Deleted, item),
            "BOOKMARK" if ends_initial_events(bytes) => Message::EndOfInitialState(item.version),
            "BOOKMARK" => Message::Bookmark(item.version),
            other => bail!("unknown type {other}"),
        })
    }
}
