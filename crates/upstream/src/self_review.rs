//! Who upstream says that informerd is.

use crate::{
    Error, Identity, Purpose, RESPONSE_TIMEOUT, USER_AGENT, Upstream, Verdict, collect,
    identity::{Digest, fingerprint, hash},
    session::Session,
    success,
};
use http::{Request, header};
use informerd_task::{Flight, Instant, SingleFlight};
use informerd_wire::{Encoding, Malformed, json::Node};
use itertools::Itertools;
use parking_lot::Mutex;
use std::time::Duration;
use tokio::time::timeout;

const PATH: &str = "/apis/authentication.k8s.io/v1/selfsubjectreviews";

/// How long [`Upstream::identity`] waits for an upstream that is in reach.
const IDENTITY_TIMEOUT: Duration = Duration::from_secs(5);
const RETRY_PAUSE: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(crate) struct SelfReview {
    last: Mutex<Option<Review>>,
    /// The user's name, and the fingerprint that it is for. It outlasts a renewal.
    name: Mutex<Option<(String, Digest)>>,
    asking: SingleFlight<()>,
}

#[derive(Clone, Copy)]
struct Review {
    credentials: Digest,
    at: Instant,
    /// `None` if upstream refused the credentials, or was in trouble.
    verdict: Option<Verdict>,
}

struct User {
    name: String,
    uid: String,
}

impl Upstream {
    /// The name that upstream has last given for informerd's user. This never waits for upstream.
    pub fn user_name(&self) -> Option<String> {
        let (name, named) = self.0.self_review.name.lock().clone()?;
        let session = self.0.sessions.current();
        (named == fingerprint(&session.config, &session.credentials)).then_some(name)
    }

    /// Asks for [`user_name`](Self::user_name) in the background.
    pub fn review_self(&self) {
        let ask = |flight| self.clone().ask(flight);
        self.0.self_review.asking.start(&self.0.runtime, ask);
    }

    /// Who informerd is now. This waits briefly for upstream's verdict on new credentials.
    pub async fn identity(&self) -> Identity {
        tokio::select! {
            biased;
            _ = timeout(IDENTITY_TIMEOUT, self.review()) => {}
            () = self.outage() => {}
        }
        let session = self.0.sessions.current();
        Identity {
            verdict: self.review_of(&session).and_then(|review| review.verdict),
            ..Identity::shown_by(&session.config, &session.credentials)
        }
    }

    async fn review(&self) {
        let reuse = |(): &()| (!self.needs_review(&self.0.sessions.current())).then_some(());
        let ask = |flight| self.clone().ask(flight);
        let _ = self
            .0
            .self_review
            .asking
            .run(&self.0.runtime, reuse, ask)
            .await;
    }

    /// Each set of credentials is reviewed once. Expired ones are not renewed for a review, since
    /// a login may need a person.
    fn needs_review(&self, session: &Session) -> bool {
        let is_settled = |it: Review| it.verdict.is_some() || it.at.elapsed() < RETRY_PAUSE;
        !session.credentials.has_expired() && !self.review_of(session).is_some_and(is_settled)
    }

    async fn ask(self, _flight: Flight<()>) {
        let session = self.0.sessions.current();
        if self.needs_review(&session) {
            let answer = self.send_self_review(&session).await;
            self.note_review(&session, answer);
        }
    }

    fn note_review(&self, session: &Session, answer: Result<User, Error>) {
        let review = &self.0.self_review;
        let verdict = match answer {
            Ok(User { name, uid }) => {
                let user = hash(&(&name, uid));
                let named = fingerprint(&session.config, &session.credentials);
                *review.name.lock() = Some((name, named));
                Some(Verdict::User(user))
            }
            Err(error) if matches!(error.code(), Some(401 | 429 | 500 | 502..=504)) => None,
            Err(error) if error.code().is_none() && error.is_outage() => return,
            Err(error) => {
                tracing::debug!(%error, "upstream doesn't say who informerd is");
                Some(Verdict::Unnamed)
            }
        };
        if verdict.is_some() {
            self.note_reach(true);
        }
        *review.last.lock() = Some(Review {
            credentials: digest_of(session),
            at: Instant::now(),
            verdict,
        });
    }

    fn review_of(&self, session: &Session) -> Option<Review> {
        let last = *self.0.self_review.last.lock();
        last.filter(|review| review.credentials == digest_of(session))
    }

    async fn send_self_review(&self, session: &Session) -> Result<User, Error> {
        let mut request = Request::post(PATH)
            .header(header::CONTENT_TYPE, Encoding::Json.media_type())
            .header(header::ACCEPT, Encoding::Json.media_type())
            .header(header::USER_AGENT, USER_AGENT)
            .extension(Purpose::Review)
            .body("{}".into())
            .expect("the path and the headers are constants");
        self.address(&mut request)?;
        session.credentials.add_to(&mut request, None);
        let response = timeout(RESPONSE_TIMEOUT, session.own.clone().forward(request)).await??;
        let body = collect(success(response).await?.into_body()).await?;
        let review = Node::from_bytes(&body);
        let field = |path| Some(review.as_ref()?.text(path)?.into_owned());
        Ok(User {
            name: field("status.userInfo.username").ok_or(Malformed("a review without a user"))?,
            uid: field("status.userInfo.uid").unwrap_or_default(),
        })
    }
}

/// Files are read again each minute, which makes a new session of the same credentials.
fn digest_of(Session { credentials, .. }: &Session) -> Digest {
    let headers = credentials.headers.iter();
    let headers = headers.map(|(name, value)| (name.as_str(), value.as_bytes()));
    let subject = credentials.certificate.as_ref().map(|it| &it.subject);
    hash(&(headers.sorted().collect_vec(), subject))
}
