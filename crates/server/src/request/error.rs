//! The errors that informerd gives itself. Each reaches the client as a `Status`.

use super::{Outcome, Response};
use axum::{BoxError, body::Body};
use futures_util::{StreamExt, TryStreamExt, stream};
use http::{HeaderValue, StatusCode, header};
use informerd_wire::{Encoding, Status, path::is_api_description};
use std::fmt::Display;

/// A gateway in front of informerd may have only 4 KiB for all the headers of a response.
const MAX_WARNING_BYTES: usize = 512;

#[derive(Debug)]
pub(crate) struct ApiError(Box<Status>);

/// Among the extensions of an error's response, its message.
#[derive(Clone)]
pub(crate) struct Cause(pub(crate) String);

impl ApiError {
    /// The message gets the prefix `informerd:`, so that clients can tell it from the apiserver's.
    pub(crate) fn new(code: StatusCode, message: impl Display) -> Self {
        let reason = match code {
            StatusCode::BAD_REQUEST | StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE => "BadRequest",
            StatusCode::UNAUTHORIZED => "Unauthorized",
            StatusCode::FORBIDDEN => "Forbidden",
            StatusCode::NOT_FOUND => "NotFound",
            StatusCode::NOT_ACCEPTABLE => "NotAcceptable",
            StatusCode::REQUEST_TIMEOUT => "Timeout",
            StatusCode::GONE => "Expired",
            StatusCode::PAYLOAD_TOO_LARGE => "RequestEntityTooLarge",
            StatusCode::TOO_MANY_REQUESTS => "TooManyRequests",
            StatusCode::SERVICE_UNAVAILABLE => "ServiceUnavailable",
            _ => "InternalError",
        };
        Status::new(code.as_u16(), reason, format!("informerd: {message}")).into()
    }

    pub(crate) fn bad_request(message: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    /// The apiserver's own 401, which names no cause.
    pub(crate) fn unauthorized() -> Self {
        Status::new(401, "Unauthorized", "Unauthorized").into()
    }

    pub(crate) fn forbidden(message: impl Display) -> Self {
        Self::new(StatusCode::FORBIDDEN, message)
    }

    pub(crate) fn too_many_requests(message: impl Display) -> Self {
        Self::new(StatusCode::TOO_MANY_REQUESTS, message)
    }

    pub(crate) fn no_memory() -> Self {
        Self::too_many_requests("caches and other clients have taken all of --memory-limit")
    }

    pub(crate) fn unavailable(message: impl Display) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, message)
    }

    /// The response to a request that no cluster's layers will see.
    pub(crate) fn into_refusal(self) -> Response {
        let mut response = self.into_response();
        Outcome::Refused.mark(&mut response);
        response
    }

    /// The body is always JSON, in which every client can read an error.
    pub(crate) fn into_response(self) -> Response {
        let mut status = *self.0;
        let code = StatusCode::from_u16(status.code).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        let mut response = Response::default();
        let headers = response.headers_mut();
        if matches!(
            code,
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE
        ) {
            // At random, so that those who were refused together don't come back together.
            let seconds = fastrand::u32(1..=3);
            headers.insert(header::RETRY_AFTER, seconds.into());
            status = status.retry_after(seconds);
        }
        headers.insert(
            header::CONTENT_TYPE,
            HeaderValue::from_static(Encoding::Json.media_type()),
        );
        headers.insert(
            header::X_CONTENT_TYPE_OPTIONS,
            HeaderValue::from_static("nosniff"),
        );
        let mut body = Vec::new();
        status.encode(Encoding::Json, &mut body);
        body.push(b'\n');
        let cause = status.message.trim_start_matches("informerd: ");
        response.extensions_mut().insert(Cause(cause.into()));
        *response.status_mut() = code;
        *response.body_mut() = body.into();
        response
    }
}

/// The 502 for a request of `path` that could not be put to upstream.
pub(crate) fn bad_gateway(path: &str, cause: &str) -> Response {
    let mut response = ApiError::new(StatusCode::BAD_GATEWAY, cause).into_response();
    // client-go says "unknown" in place of the `Status` of a failed discovery, but prints warnings.
    if is_api_description(path) {
        response
            .headers_mut()
            .insert(header::WARNING, warning(cause));
    }
    response
}

/// Makes `response` fail as a connection does, after its body has been sent.
pub(crate) fn broken_off(response: Response) -> Response {
    response.map(|body| {
        let failure = stream::once(async {
            // The connection writes what it has only while the body is pending.
            tokio::task::yield_now().await;
            Err(BoxError::from("upstream is out of reach"))
        });
        Body::from_stream(body.into_data_stream().err_into().chain(failure))
    })
}

/// The value of a `Warning` header that kubectl prints.
pub(crate) fn warning(text: &str) -> HeaderValue {
    let text = &text[..text.floor_char_boundary(MAX_WARNING_BYTES)];
    let warning = format!("299 - {:?}", format!("informerd: {text}"));
    HeaderValue::from_bytes(warning.as_bytes()).expect("Debug escapes control characters")
}

/// Sends a `Status` as it is, such as the one that the apiserver would have sent.
impl From<Status> for ApiError {
    fn from(status: Status) -> Self {
        Self(status.into())
    }
}

impl From<ApiError> for Status {
    fn from(error: ApiError) -> Self {
        *error.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failed_discovery_has_its_cause_in_one_short_warning() {
        let warning = |path, cause| bad_gateway(path, cause).headers_mut().remove("warning");
        assert_eq!(
            warning("/apis", "run \"login\"\r\n\x7f").unwrap(),
            r#"299 - "informerd: run \"login\"\r\n\u{7f}""#
        );
        let long = "€".repeat(MAX_WARNING_BYTES);
        assert!(warning("/version", &long).unwrap().len() < MAX_WARNING_BYTES + 20);
        assert_eq!(warning("/api/v1/pods", "expired"), None);
    }
}
