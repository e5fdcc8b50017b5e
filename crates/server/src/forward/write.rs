//! Forwards a write. The caches hear of its outcome before the client does.

use super::{Outgoing, relay};
use crate::{
    admission::Permit,
    auth::{Authorization, Authorizer, Caller},
    request::{RequestInfo, Response},
};
use http::header;
use informerd_cacher::PendingWrite;
use informerd_upstream::{Error, Upstream, collect, encoding};
use informerd_wire::Document;
use std::sync::Arc;
use tokio::sync::OwnedSemaphorePermit;

pub(super) struct Write {
    pub(super) upstream: Upstream,
    pub(super) request: Arc<RequestInfo>,
    /// `None` in shared mode.
    pub(super) reviewed: Option<(Arc<Authorizer>, Caller)>,
    pub(super) permit: Option<Permit>,
    pub(super) _upload_permit: OwnedSemaphorePermit,
}

impl Write {
    pub(super) async fn send(
        self,
        mut outgoing: Outgoing,
        pending: PendingWrite,
    ) -> Result<Response, Error> {
        outgoing.headers.remove(header::ACCEPT_ENCODING);
        let response = match outgoing.send(&self.upstream).await {
            Ok(response) => response,
            Err(error) => {
                if !error.may_have_arrived() {
                    pending.had_no_effect();
                }
                return Err(error);
            }
        };
        // Anyone can cause a 5xx before the apiserver has authorized them, and so hold reads back.
        if pending.is_in_doubt(response.status()) && self.is_denied().await {
            pending.had_no_effect();
            return Ok(relay::body(response, self.permit));
        }
        let Some(encoding) = encoding(response.headers()).filter(|_| pending.needs_body()) else {
            pending.answered(response.status(), None);
            return Ok(relay::body(response, self.permit));
        };
        let (head, body) = response.into_parts();
        let body = collect(body).await?;
        pending.answered(head.status, Document::parse(encoding, &body).ok().as_ref());
        Ok(Response::from_parts(head, body.into()))
    }

    async fn is_denied(&self) -> bool {
        match &self.reviewed {
            Some((authorizer, caller)) => {
                authorizer.authorize(caller, &self.request).await == Authorization::Denied
            }
            None => false,
        }
    }
}
