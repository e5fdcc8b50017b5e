//! Forwards a write. The caches hear of its outcome before the client does.

use super::{Outgoing, author, relay, scale};
use crate::{
    admission::Permit,
    auth::{Authorization, Authorizer, Caller},
    authors::Authors,
    request::{RequestInfo, Response},
    scalings::Scalings,
};
use http::header;
use http_body::Body;
use informerd_cacher::PendingWrite;
use informerd_upstream::{Error, Upstream, collect, encoding};
use informerd_wire::Document;
use std::{sync::Arc, time::SystemTime};
use tokio::sync::OwnedSemaphorePermit;

pub(super) struct Write {
    pub(super) upstream: Upstream,
    pub(super) request: Arc<RequestInfo>,
    /// `None` in shared mode.
    pub(super) reviewed: Option<(Arc<Authorizer>, Caller)>,
    /// Where to record the manager, if this is a write to `scale`.
    pub(super) scalings: Option<Arc<Scalings>>,
    /// Present if `/informerd/changes` could show the change.
    pub(super) authors: Option<Arc<Authors>>,
    pub(super) permit: Option<Permit>,
    pub(super) _upload_permit: OwnedSemaphorePermit,
}

impl Write {
    pub(super) async fn send(
        self,
        mut outgoing: Outgoing,
        mut pending: PendingWrite,
    ) -> Result<Response, Error> {
        let effect = &mut pending.effect;
        outgoing.headers.remove(header::ACCEPT_ENCODING);
        let before = self
            .scalings
            .as_ref()
            .and_then(|_| scale::precondition(&outgoing));
        let sent = SystemTime::now();
        let response = match outgoing.send(&self.upstream).await {
            Ok(response) => response,
            Err(error) => {
                if !error.may_have_arrived() {
                    effect.had_no_effect();
                }
                return Err(error);
            }
        };
        // Anyone can cause a 5xx before the apiserver has authorized them, and so hold reads back.
        if effect.is_in_doubt(response.status()) && self.is_denied().await {
            effect.had_no_effect();
            return Ok(relay::body(response, self.permit));
        }
        let needs_body = effect.needs_body(response.body().size_hint().exact());
        let Some(encoding) = encoding(response.headers()).filter(|_| needs_body) else {
            effect.answered(response.status(), None);
            return Ok(relay::body(response, self.permit));
        };
        let (head, body) = response.into_parts();
        let body = collect(body).await?;
        let document = Document::parse(encoding, &body).ok();
        if let (Some(before), Some(after), Some(scalings)) = (before, &document, &self.scalings)
            && head.status.is_success()
        {
            scale::record(before, after, &self.request, scalings);
        }
        if let (Some(authors), Some(answer)) = (&self.authors, &document)
            && head.status.is_success()
            && let Some(write) = author::of(&self.request, sent, answer)
        {
            authors.note(write, self.reviewed.as_ref().map(|(_, caller)| caller));
        }
        effect.answered(head.status, document);
        Ok(Response::from_parts(head, body.into()))
    }

    async fn is_denied(&self) -> bool {
        match &self.reviewed {
            Some((authorizer, caller)) => {
                matches!(
                    authorizer.authorize(caller, &self.request).await,
                    Authorization::Denied | Authorization::Rejected
                )
            }
            None => false,
        }
    }
}
