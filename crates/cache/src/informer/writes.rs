//! A client whose writes return only once the listers show them.

use super::progress::Progress;
use futures_util::future::try_join_all;
use http::{Request, Response};
use informerd_cacher::Effect;
use informerd_upstream::encoding;
use informerd_wire::{Document, path::ResourcePath};
use kube::{Client, client::Body};
use parking_lot::Mutex;
use std::{
    sync::{Arc, Weak},
    time::Duration,
};
use tokio::time::timeout;

/// A write that has failed may have been applied all the same, so it waits too. But its error must
/// also come out during an outage.
const WAIT_AFTER_FAILURE: Duration = Duration::from_secs(5);

/// Every informer of a factory, shared or not.
#[derive(Clone, Default)]
pub(super) struct Readers(Arc<Mutex<Vec<Weak<Progress>>>>);

impl Readers {
    pub(super) fn add(&self, informer: &Arc<Progress>) {
        let mut informers = self.0.lock();
        informers.retain(|it| it.strong_count() > 0);
        informers.push(Arc::downgrade(informer));
    }

    pub(super) fn wrap(self, client: Client) -> Client {
        let (namespace, valid_until) =
            (client.default_namespace().to_owned(), *client.valid_until());
        let service = tower::service_fn(move |request| self.clone().send(client.clone(), request));
        Client::new(service, namespace).with_valid_until(valid_until)
    }

    async fn send(self, client: Client, request: Request<Body>) -> kube::Result<Response<Body>> {
        let Some(mut effect) = effect_of(&request) else {
            return client.send(request).await;
        };
        let response = write(&client, request, &mut effect).await;
        let informers = Vec::from_iter(self.0.lock().iter().filter_map(Weak::upgrade));
        let caught_up = try_join_all(informers.iter().map(|it| it.await_write(&effect)));
        let succeeded = response.as_ref().is_ok_and(|it| it.status().is_success());
        match succeeded {
            true => {
                _ = caught_up
                    .await
                    .map_err(|it| kube::Error::Service(it.into()))?
            }
            false => _ = timeout(WAIT_AFTER_FAILURE, caught_up).await,
        }
        response
    }
}

/// kube marks the dry run of a delete in its body. That passes for a write, and only waits longer.
fn effect_of(request: &Request<Body>) -> Option<Effect> {
    let mut query = request.uri().query().unwrap_or_default().split('&');
    let effect = Effect::of(
        request.method(),
        &ResourcePath::parse(request.uri().path())?,
    );
    effect.filter(|_| !query.any(|it| it == "dryRun=All"))
}

async fn write(
    client: &Client,
    request: Request<Body>,
    effect: &mut Effect,
) -> kube::Result<Response<Body>> {
    let (head, body) = client.send(request).await?.into_parts();
    let body = body.collect_bytes().await?;
    let document = encoding(&head.headers).and_then(|it| Document::parse(it, &body).ok());
    effect.answered(head.status, document);
    Ok(Response::from_parts(head, body.into()))
}
