//! The way to the apiserver: credentials, connections, and what can go wrong with them.

mod connect;
mod credentials;
mod error;
mod heartbeat;
mod lane;
mod stream;

pub use self::{
    credentials::{ConfigError, Source},
    error::Error,
    lane::{USER_AGENT, collect, encoding, success},
};
pub(crate) use self::{
    heartbeat::Heartbeat,
    lane::{Fetched, Lane},
    stream::{Event, Stream},
};

use self::{
    connect::Client,
    credentials::{Credentials, Origin},
};
use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Request, Response, StatusCode, Uri, header};
use http_body_util::Full;
use hyper::body::Incoming;
use parking_lot::{Mutex, RwLock};
use std::{collections::HashMap, sync::Arc, time::Duration};
use tokio::{
    runtime::Handle,
    time::{Instant, timeout},
};

pub type Body = Full<Bytes>;

/// The apiserver gives up on a request after 60 s, and its answer says more than ours could.
const PATIENCE: Duration = Duration::from_secs(70);

/// Reloading may run an exec plugin, so a storm of 401s must not become a storm of those.
const RELOAD_PAUSE: Duration = Duration::from_secs(2);

/// As whom a request goes upstream. The headers are `Authorization` and `Impersonate-*`.
#[derive(Clone, Copy)]
pub enum Sender<'a> {
    Informerd,
    /// With informerd's credentials, as the user that these headers name.
    Impersonating(&'a HeaderMap),
    /// With these headers alone. A client certificate would beat them, so the connection has none.
    Caller(&'a HeaderMap),
}

/// A handle on one cluster.
#[derive(Clone)]
pub struct Upstream(Arc<Inner>);

struct Inner {
    origin: Origin,
    via: HeaderValue,
    max_staleness: Duration,
    /// Where the connections of feeds are read.
    runtime: Handle,
    session: RwLock<Arc<Session>>,
    reloaded: tokio::sync::Mutex<Option<Instant>>,
    /// Each [`Lane`] holds a clone of the entry for the connection that it shares.
    lanes: Mutex<Vec<Arc<usize>>>,
}

/// The connections made with one set of credentials.
struct Session {
    credentials: Credentials,
    forwarding: Mutex<Forwarding>,
    feeding: Mutex<HashMap<usize, Client>>,
}

/// HTTP/1.1, for upgrades and so that a client that stops reading can't stall another.
struct Forwarding {
    own: Client,
    bare: Client,
}

impl Upstream {
    /// Reads the configuration and credentials, and connects to nothing yet. The connections of
    /// feeds will be read on the runtime that this is called in.
    pub async fn new(source: &Source, max_staleness: Duration) -> Result<Self, ConfigError> {
        Self::from_origin(Origin::find(source)?, max_staleness).await
    }

    pub async fn from_config(
        config: kube::Config,
        max_staleness: Duration,
    ) -> Result<Self, ConfigError> {
        Self::from_origin(Origin::Given(config.into()), max_staleness).await
    }

    async fn from_origin(origin: Origin, max_staleness: Duration) -> Result<Self, ConfigError> {
        let credentials = origin.credentials().await?;
        let via = format!("1.1 informerd-{:016x}", fastrand::u64(..));
        Ok(Self(Arc::new(Inner {
            origin,
            via: via
                .try_into()
                .expect("hexadecimal digits are a valid header"),
            max_staleness,
            runtime: Handle::current(),
            session: RwLock::new(Session::new(credentials)),
            reloaded: tokio::sync::Mutex::default(),
            lanes: Mutex::default(),
        })))
    }

    pub fn url(&self) -> Uri {
        self.session().credentials.url.clone()
    }

    /// The namespace of the kubeconfig's context.
    pub fn default_namespace(&self) -> String {
        self.session().credentials.namespace.clone()
    }

    /// What this instance adds to the `Via` header of every request that it sends.
    pub fn via(&self) -> &HeaderValue {
        &self.0.via
    }

    /// Sends a request whose URI is a path and query, and whose headers say nothing of an identity.
    pub async fn forward(
        &self,
        request: Request<Body>,
        sender: Sender<'_>,
    ) -> Result<Response<Incoming>, Error> {
        let session = self.session();
        let client = match sender {
            Sender::Caller(_) => session.forwarding.lock().bare.clone(),
            _ => session.forwarding.lock().own.clone(),
        };
        self.send(&session, &client, request, sender).await
    }

    /// A `kube` client that goes the same way, as informerd.
    pub fn client(&self) -> kube::Client {
        let upstream = self.clone();
        let service = tower::service_fn(move |request: Request<kube::client::Body>| {
            let upstream = upstream.clone();
            async move {
                let (mut head, body) = request.into_parts();
                head.headers
                    .insert(header::USER_AGENT, HeaderValue::from_static(USER_AGENT));
                let request = Request::from_parts(head, body.collect_bytes().await?.into());
                Ok::<_, tower::BoxError>(upstream.forward(request, Sender::Informerd).await?)
            }
        });
        kube::Client::new(service, self.default_namespace())
    }

    fn session(&self) -> Arc<Session> {
        self.0.session.read().clone()
    }

    async fn send(
        &self,
        session: &Session,
        client: &Client,
        request: Request<Body>,
        sender: Sender<'_>,
    ) -> Result<Response<Incoming>, Error> {
        let mut request = session.credentials.sign(request, sender).await?;
        request
            .headers_mut()
            .append(header::VIA, self.0.via.clone());
        let response = timeout(PATIENCE, client.request(request)).await??;
        if response.status() == StatusCode::UNAUTHORIZED && !matches!(sender, Sender::Caller(_)) {
            self.reload().await;
        }
        Ok(response)
    }

    /// Picks up rotated credentials. Open watches stay on the connections that they have.
    async fn reload(&self) {
        let mut reloaded = self.0.reloaded.lock().await;
        if reloaded.is_some_and(|at| at.elapsed() < RELOAD_PAUSE) {
            return;
        }
        match self.0.origin.credentials().await {
            Ok(credentials) if credentials.url == self.url() => {
                *self.0.session.write() = Session::new(credentials);
            }
            Ok(_) => tracing::warn!("the kubeconfig now names another server; restart to use it"),
            Err(error) => tracing::warn!(%error, "can't reload credentials"),
        }
        *reloaded = Some(Instant::now());
    }

    /// Idle HTTP/1.1 connections have no pings, so they are given up when a feed's breaks.
    fn distrust_idle_connections(&self) {
        let session = self.session();
        *session.forwarding.lock() = Forwarding::new(&session.credentials);
    }
}

impl Session {
    fn new(credentials: Credentials) -> Arc<Self> {
        Arc::new(Self {
            forwarding: Mutex::new(Forwarding::new(&credentials)),
            feeding: Mutex::default(),
            credentials,
        })
    }
}

impl Forwarding {
    fn new(credentials: &Credentials) -> Self {
        Self {
            own: credentials.own.connector.forwarding(),
            bare: credentials.bare.connector.forwarding(),
        }
    }
}
