//! Who upstream says that informerd is.

use crate::{
    Error, RESPONSE_TIMEOUT, USER_AGENT, Upstream, collect, identity::fingerprint,
    session::Session, success,
};
use http::{Request, header};
use informerd_wire::{Encoding, Malformed, json::Node};
use std::sync::{Arc, Weak};
use tokio::time::timeout;

const PATH: &str = "/apis/authentication.k8s.io/v1/selfsubjectreviews";

#[derive(Default)]
pub(crate) struct SelfReview {
    /// The session that has been asked about, or is being.
    asked: Weak<Session>,
    /// The user's name, and the fingerprint of the credentials that it is for.
    answer: Option<(String, [u8; 32])>,
}

impl Upstream {
    /// The name that upstream has last given for informerd's user. This never waits for upstream.
    pub fn user_name(&self) -> Option<String> {
        let (name, credentials) = self.0.self_review.lock().answer.clone()?;
        (credentials == self.fingerprint()).then_some(name)
    }

    /// Asks for [`user_name`](Self::user_name) in the background, once for each set of credentials.
    /// It renews none, since that may take a person.
    pub fn review_self(&self) {
        let session = self.0.sessions.current();
        let mut review = self.0.self_review.lock();
        if review.asked.as_ptr() == Arc::as_ptr(&session) || session.credentials.has_expired() {
            return;
        }
        review.asked = Arc::downgrade(&session);
        let upstream = self.clone();
        self.0.runtime.spawn(async move {
            let answer = upstream.send_self_review(&session).await;
            let mut review = upstream.0.self_review.lock();
            match answer {
                Ok(name) => {
                    review.answer = Some((name, fingerprint(&session.config, &session.credentials)))
                }
                Err(error) if error.is_outage() => review.asked = Weak::new(),
                Err(error) => tracing::debug!(%error, "upstream doesn't say who informerd is"),
            }
        });
    }

    async fn send_self_review(&self, session: &Session) -> Result<String, Error> {
        let mut request = Request::post(PATH)
            .header(header::CONTENT_TYPE, Encoding::Json.media_type())
            .header(header::ACCEPT, Encoding::Json.media_type())
            .header(header::USER_AGENT, USER_AGENT)
            .body("{}".into())
            .expect("the path and the headers are constants");
        self.address(&mut request)?;
        session.credentials.add_to(&mut request, None);
        let response = timeout(RESPONSE_TIMEOUT, session.own.clone().forward(request)).await??;
        let body = collect(success(response).await?.into_body()).await?;
        let name = Node::from_bytes(&body).and_then(|it| it.text("status.userInfo.username"));
        Ok(name.ok_or(Malformed("a review without a user"))?.into())
    }
}
