use crate::request::error::ApiError;
use axum::body::Body;
use bytes::Bytes;
use http_body::Body as _;
use http_body_util::BodyExt;
use std::{sync::Arc, time::Duration};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::timeout,
};

/// The apiserver itself takes 3 MiB.
pub(crate) const MAX_BODY: usize = 16 << 20;

const TIMEOUT: Duration = Duration::from_secs(60);

/// Reads a request's whole body, so that it can be sent again with fresh credentials. It counts
/// against `budget` until the permit is dropped.
pub(super) async fn read(
    mut body: Body,
    budget: &Arc<Semaphore>,
) -> Result<(Bytes, OwnedSemaphorePermit), ApiError> {
    if body.size_hint().lower() > MAX_BODY as u64 {
        return Err(ApiError::BodyTooLarge);
    }
    let charge = |bytes: usize| {
        budget
            .clone()
            .try_acquire_many_owned(bytes as u32)
            .map_err(|_| ApiError::TooManyBodies)
    };
    let collect = async {
        let (mut bytes, mut permit) = (Vec::new(), charge(0)?);
        while let Some(frame) = body.frame().await {
            let data = frame
                .map_err(|_| ApiError::BodyBroken)?
                .into_data()
                .unwrap_or_default();
            if bytes.len() + data.len() > MAX_BODY {
                return Err(ApiError::BodyTooLarge);
            }
            permit.merge(charge(data.len())?);
            bytes.extend_from_slice(&data);
        }
        Ok((bytes.into(), permit))
    };
    timeout(TIMEOUT, collect)
        .await
        .map_err(|_| ApiError::BodyTooSlow)?
}
