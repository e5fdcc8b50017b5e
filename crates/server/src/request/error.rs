//! The errors that informerd gives itself. Each reaches the client as a `Status`.

use crate::{
    Response, auth, forward, request,
    request::cache_only::{CacheOnly, Obstacle},
    request::outcome::Outcome,
    transport,
};
use http::{HeaderValue, StatusCode, header};
use informerd_upstream as upstream;
use informerd_wire::{Encoding, Status, json_path::BadPath};

#[derive(Debug, thiserror::Error)]
pub(crate) enum ApiError {
    #[error("the Host header must name this machine: localhost, or a loopback address")]
    ForeignHost,
    #[error("the {0} header shows that another site's page sent this request")]
    ForeignPage(&'static str),
    #[error("impersonation needs --auth caller")]
    Impersonation,
    #[error("{0} needs --allow-writes")]
    NeedsWrites(&'static str),
    #[error("reading Secrets needs --allow-secrets, or their type named in --resource")]
    NeedsSecrets,
    #[error("a path with a `..` segment could lead elsewhere behind a gateway")]
    ParentSegment,
    #[error("its own credentials for the apiserver can't be used; its log has the cause")]
    OwnCredentials,
    #[error("this page needs the right to get its path, as a non-resource URL")]
    PageForbidden,
    #[error("the Impersonate-* headers can't be used: {0}")]
    BadImpersonation(&'static str),
    #[error("upstream can't say whether this certificate's user may impersonate")]
    ImpersonationUnchecked,
    #[error("too many new credentials are waiting for their first review")]
    TooManyStrangers,
    #[error(transparent)]
    Unproven(#[from] auth::Unproven),
    /// What the apiserver would say, were it to see the request as it came.
    #[error("{}", .0.message)]
    Forbidden(Box<Status>),
    #[error("keepFields can't be used: {0}")]
    BadProjection(#[from] BadPath),
    #[error("there is no such index; this type has {0}")]
    NoSuchIndex(String),
    #[error("{0} can only come from the cache, which {1}")]
    Unanswerable(CacheOnly, Obstacle),
    #[error("there is no such page")]
    NoSuchPage,
    #[error("a selector may have {} bytes at most", request::info::MAX_SELECTOR)]
    SelectorTooLong,
    #[error("the headers may have {} bytes at most", transport::MAX_HEAD)]
    HeadTooLarge,
    #[error("the request's target is no path")]
    BadTarget,
    #[error("a request body may have {} bytes at most", forward::MAX_BODY)]
    BodyTooLarge,
    #[error("the request body didn't arrive in time")]
    BodyTooSlow,
    #[error("the request body was cut short")]
    BodyBroken,
    #[error("too many request bodies are on their way")]
    TooManyBodies,
    #[error("this type's cache isn't ready, and --max-forwarded-lists lists are already upstream")]
    TooManyLists,
    #[error("all of --max-connections are in use")]
    TooManyConnections,
    #[error(
        "the request came back in a loop: the kubeconfig must lead to the cluster, not to informerd itself"
    )]
    Loop,
    #[error(transparent)]
    Upstream(#[from] upstream::Error),
}

impl ApiError {
    fn code(&self) -> (StatusCode, &'static str) {
        match self {
            Self::ForeignHost
            | Self::ForeignPage(_)
            | Self::Impersonation
            | Self::NeedsWrites(_)
            | Self::ParentSegment
            | Self::PageForbidden
            | Self::Forbidden(_)
            | Self::NeedsSecrets => (StatusCode::FORBIDDEN, "Forbidden"),
            Self::Unanswerable(feature, obstacle) => obstacle.code(*feature),
            Self::NoSuchPage => (StatusCode::NOT_FOUND, "NotFound"),
            Self::SelectorTooLong
            | Self::BadProjection(_)
            | Self::NoSuchIndex(_)
            | Self::BadImpersonation(_)
            | Self::BadTarget
            | Self::BodyBroken => (StatusCode::BAD_REQUEST, "BadRequest"),
            Self::HeadTooLarge => (StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE, "BadRequest"),
            Self::BodyTooLarge => (StatusCode::PAYLOAD_TOO_LARGE, "RequestEntityTooLarge"),
            Self::BodyTooSlow => (StatusCode::REQUEST_TIMEOUT, "Timeout"),
            Self::TooManyBodies | Self::TooManyLists | Self::TooManyStrangers => {
                (StatusCode::TOO_MANY_REQUESTS, "TooManyRequests")
            }
            Self::TooManyConnections | Self::ImpersonationUnchecked | Self::Unproven(_) => {
                (StatusCode::SERVICE_UNAVAILABLE, "ServiceUnavailable")
            }
            Self::Loop => (StatusCode::LOOP_DETECTED, "InternalError"),
            Self::Upstream(_) | Self::OwnCredentials => (StatusCode::BAD_GATEWAY, "InternalError"),
        }
    }

    pub(crate) fn into_marked_response(self) -> Response {
        let mut response = self.into_response();
        Outcome::Refused.mark(&mut response);
        response
    }

    /// Always JSON, which every client can read an error in.
    pub(crate) fn into_response(self) -> Response {
        let (code, reason) = self.code();
        let mut status = match self {
            Self::Forbidden(status) => *status,
            _ => Status::new(code.as_u16(), reason, format!("informerd: {self}")),
        };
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
        *response.status_mut() = code;
        *response.body_mut() = body.into();
        response
    }
}
