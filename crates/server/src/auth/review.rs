//! The reviews, as requests to upstream.

use super::{decisions::Answer, identity::Identity, question::Question};
use bytes::Bytes;
use http::{Request, header, request};
use informerd_cache::{
    Upstream,
    upstream::{self, Error, Sender},
};
use informerd_wire::{Encoding, Malformed};
use serde::{Deserialize, de::DeserializeOwned};
use std::time::Duration;
use tokio::time::timeout;

/// After this long it is quicker to forward the request.
pub(super) const PATIENCE: Duration = Duration::from_secs(3);

const SELF_ACCESS: &str = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";
const ACCESS: &str = "/apis/authorization.k8s.io/v1/subjectaccessreviews";
const SELF: &str = "/apis/authentication.k8s.io/v1/selfsubjectreviews";

pub(super) const ANONYMOUS: &str = "system:anonymous";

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
    fn answer(self) -> Answer {
        match self.allowed {
            true => Answer::Allowed,
            false => Answer::Denied(self.reason.into()),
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

/// `review` is what [`Question::review`](super::Question::review) gives.
pub(super) async fn access(
    upstream: &Upstream,
    identity: &Identity,
    review: &Bytes,
) -> Result<Answer, Error> {
    match own_access(upstream, identity, review).await {
        // Anonymous callers may not review themselves. The 403 shows that the cluster takes them.
        Err(error) if error.code() == Some(403) && identity.is_anonymous() => {
            send(upstream, Sender::Informerd, ACCESS, review.clone())
                .await
                .map(Access::answer)
        }
        result => result,
    }
}

pub(super) async fn own_access(
    upstream: &Upstream,
    identity: &Identity,
    review: &Bytes,
) -> Result<Answer, Error> {
    send(upstream, identity.sender(), SELF_ACCESS, review.clone())
        .await
        .map(Access::answer)
}

/// Who upstream takes this identity for.
pub(super) async fn username(upstream: &Upstream, identity: &Identity) -> Result<String, Error> {
    let whoami: Whoami = send(upstream, identity.sender(), SELF, "{}".into()).await?;
    Ok(whoami.user_info.username)
}

pub(super) async fn informerd_may(
    upstream: &Upstream,
    question: &Question<'_>,
) -> Result<bool, Error> {
    let review = question.own_review();
    match send::<Access>(upstream, Sender::Informerd, SELF_ACCESS, review).await {
        Err(error) if error.code() == Some(403) => Ok(false),
        access => Ok(access?.allowed),
    }
}

/// The 34 of Kubernetes 1.34, or `None` if upstream answers without telling.
pub(super) async fn minor_version(upstream: &Upstream) -> Result<Option<u32>, Error> {
    #[derive(Deserialize)]
    struct Info {
        minor: String,
    }
    match exchange(
        upstream,
        Sender::Informerd,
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
    sender: Sender<'_>,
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
    sender: Sender<'_>,
    request: request::Builder,
    body: Bytes,
) -> Result<Vec<u8>, Error> {
    let request = request
        .header(header::CONTENT_TYPE, Encoding::Json.media_type())
        .header(header::ACCEPT, Encoding::Json.media_type())
        .header(header::USER_AGENT, upstream::USER_AGENT)
        .body(body.into())
        .expect("the path and the headers are constants");
    let response = async {
        let response = upstream::success(upstream.forward(request, sender).await?).await?;
        upstream::collect(response.into_body()).await
    };
    timeout(PATIENCE, response).await?
}
