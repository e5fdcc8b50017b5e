//! The connections that are made with one client certificate, or with none.

use crate::{
    Body, Error,
    connect::{Client, Connector},
    http2,
    response::ResponseBody,
    tls::ClientCertificate,
    traffic::Traffic,
};
use http::{Request, Response, header};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use kube::Config;
use parking_lot::Mutex;
use std::{sync::Arc, time::Duration};
use tower::BoxError;

/// How often a read is sent when its connection breaks before the response.
const MAX_ATTEMPTS: usize = 3;

/// A gateway may take only a few requests on each connection, and turn the rest away with a GOAWAY.
/// Those were not processed, and a request can lose that race several times.
const MAX_GOAWAYS: usize = 20;

pub(crate) struct Transport {
    /// Forwarded requests use HTTP/1.1, for upgrades and so that a client that stops reading can't
    /// stall another client.
    forwarding: Http1,
    http2: http2::Pool,
    /// This pool takes informerd's own reads if the server has no HTTP/2.
    fallback: Http1,
}

struct Http1 {
    connector: Connector,
    client: Mutex<Client>,
}

impl Transport {
    pub(crate) fn new(
        config: &Config,
        certificate: Option<&ClientCertificate>,
        max_staleness: Duration,
        traffic: Arc<Traffic>,
    ) -> Result<Arc<Self>, BoxError> {
        let connector = Connector::new(config, certificate, traffic)?;
        Ok(Arc::new(Self {
            http2: http2::Pool::new(&connector, config.cluster_url.clone(), max_staleness),
            fallback: Http1::new(connector.clone().with_keepalive(max_staleness)),
            forwarding: Http1::new(connector),
        }))
    }

    /// Sends a client's request.
    pub(crate) async fn forward(
        self: Arc<Self>,
        request: Request<Body>,
    ) -> Result<Response<Incoming>, Error> {
        // A gateway may close an idle connection just as it is used.
        if request.method().is_safe() && !request.headers().contains_key(header::UPGRADE) {
            match self.forwarding.send(request.clone()).await {
                Err(Error::Broken(_) | Error::NotHttp(_)) => {}
                response => return response,
            }
        }
        self.forwarding.send(request).await
    }

    /// Sends a GET of informerd's own.
    pub(crate) async fn read(
        self: Arc<Self>,
        request: Request<Body>,
    ) -> Result<Response<ResponseBody>, Error> {
        let (mut attempts, mut goaways) = (1, 0);
        loop {
            let response = match self.http2.checkout().await? {
                Some(stream) => match stream.send(request.clone().map(drop)).await {
                    Err(error) if is_graceful_goaway(&error) && goaways < MAX_GOAWAYS => {
                        goaways += 1;
                        continue;
                    }
                    response => response.map_err(Error::from),
                },
                None => {
                    let response = self.fallback.send(request.clone()).await;
                    response.map(|it| it.map(|body| body.map_err(Error::from).boxed_unsync()))
                }
            };
            match response {
                Err(Error::Broken(_) | Error::NotHttp(_)) if attempts < MAX_ATTEMPTS => {
                    attempts += 1
                }
                response => return response,
            }
        }
    }

    pub(crate) fn close_idle_connections(&self) {
        for pool in [&self.forwarding, &self.fallback] {
            *pool.client.lock() = pool.connector.http1();
        }
    }
}

fn is_graceful_goaway(error: &h2::Error) -> bool {
    error.is_go_away() && error.reason() == Some(h2::Reason::NO_ERROR)
}

impl Http1 {
    fn new(connector: Connector) -> Self {
        let client = Mutex::new(connector.http1());
        Self { connector, client }
    }

    async fn send(&self, request: Request<Body>) -> Result<Response<Incoming>, Error> {
        let response = self.client.lock().request(request);
        Ok(response.await?)
    }
}
