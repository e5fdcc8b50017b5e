//! Keeps a forwarded read within its shard.
//!
//! A client that has seen `shardInfo` in a list trusts the later pages and its watch to be sharded
//! too. But upstream may ignore `shardSelector`, and a watch has no way to say so.

use crate::request::{ApiError, Bypass, RequestInfo, Response};
use axum::{BoxError, body::Body};
use bytes::Bytes;
use futures_util::{TryStreamExt, future};
use http::StatusCode;
use informerd_cacher::Miss;
use informerd_upstream as upstream;
use informerd_wire::{
    Encoding, Malformed,
    event::{self, EventType, Frames},
    options::Read,
    shard::Shard,
};

/// This is above the largest object that etcd stores, even with every byte escaped.
pub(super) const MAX_EVENT_BYTES: usize = 16 << 20;

/// The shard that the events of a forwarded watch have to be held to. Fails for a read that can't
/// be held to its shard, if a cache may have answered the list before it.
pub(super) fn of(request: &RequestInfo, bypass: Bypass) -> Result<Option<Shard>, ApiError> {
    let may_follow_a_hit =
        bypass.is_transient() || matches!(bypass, Bypass::Deferred | Bypass::Cache(Miss::Memory));
    match &request.read {
        Ok(Read::List(list))
            if (may_follow_a_hit || bypass == Bypass::MediaType)
                && list.token.as_ref().is_some_and(|it| it.is_sharded) =>
        {
            let message = "the cache can't go on with this sharded list; list again";
            Err(ApiError::new(StatusCode::GONE, message))
        }
        Ok(Read::Watch(watch)) => match &watch.selectors.shard {
            shard if request.can_be_sharded() => Ok(shard.clone()),
            Some(_) if may_follow_a_hit => Err(ApiError::too_many_requests(
                "only the cache can shard a watch of Tables or over a WebSocket, and it can't answer yet",
            )),
            _ => Ok(None),
        },
        _ => Ok(None),
    }
}

/// Leaves the events of other shards out of an uncompressed watch. No hit has another encoding than
/// these two, so a client with a third has seen only upstream's lists.
pub(super) fn filter(response: Response, shard: Shard) -> Response {
    let Some(encoding) = upstream::encoding(response.headers()) else {
        return response;
    };
    let mut frames = Frames::new(encoding, MAX_EVENT_BYTES);
    response.map(|body| {
        let chunks = body.into_data_stream().map_err(BoxError::from);
        Body::from_stream(chunks.try_filter_map(move |chunk| {
            frames.push(&chunk);
            let kept = keep(&mut frames, encoding, &shard).map_err(BoxError::from);
            future::ready(kept.map(|it| (!it.is_empty()).then(|| Bytes::from(it))))
        }))
    })
}

fn keep(frames: &mut Frames, encoding: Encoding, shard: &Shard) -> Result<Vec<u8>, Malformed> {
    let mut kept = Vec::new();
    while let Some(frame) = frames.pop()? {
        let (event, object) = event::decode(encoding, &frame, 1)?;
        if let EventType::Added | EventType::Modified | EventType::Deleted = event {
            let metadata = object.metadata()?;
            if !shard.holds(&metadata.namespace, &metadata.uid) {
                continue;
            }
        }
        event::write_frame(encoding, &frame, &mut kept);
    }
    Ok(kept)
}
