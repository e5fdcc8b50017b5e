//! informerd's own lists, gets and watches.

use crate::{
    Body, Error, Fetched, HealthCheck, Purpose, RESPONSE_TIMEOUT, RequestIdentity, Stream,
    Transport, Upstream, encoding,
    response::{ResponseBody, UNKNOWN_ENCODING},
    stream::Liveness,
    success,
};
use http::{HeaderValue, Request, Response, header};
use informerd_wire::{Encoding, Malformed, parameters::Parameters};
use std::{sync::Arc, time::Duration};
use tokio::time::{Instant, timeout};

/// The `User-Agent` of informerd's own requests.
pub const USER_AGENT: &str = concat!("informerd/", env!("CARGO_PKG_VERSION"));

impl Upstream {
    pub async fn fetch(&self, purpose: Purpose, url: &str, accept: &str) -> Result<Fetched, Error> {
        let mut request = get_request(purpose, url, accept)?;
        self.offer_gzip(&mut request);
        Fetched::read(self.get(request).await?)
            .await?
            .decompressed()
            .await
    }

    /// Opens a watch with bookmarks, which upstream ends after `duration`.
    pub async fn watch(
        &self,
        purpose: Purpose,
        path: &str,
        mut query: Parameters<'_>,
        accept: &str,
        duration: Duration,
    ) -> Result<Stream, Error> {
        query.set("watch", true);
        query.set("allowWatchBookmarks", true);
        query.set("timeoutSeconds", duration.as_secs());
        let mut request = get_request(purpose, &query.url(path), accept)?;
        // The apiserver compresses no other watch.
        if query.flag("sendInitialEvents") == Some(true) {
            self.offer_gzip(&mut request);
        }
        let requested = informerd_task::Instant::now();
        let (head, body) = self.get(request).await?.into_parts();
        let encoding = encoding(&head.headers).ok_or(UNKNOWN_ENCODING)?;
        // kube-apiserver has no prefix, and sends neither of these headers.
        let is_behind_gateway = !self.path_prefix().is_empty()
            || head.headers.contains_key(header::SERVER)
            || head.headers.contains_key(header::VIA);
        let liveness = match head.extensions.get().cloned() {
            Some(heartbeat) if !is_behind_gateway => Liveness::Pings(heartbeat),
            _ => Liveness::Checked(self.health_check()),
        };
        let sessions = &self.0.sessions;
        let (session, open) = (sessions.current(), sessions.traffic.open_watch());
        let stream = Stream::new(body, encoding, requested, duration, liveness, session, open);
        Ok(match head.headers.get(header::CONTENT_ENCODING) {
            Some(coding) if coding == "gzip" => stream.in_gzip(),
            _ => stream,
        })
    }

    /// Nearby, compression would cost the apiserver more time than it saves.
    fn offer_gzip(&self, request: &mut Request<Body>) {
        if self.is_remote() && !self.0.sessions.current().config.disable_compression {
            let gzip = HeaderValue::from_static("gzip");
            request.headers_mut().insert(header::ACCEPT_ENCODING, gzip);
        }
    }

    async fn get(&self, request: Request<Body>) -> Result<Response<ResponseBody>, Error> {
        let sent = Instant::now();
        let response = self.send(request, RequestIdentity::Informerd, Transport::read);
        let response = timeout(RESPONSE_TIMEOUT, response).await;
        let response = response.unwrap_or(Err(Error::Timeout));
        if matches!(
            response,
            Err(Error::Connect(_) | Error::Broken(_) | Error::NotHttp(_) | Error::Timeout)
        ) {
            self.0.sessions.current().close_idle_connections();
        }
        let response = response?;
        self.traffic().note_latency(sent.elapsed());
        success(response).await
    }

    /// The check that is running, or else a new one.
    fn health_check(&self) -> Arc<HealthCheck> {
        let mut shared = self.0.health_check.lock();
        if let Some(running) = shared.upgrade().filter(|it| !it.failed.is_cancelled()) {
            running.heartbeat.beat();
            return running;
        }
        let upstream = self.clone();
        let is_alive = move || upstream.clone().answers();
        let started = Arc::new(HealthCheck::start(
            &self.0.runtime,
            self.0.max_staleness,
            is_alive,
        ));
        *shared = Arc::downgrade(&started);
        started
    }

    /// A gateway that has lost the apiserver answers with a 5xx, or not at all. The request doesn't
    /// wait for new credentials, since a slow login says nothing about the open watches.
    pub(crate) async fn answers(self) -> bool {
        let session = self.0.sessions.renewing_in_background();
        let response = async {
            let mut request = get_request(Purpose::Proof, "/version", Encoding::Json.media_type())?;
            self.address(&mut request)?;
            session.credentials.add_to(&mut request, None);
            Fetched::read(success(session.own.clone().read(request).await?).await?).await
        };
        match response.await {
            Ok(_) => true,
            Err(error) => error.code().is_some_and(|code| code < 500),
        }
    }
}

fn get_request(purpose: Purpose, url: &str, accept: &str) -> Result<Request<Body>, Malformed> {
    Request::get(url)
        .header(header::ACCEPT, accept)
        .header(header::USER_AGENT, USER_AGENT)
        // Upstream may be another informerd, which must not answer from a doubtful cache.
        .header(header::CACHE_CONTROL, "no-cache")
        .header(Purpose::HEADER, purpose.name())
        .extension(purpose)
        .body(Body::default())
        .map_err(|_| Malformed("a name that can't be part of a URL"))
}
