//! Reads upstream's responses, within bounds of time and size.

use crate::{Error, RESPONSE_TIMEOUT, inflate::CORRUPT};
use bytes::Bytes;
use flate2::bufread::GzDecoder;
use http::{HeaderMap, Response, header};
use http_body_util::{BodyExt, combinators::UnsyncBoxBody};
use hyper::body::Body;
use informerd_task::run_blocking;
use informerd_wire::{Document, Encoding, Malformed, Status};
use std::io::Read;
use tokio::time::timeout;

/// This is far above the largest object that etcd stores, even with every byte escaped.
pub(crate) const MAX_DOCUMENT_BYTES: usize = 64 << 20;

pub(crate) const UNKNOWN_ENCODING: Malformed = Malformed("neither JSON nor protobuf");

/// The body of a response to one of informerd's own reads.
pub(crate) type ResponseBody = UnsyncBoxBody<Bytes, Error>;

/// A whole response.
pub struct Fetched {
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

impl Fetched {
    pub(crate) async fn read<B>(response: Response<B>) -> Result<Self, Error>
    where
        B: Body<Data = Bytes, Error: Into<Error>> + Unpin,
    {
        let (head, body) = response.into_parts();
        Ok(Self {
            headers: head.headers,
            body: collect(body).await?,
        })
    }

    pub(crate) async fn decompressed(mut self) -> Result<Self, Error> {
        if self
            .headers
            .remove(header::CONTENT_ENCODING)
            .is_none_or(|coding| coding != "gzip")
        {
            return Ok(self);
        }
        let decompress = move || {
            let mut plain = Vec::new();
            let mut decoder = GzDecoder::new(&self.body[..]).take(MAX_DOCUMENT_BYTES as u64 + 1);
            match decoder.read_to_end(&mut plain).map_err(|_| CORRUPT)? {
                ..=MAX_DOCUMENT_BYTES => Ok(Self {
                    body: plain,
                    ..self
                }),
                _ => Err(Error::TooLarge),
            }
        };
        run_blocking(decompress).await
    }

    pub fn document(&self) -> Result<Document<'_>, Malformed> {
        Document::parse(encoding(&self.headers).ok_or(UNKNOWN_ENCODING)?, &self.body)
    }
}

/// Turns a response with a failing status code into an error.
pub async fn success<B>(response: Response<B>) -> Result<Response<B>, Error>
where
    B: Body<Data = Bytes, Error: Into<Error>> + Unpin,
{
    let code = response.status();
    if code.is_success() {
        return Ok(response);
    }
    let retry_after = response.headers().get(header::RETRY_AFTER);
    let retry_after = retry_after.and_then(|it| it.to_str().ok()?.parse().ok());
    let body = Fetched::read(response).await.ok();
    let message = body.and_then(|body| Some(Status::read(&body.document().ok()?)?.message));
    let message = message.unwrap_or(code.canonical_reason().unwrap_or_default().to_owned());
    let status = Status::new(code.as_u16(), "", message);
    Err(Error::Status(
        retry_after.into_iter().fold(status, Status::retry_after),
    ))
}

/// The encoding of the body that has these headers.
pub fn encoding(headers: &HeaderMap) -> Option<Encoding> {
    let content_type = headers
        .get(header::CONTENT_TYPE)
        .and_then(|it| it.to_str().ok());
    content_type.and_then(Encoding::of)
}

/// Reads a whole body into memory. Lists can be larger than the limit, and are streamed instead.
pub async fn collect<B>(mut incoming: B) -> Result<Vec<u8>, Error>
where
    B: Body<Data = Bytes, Error: Into<Error>> + Unpin,
{
    let mut body = Vec::new();
    while let Some(frame) = timeout(RESPONSE_TIMEOUT, incoming.frame()).await? {
        body.extend_from_slice(&frame.map_err(Into::into)?.into_data().unwrap_or_default());
        if body.len() > MAX_DOCUMENT_BYTES {
            return Err(Error::TooLarge);
        }
    }
    Ok(body)
}
