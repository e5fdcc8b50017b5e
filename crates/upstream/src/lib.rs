//! The client for the apiserver: credentials, connections, and their errors.

mod cache_status;
mod connect;
mod connect_error;
mod contexts;
mod credentials;
pub mod discovery;
mod error;
mod health_check;
mod heartbeat;
mod http2;
mod identity;
mod inflate;
mod kubeconfig;
mod proxy;
mod purpose;
mod reach;
mod read;
mod response;
mod self_review;
mod session;
mod stream;
mod tls;
mod traffic;
mod transport;

pub use self::{
    cache_status::{CACHE_STATUS, HIT, is_hit},
    connect_error::{ConnectError, ConnectErrorKind},
    contexts::{KubeContext, KubeContexts},
    error::{ConfigError, Error},
    identity::{Digest, Identity, OpaqueToken, Verdict},
    kubeconfig::Source,
    purpose::Purpose,
    read::USER_AGENT,
    response::{collect, encoding, success},
    tls::server_name,
};
pub use self::{
    heartbeat::Heartbeat,
    response::Fetched,
    stream::{Event, Stream},
    traffic::Traffic,
};

use self::{
    health_check::HealthCheck,
    kubeconfig::{ConfigSource, Loaded},
    reach::Reach,
    self_review::SelfReview,
    session::{Session, Sessions},
    transport::Transport,
};
use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Request, Response, StatusCode, Uri, header};
use http_body_util::Full;
use hyper::body::Incoming;
use parking_lot::Mutex;
use std::{
    sync::{Arc, Weak},
    time::Duration,
};
use tokio::{runtime::Handle, time::timeout};

pub type Body = Full<Bytes>;

/// The apiserver gives up on a request after 60 s, and its answer says more than ours could.
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(70);

/// The identity that a request to the apiserver carries. The headers are `Authorization` and `Impersonate-*`.
#[derive(Clone, Copy)]
pub enum RequestIdentity<'a> {
    Informerd,
    /// The request has informerd's credentials, and impersonates the user that these headers name.
    Impersonating(&'a HeaderMap),
    /// The request has only these headers. Its connection has no client certificate, which would
    /// take precedence over them.
    Caller(&'a HeaderMap),
}

/// An extension that marks a request on which the apiserver sets no timeout, such as one that it
/// proxies to a Service. Its response may take any time to begin.
#[derive(Clone, Copy)]
pub struct LongRunning;

/// A handle on one cluster.
#[derive(Clone)]
pub struct Upstream(Arc<Inner>);

struct Inner {
    url: Uri,
    via: HeaderValue,
    max_staleness: Duration,
    runtime: Handle,
    sessions: Arc<Sessions>,
    /// The watches that need the check keep it running.
    health_check: Mutex<Weak<HealthCheck>>,
    self_review: SelfReview,
    /// See [`Upstream::outlasting_outages`].
    outlasts_outages: bool,
    reach: Reach,
}

impl Upstream {
    /// Reads the configuration and credentials, and connects to nothing yet. The connections of
    /// reflectors will be read on the runtime that this is called in.
    pub async fn new(source: &Source, max_staleness: Duration) -> Result<Self, ConfigError> {
        let (origin, loaded) = ConfigSource::find(source)?;
        Self::start(origin, loaded, max_staleness, false).await
    }

    /// Like [`Self::new`], for an instance that serves stale answers. While upstream is out of reach,
    /// a login that fails or hangs is part of that outage, and doesn't prevent the start.
    pub async fn outlasting_outages(
        source: &Source,
        max_staleness: Duration,
    ) -> Result<Self, ConfigError> {
        let (origin, loaded) = ConfigSource::find(source)?;
        let upstream = Self::start(origin, loaded, max_staleness, true).await?;
        match upstream.session().await {
            Err(Error::Credentials(cause)) => return Err(ConfigError::Credentials(cause)),
            Err(error) => tracing::warn!("starting without credentials: {error}"),
            Ok(_) => {}
        }
        Ok(upstream)
    }

    pub async fn from_config(
        config: kube::Config,
        max_staleness: Duration,
    ) -> Result<Self, ConfigError> {
        Self::start(
            ConfigSource::Given,
            Loaded::new(config, None)?,
            max_staleness,
            false,
        )
        .await
    }

    async fn start(
        origin: ConfigSource,
        loaded: Loaded,
        max_staleness: Duration,
        outlasts_outages: bool,
    ) -> Result<Self, ConfigError> {
        let via = format!("1.1 informerd-{:016x}", fastrand::u64(..));
        Ok(Self(Arc::new(Inner {
            url: loaded.config.cluster_url.clone(),
            via: via
                .try_into()
                .expect("hexadecimal digits are a valid header"),
            max_staleness,
            runtime: Handle::current(),
            sessions: Sessions::start(origin, loaded, max_staleness, outlasts_outages).await?,
            health_check: Mutex::default(),
            self_review: SelfReview::default(),
            outlasts_outages,
            reach: Reach::default(),
        })))
    }

    pub fn url(&self) -> Uri {
        self.0.url.clone()
    }

    /// Whether what is sent to the server leaves this host without TLS.
    pub fn is_exposed(&self) -> bool {
        let is_direct = self.0.sessions.current().config.proxy_url.is_none();
        let is_local = proxy::is_local(self.0.url.host().unwrap_or_default());
        self.0.url.scheme_str() != Some("https") && !(is_local && is_direct)
    }

    /// The path that a gateway serves the cluster under, such as `/k8s/clusters/c-1`, or nothing.
    pub fn path_prefix(&self) -> &str {
        self.0.url.path().trim_end_matches('/')
    }

    /// The namespace of the kubeconfig's context.
    pub fn default_namespace(&self) -> String {
        self.0.sessions.current().config.default_namespace.clone()
    }

    /// The context as the kubeconfig had it at the start, with the namespace that it has now.
    pub fn kube_context(&self) -> KubeContext {
        KubeContext {
            name: self.0.sessions.origin.context().unwrap_or_default().into(),
            server: contexts::without_userinfo(&self.0.url.to_string()),
            user: self.0.sessions.origin.user().map(str::to_owned),
            namespace: self.default_namespace(),
        }
    }

    pub fn traffic(&self) -> &Traffic {
        &self.0.sessions.traffic
    }

    /// Whether even the quickest answer took long, or there has been none yet.
    pub fn is_remote(&self) -> bool {
        self.traffic()
            .is_remote(self.0.url.host().unwrap_or_default())
    }

    /// What this instance adds to the `Via` header of every request that it sends.
    pub fn via(&self) -> &HeaderValue {
        &self.0.via
    }

    /// Sends a request whose URI is a path and query, and whose headers say nothing of an identity.
    pub async fn forward(
        &self,
        request: Request<Body>,
        sender: RequestIdentity<'_>,
    ) -> Result<Response<Incoming>, Error> {
        let is_long_running = request.extensions().get::<LongRunning>().is_some();
        let response = self.send(request, sender, Transport::forward);
        match is_long_running {
            true => response.await,
            false => timeout(RESPONSE_TIMEOUT, response).await?,
        }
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
                Ok::<_, tower::BoxError>(
                    upstream
                        .forward(request, RequestIdentity::Informerd)
                        .await?,
                )
            }
        });
        kube::Client::new(service, self.default_namespace())
    }

    /// Sends `request` as `sender`. If informerd's credentials are refused and there are newer
    /// ones, the request is sent once more.
    async fn send<B, F>(
        &self,
        mut request: Request<Body>,
        sender: RequestIdentity<'_>,
        exchange: fn(Arc<Transport>, Request<Body>) -> F,
    ) -> Result<Response<B>, Error>
    where
        F: Future<Output = Result<Response<B>, Error>>,
    {
        self.address(&mut request)?;
        let sessions = &self.0.sessions;
        let impersonation = match sender {
            RequestIdentity::Informerd => None,
            RequestIdentity::Impersonating(headers) => Some(headers),
            RequestIdentity::Caller(headers) => {
                request.headers_mut().extend(headers.clone());
                return exchange(sessions.current().anonymous.clone(), request).await;
            }
        };
        let attempt = |session: &Session| {
            let mut request = request.clone();
            session.credentials.add_to(&mut request, impersonation);
            exchange(session.own.clone(), request)
        };
        let session = self.session().await?;
        let response = attempt(&session).await?;
        // A gateway that has lost the apiserver answers with a 5xx.
        if !response.status().is_server_error() {
            self.note_reach(true);
        }
        if response.status() != StatusCode::UNAUTHORIZED {
            session.note_accepted();
            return Ok(response);
        }
        match sessions.replace_refused(&session).await? {
            Some(renewed) => attempt(&renewed).await,
            None => Ok(response),
        }
    }

    fn address(&self, request: &mut Request<Body>) -> Result<(), Error> {
        let target = request.uri().path_and_query().map_or("/", |it| it.as_str());
        let target = format!("{}{target}", self.path_prefix()).try_into();
        let mut url = self.url().into_parts();
        url.path_and_query =
            Some(target.map_err(|_| Error::Connect("the URL is too long".into()))?);
        *request.uri_mut() = Uri::from_parts(url).expect("the server's URL is absolute");
        request
            .headers_mut()
            .append(header::VIA, self.via().clone());
        let purpose = request.extensions().get().copied();
        self.traffic()
            .note_request(purpose.unwrap_or(Purpose::Forward));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use tokio::{io::AsyncReadExt, net::TcpListener};

    #[tokio::test]
    async fn only_a_long_running_request_may_take_any_time() {
        let server = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", server.local_addr().unwrap());
        let config = kube::Config::new(url.parse().unwrap());
        let upstream = Upstream::from_config(config, Duration::from_secs(10));
        let upstream = upstream.await.unwrap();

        let mut long_running = Request::new(Body::default());
        long_running.extensions_mut().insert(LongRunning);
        let (mut responses, mut sockets) = (Vec::new(), Vec::new());
        for request in [Request::default(), long_running] {
            let upstream = upstream.clone();
            let response =
                async move { upstream.forward(request, RequestIdentity::Informerd).await };
            responses.push(tokio::spawn(response));
            let mut socket = server.accept().await.unwrap().0;
            socket.read_u8().await.unwrap();
            sockets.push(socket);
        }
        tokio::time::pause();
        tokio::time::sleep(Duration::from_secs(3600)).await;
        assert!(!responses[1].is_finished());
        let ordinary = responses.swap_remove(0).await.unwrap();
        assert_eq!(ordinary.err(), Some(Error::Timeout));
    }
}
