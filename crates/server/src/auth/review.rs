//! The reviews, as requests to upstream.

use super::{decisions::Answer, identity::Identity};
use bytes::Bytes;
use http::{Request, header};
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

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Whoami {
    user_info: UserInfo,
}

#[derive(Deserialize)]
struct UserInfo {
    username: String,
}

/// `question` is the JSON of a `Question`.
pub(super) async fn access(
    upstream: &Upstream,
    identity: &Identity,
    question: &str,
) -> Result<Answer, Error> {
    let own = post(upstream, identity.sender(), SELF_ACCESS, question).await;
    let Access { allowed, reason } = match own {
        // Anonymous callers may not review themselves. The 403 shows that the cluster takes them.
        Err(error) if error.code() == Some(403) && identity.is_anonymous() => {
            let subject = format!(r#"{{"user":"{ANONYMOUS}","groups":["system:unauthenticated"],"#);
            let spec = question.replacen('{', &subject, 1);
            post(upstream, Sender::Informerd, ACCESS, &spec).await?
        }
        result => result?,
    };
    Ok(if allowed {
        Answer::Allowed
    } else {
        Answer::Denied(reason.into())
    })
}

/// Who upstream takes this identity for.
pub(super) async fn username(upstream: &Upstream, identity: &Identity) -> Result<String, Error> {
    let whoami: Whoami = send(upstream, identity.sender(), SELF, "{}".into()).await?;
    Ok(whoami.user_info.username)
}

async fn post(
    upstream: &Upstream,
    sender: Sender<'_>,
    path: &'static str,
    spec: &str,
) -> Result<Access, Error> {
    send(
        upstream,
        sender,
        path,
        format!(r#"{{"spec":{spec}}}"#).into(),
    )
    .await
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
    let body = timeout(PATIENCE, exchange).await??;
    let review =
        serde_json::from_slice(&body).map_err(|_| Malformed("a review that can't be read"));
    Ok(review.map(|Review { status }| status)?)
}
