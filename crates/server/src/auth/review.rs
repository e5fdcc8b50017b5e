//! The reviews, as requests to upstream.

use super::{decisions::Answer, identity::Identity, question::Question};
use bytes::Bytes;
use http::{Request, header};
use informerd_upstream as upstream;
use informerd_upstream::{Error, Sender, Upstream};
use informerd_wire::{Encoding, Malformed};
use serde::{Deserialize, de::DeserializeOwned};
use std::time::Duration;
use tokio::time::timeout;

/// After this long it is quicker to forward the request.
pub(super) const TIMEOUT: Duration = Duration::from_secs(3);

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
    let access: Access = send(upstream, Sender::Informerd, SELF_ACCESS, review).await?;
    Ok(access.allowed)
}

/// The 34 of Kubernetes 1.34.
pub(super) async fn minor_version(upstream: &Upstream) -> Result<u32, Error> {
    let version = timeout(TIMEOUT, upstream.client().apiserver_version()).await?;
    let minor = version
        .ok()
        .and_then(|it| it.minor.trim_end_matches('+').parse().ok());
    Ok(minor.ok_or(Malformed("no version"))?)
}

async fn send<T: DeserializeOwned>(
    upstream: &Upstream,
    sender: Sender<'_>,
    path: &'static str,
    body: Bytes,
) -> Result<T, Error> {
    let request = Request::post(path)
        .header(header::CONTENT_TYPE, Encoding::Json.media_type())
        .header(header::ACCEPT, Encoding::Json.media_type())
        .header(header::USER_AGENT, upstream::USER_AGENT)
        .body(body.into())
        .expect("the path and the headers are constants");
    let exchange = async {
        let response = upstream::success(upstream.forward(request, sender).await?).await?;
        upstream::collect(response.into_body()).await
    };
    let body = timeout(TIMEOUT, exchange).await??;
    let review =
        serde_json::from_slice(&body).map_err(|_| Malformed("a review that can't be read"));
    Ok(review.map(|Review { status }| status)?)
}
