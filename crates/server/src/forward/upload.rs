use crate::{counted::counted, request::ApiError};
use axum::body::Body;
use bytes::Bytes;
use http::StatusCode;
use http_body::Body as _;
use http_body_util::BodyExt;
use informerd_cacher::{Memory, MemoryClass};
use informerd_store::Reservation;
use std::{sync::Arc, time::Duration};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::timeout,
};

/// The apiserver itself takes 3 MiB.
pub(super) const MAX_BODY_BYTES: usize = 16 << 20;

const READ_TIMEOUT: Duration = Duration::from_secs(60);

/// Reads a request's whole body, so that it can be sent again with fresh credentials. The body
/// counts against `budget` until the permit is dropped.
pub(super) async fn read(
    mut body: Body,
    budget: &Arc<Semaphore>,
    memory: &Memory,
) -> Result<(Bytes, OwnedSemaphorePermit), ApiError> {
    if body.size_hint().lower() > MAX_BODY_BYTES as u64 {
        return Err(too_large());
    }
    let charge = |bytes: usize| {
        budget
            .clone()
            .try_acquire_many_owned(bytes as u32)
            .map_err(|_| ApiError::too_many_requests("too many request bodies are on their way"))
    };
    let collect = async {
        let (mut bytes, mut permit) = (Vec::new(), charge(0)?);
        let mut reservation = Reservation::default();
        while let Some(frame) = body.frame().await {
            let data = frame
                .map_err(|_| ApiError::bad_request("the request body was cut short"))?
                .into_data()
                .unwrap_or_default();
            if bytes.len() + data.len() > MAX_BODY_BYTES {
                return Err(too_large());
            }
            permit.merge(charge(data.len())?);
            let more = memory.reserve(MemoryClass::Buffers, data.len()).await;
            reservation.merge(more.ok_or_else(ApiError::no_memory)?);
            bytes.extend_from_slice(&data);
        }
        bytes.shrink_to_fit();
        Ok((counted(bytes, memory), permit))
    };
    timeout(READ_TIMEOUT, collect).await.map_err(|_| {
        ApiError::new(
            StatusCode::REQUEST_TIMEOUT,
            "the request body didn't arrive in time",
        )
    })?
}

fn too_large() -> ApiError {
    let message = format!("a request body may have {MAX_BODY_BYTES} bytes at most");
    ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, message)
}
