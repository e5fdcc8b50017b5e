//! The reviews, as requests to upstream.

use super::{attributes::Attributes, identity::Identity};
use bytes::Bytes;
use http::{Request, header, request};
use informerd_upstream as upstream;
use informerd_upstream::{Error, RequestIdentity, Upstream};
use informerd_wire::{Encoding, Malformed};
use serde::{Deserialize, de::DeserializeOwned};
use std::{sync::Arc, time::Duration};
use tokio::time::timeout;

/// The timeout of a review. After this long it is quicker to forward the request.
pub(super) const TIMEOUT: Duration = Duration::from_secs(3);

const SELF_ACCESS: &str = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";
const ACCESS: &str = "/apis/authorization.k8s.io/v1/subjectaccessreviews";
const SELF: &str = "/apis/authentication.k8s.io/v1/selfsubjectreviews";

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Decision {
    Allowed,
    /// The text is the authorizer's reason.
    Denied(Arc<str>),
}

#[derive(Deserialize)]
struct Review<T> {
    status: T,
}

#[derive(Deserialize)]
struct Access {
    allowed: bool,
    #[serde(default)]
    reason: String,
}

impl Access {
    fn decision(self) -> Decision {
        match self.allowed {
            true => Decision::Allowed,
            false => Decision::Denied(self.reason.into()),
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Whoami {
    user_info: UserInfo,
}

#[derive(Deserialize)]
struct UserInfo {
    username: String,
}

/// `review` is what `Attributes::review` gives.
pub(super) async fn access(
    upstream: &Upstream,
    identity: &Identity,
    review: &Bytes,
) -> Result<Decision, Error> {
    match own_access(upstream, identity, review).await {
        // Anonymous callers may not review themselves. The 403 shows that the cluster takes them.
        Err(error) if error.code() == Some(403) && identity.is_anonymous() => {
            send(upstream, RequestIdentity::Informerd, ACCESS, review.clone())
                .await
                .map(Access::decision)
        }
        result => result,
    }
}

pub(super) async fn own_access(
    upstream: &Upstream,
    identity: &Identity,
    review: &Bytes,
) -> Result<Decision, Error> {
    send(upstream, identity.sender(), SELF_ACCESS, review.clone())
        .await
        .map(Access::decision)
}

/// Asks upstream which user this identity is.
pub(super) async fn username(upstream: &Upstream, identity: &Identity) -> Result<String, Error> {
    let whoami: Whoami = send(upstream, identity.sender(), SELF, "{}".into()).await?;
    Ok(whoami.user_info.username)
}

pub(super) async fn informerd_may(
    upstream: &Upstream,
    attributes: &Attributes<'_>,
) -> Result<bool, Error> {
    let review = attributes.review(false);
    match send::<Access>(upstream, RequestIdentity::Informerd, SELF_ACCESS, review).await {
        Err(error) if error.code() == Some(403) => Ok(false),
        access => Ok(access?.allowed),
    }
}

/// The minor version, such as 34 for Kubernetes 1.34, or `None` if upstream answers without telling.
pub(super) async fn minor_version(upstream: &Upstream) -> Result<Option<u32>, Error> {
    #[derive(Deserialize)]
    struct Info {
        minor: String,
    }
    match exchange(
        upstream,
        RequestIdentity::Informerd,
        Request::get("/version"),
        Bytes::new(),
    )
    .await
    {
        Ok(body) => {
            let info = serde_json::from_slice::<Info>(&body).ok();
            Ok(info.and_then(|info| info.minor.trim_end_matches('+').parse().ok()))
        }
        Err(error) if matches!(error.code(), Some(403 | 404)) => Ok(None),
        Err(error) => Err(error),
    }
}

async fn send<T: DeserializeOwned>(
    upstream: &Upstream,
    sender: RequestIdentity<'_>,
    path: &'static str,
    body: Bytes,
) -> Result<T, Error> {
    let body = exchange(upstream, sender, Request::post(path), body).await?;
    let review =
        serde_json::from_slice(&body).map_err(|_| Malformed("a review that can't be read"));
    Ok(review.map(|Review { status }| status)?)
}

async fn exchange(
    upstream: &Upstream,
    sender: RequestIdentity<'_>,
    request: request::Builder,
    body: Bytes,
) -> Result<Vec<u8>, Error> {
    let request = request
        .header(header::CONTENT_TYPE, Encoding::Json.media_type())
        .header(header::ACCEPT, Encoding::Json.media_type())
        .header(header::USER_AGENT, upstream::USER_AGENT)
        .extension(upstream::Purpose::Review)
        .body(body.into())
        .expect("the path and the headers are constants");
    let response = async {
        let response = upstream::success(upstream.forward(request, sender).await?).await?;
        upstream::collect(response.into_body()).await
    };
    timeout(TIMEOUT, response).await?
}
