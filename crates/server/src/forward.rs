//! Passes a request on to the apiserver, and its answer back.

mod freshness;
mod outgoing;
mod relay;
mod tunnel;
mod upload;

pub(crate) use self::{outgoing::Outgoing, upload::MAX_BODY};

use crate::{
    Proxy, Response, Settings,
    auth::Verdict,
    call::{Call, Kept},
    outcome::Bypass,
    refusal::Refusal,
};
use axum::body::Body;
use http::{StatusCode, header};
use informerd_cacher::PendingWrite;
use informerd_upstream as upstream;
use informerd_wire::{Document, options::Read};
use std::sync::Arc;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// What forwarded requests may take up together.
pub(crate) struct Budgets {
    lists: Arc<Semaphore>,
    /// A permit for each byte of request bodies.
    uploads: Arc<Semaphore>,
    /// The same for credentials that upstream has yet to accept, which anyone can make up.
    unknown_uploads: Arc<Semaphore>,
}

impl Budgets {
    pub(crate) fn new(settings: &Settings) -> Self {
        Self {
            lists: Arc::new(Semaphore::new(settings.max_forwarded_lists)),
            uploads: Arc::new(Semaphore::new(4 * MAX_BODY)),
            unknown_uploads: Arc::new(Semaphore::new(MAX_BODY)),
        }
    }

    /// Keeps the readers of a cold or broken cache from all listing upstream at once.
    fn admit_list(
        &self,
        call: &Call<'_>,
        bypass: Bypass,
    ) -> Result<Option<OwnedSemaphorePermit>, Refusal> {
        let limited = bypass.is_stampede() && call.read.as_ref().is_ok_and(Read::lists);
        let permit = limited.then(|| self.lists.clone().try_acquire_owned());
        permit.transpose().map_err(|_| Refusal::TooManyLists)
    }
}

pub(crate) async fn forward(
    proxy: &Arc<Proxy>,
    call: &Call<'_>,
    body: Body,
    bypass: Bypass,
) -> Result<Response, Refusal> {
    let permit = proxy.budgets.admit_list(call, bypass)?;
    let stranger = proxy.auth.as_ref().zip(call.caller.as_ref());
    let stranger = stranger.filter(|(auth, caller)| !auth.knows(caller));
    let budget = match stranger {
        Some(_) => &proxy.budgets.unknown_uploads,
        None => &proxy.budgets.uploads,
    };
    let (body, charge) = upload::read(body, budget).await?;
    let mut request = Outgoing::new(call);
    request.body = body;
    freshness::adjust(proxy, call, bypass, &mut request);

    let write = call.path.as_ref().and_then(|path| {
        proxy
            .registry
            .begin_write(&call.head.method, path, &call.query)
    });
    if let Some(write) = write {
        // It goes on if the client leaves, since an unknown outcome would hold reads back.
        let (owned, kept) = (proxy.clone(), call.keep());
        let task = proxy.connections.spawn(async move {
            let _held = charge;
            forward_write(&owned, &kept, request, write).await
        });
        let response = task
            .await
            .map_err(|error| upstream::Error::Broken(error.to_string()))??;
        if let Some((auth, caller)) = stranger.filter(|_| response.status().is_success()) {
            auth.note_accepted(caller);
        }
        return Ok(response);
    }
    let response = request.send(&proxy.upstream).await?;
    Ok(match response.status() {
        StatusCode::SWITCHING_PROTOCOLS => tunnel::open(proxy, call, response),
        StatusCode::OK if call.is_watch() => relay::watch(proxy, call, response, permit),
        _ => relay::body(response, permit),
    })
}

/// The client hears of the outcome only after the caches have.
async fn forward_write(
    proxy: &Proxy,
    kept: &Kept,
    mut request: Outgoing,
    write: PendingWrite,
) -> Result<Response, Refusal> {
    request.headers.remove(header::ACCEPT_ENCODING);
    let response = match request.send(&proxy.upstream).await {
        Ok(response) => response,
        Err(error) => {
            if !error.may_have_arrived() {
                write.had_no_effect();
            }
            return Err(error.into());
        }
    };
    // Anyone can bring on a 5xx before the apiserver has authorized them, and so hold reads back.
    if write.is_in_doubt(response.status()) && is_denied(proxy, &kept.call()).await {
        write.had_no_effect();
        return Ok(relay::body(response, None));
    }
    let Some(encoding) = upstream::encoding(response.headers()).filter(|_| write.needs_body())
    else {
        write.answered(response.status(), None);
        return Ok(relay::body(response, None));
    };
    let (head, body) = response.into_parts();
    let body = upstream::collect(body).await?;
    write.answered(head.status, Document::parse(encoding, &body).ok().as_ref());
    Ok(Response::from_parts(head, body.into()))
}

async fn is_denied(proxy: &Proxy, call: &Call<'_>) -> bool {
    match (&proxy.auth, &call.caller) {
        (Some(auth), Some(caller)) => auth.authorize(caller, call).await == Verdict::Denied,
        _ => false,
    }
}
