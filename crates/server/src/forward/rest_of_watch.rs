//! Gets the rest of a watch from upstream, when its response began from a cache.

use super::{Forwarder, Outgoing, shard};
use crate::{
    auth::Caller,
    request::{RequestInfo, Response, RestOfWatch},
};
use axum::body::Body;
use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream};
use http::{HeaderValue, StatusCode, header};
use informerd_upstream as upstream;
use informerd_wire::{
    Encoding, TypeOrigin,
    accept::{Accept, Representation},
    event::{self, Frames},
    options::Read,
};

impl Forwarder {
    /// `None` if upstream doesn't take the watch. Its client then finds out why when it resumes.
    pub(crate) async fn rest_of_watch(
        &self,
        request: &RequestInfo,
        caller: Option<&Caller>,
        rest: RestOfWatch,
    ) -> Option<impl Stream<Item = Bytes> + use<>> {
        let read = request.read.as_ref().ok()?;
        let mut query = request.query.clone();
        query.remove("sendInitialEvents");
        query.remove("resourceVersionMatch");
        query.set("resourceVersion", rest.after.0);
        query.set("timeoutSeconds", rest.timeout.as_secs().max(1));
        let mut outgoing = Outgoing::new(request, caller);
        outgoing.target = query.url(request.head.uri.path()).try_into().ok()?;
        outgoing.ask_for_plain_body();
        if let Some(clause) = clause_for(rest.representation, request, read) {
            outgoing.headers.insert(header::ACCEPT, clause);
        }

        let response = outgoing.send(&self.upstream).await.ok()?;
        let encoding = rest.representation.encoding();
        if response.status() != StatusCode::OK
            || upstream::encoding(response.headers()) != Some(encoding)
        {
            return None;
        }
        let mut response = response.map(Body::new);
        if let Some(shard) = read.selectors()?.shard.clone() {
            response = shard::filter(response, shard);
        }
        Some(whole_events(response, encoding))
    }
}

/// The clause of the client's `Accept` that the cache has answered.
fn clause_for(form: Representation, request: &RequestInfo, read: &Read) -> Option<HeaderValue> {
    let accept = str::from_utf8(request.header(header::ACCEPT)).ok()?;
    let clause = accept.split_terminator(',').find(|clause| {
        let choice = Accept::parse(clause, read, &request.query).first(TypeOrigin::BuiltIn);
        choice.is_some_and(|it| it.representation == form)
    });
    clause?.trim().try_into().ok()
}

/// A body that breaks off ends after its last whole event, from which the client resumes.
fn whole_events(response: Response, encoding: Encoding) -> impl Stream<Item = Bytes> {
    let frames = Frames::new(encoding, shard::MAX_EVENT_BYTES);
    let chunks = response.into_body().into_data_stream();
    stream::unfold(
        (chunks, frames),
        move |(mut chunks, mut frames)| async move {
            loop {
                if let Some(frame) = frames.pop().ok()? {
                    let mut event = Vec::new();
                    event::write_frame(encoding, &frame, &mut event);
                    return Some((event.into(), (chunks, frames)));
                }
                frames.push(&chunks.next().await?.ok()?);
            }
        },
    )
}
