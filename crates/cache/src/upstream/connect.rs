use super::{Body, heartbeat::Monitored};
use futures_util::future::BoxFuture;
use http::{Uri, Version};
use hyper::rt::Executor;
use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder, MaybeHttpsStream};
use hyper_util::{
    client::{
        legacy::{
            self,
            connect::{
                HttpConnector,
                proxy::{SocksV5, Tunnel},
            },
        },
        proxy::matcher::{Intercept, Matcher},
    },
    rt::{TokioExecutor, TokioIo, TokioTimer},
};
use kube::{Config, client::ConfigExt};
use rustls::{ClientConfig, pki_types::ServerName};
use std::{net::IpAddr, time::Duration};
use tokio::{net::TcpStream, runtime::Handle};
use tokio_util::task::AbortOnDropHandle;
use tower::{
    BoxError, Service, ServiceExt, service_fn, timeout::Timeout, util::BoxCloneSyncService,
};

type Dial<Io> = BoxCloneSyncService<Uri, Io, BoxError>;

type Connection = MaybeHttpsStream<TokioIo<Monitored>>;

pub(super) type Client = legacy::Client<Dial<Connection>, Body>;

/// For TCP, a proxy's handshake and TLS together.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// Less than the apiserver's 90 s, so that it never closes a connection that is about to be used.
const IDLE_TIMEOUT: Duration = Duration::from_secs(60);

/// How much of a watch upstream may send ahead of its reader. That much stays allocated.
const WINDOW: u32 = 1 << 20;

/// Makes HTTP clients for one cluster. `kube`'s own speak only HTTP/1.1 and have no pings.
#[derive(Clone)]
pub(super) struct Connector {
    tcp: Dial<TokioIo<Monitored>>,
    tls: ClientConfig,
    server_name: Option<ServerName<'static>>,
}

impl Connector {
    pub(super) fn new(config: &Config) -> Result<Self, BoxError> {
        if !matches!(config.cluster_url.scheme_str(), Some("http" | "https")) {
            return Err("the server's URL must begin with https:// or http://".into());
        }
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_keepalive(Some(Duration::from_secs(30)));
        let tcp = match proxy(config) {
            None => monitored(tcp),
            Some(proxy) if proxy.uri().scheme_str() == Some("http") => {
                let auth = proxy.basic_auth().cloned().into_iter();
                monitored(auth.fold(Tunnel::new(proxy.uri().clone(), tcp), Tunnel::with_auth))
            }
            Some(proxy) if matches!(proxy.uri().scheme_str(), Some("socks5" | "socks5h")) => {
                let socks = SocksV5::new(proxy.uri().clone(), tcp);
                monitored(match proxy.raw_auth() {
                    Some((user, password)) => socks.with_auth(user.into(), password.into()),
                    None => socks,
                })
            }
            Some(_) => return Err("a proxy's URL must begin with http:// or socks5://".into()),
        };
        let server_name = config.tls_server_name.clone().map(ServerName::try_from);
        Ok(Self {
            tcp,
            tls: config.rustls_client_config()?,
            server_name: server_name.transpose()?,
        })
    }

    pub(super) fn forwarding(&self) -> Client {
        builder(TokioExecutor::new())
            .pool_max_idle_per_host(32)
            .build(self.dial(Version::HTTP_11))
    }

    /// A connection that stops answering pings is closed before `max_staleness` is over.
    pub(super) fn feeding(&self, max_staleness: Duration, runtime: Handle) -> Client {
        let (dial, spawner) = (self.dial(Version::HTTP_2), Spawner(runtime.clone()));
        // A socket, and the memory of its TLS session, stay with the thread that made them.
        let dial = service_fn(move |uri| {
            let dialing = AbortOnDropHandle::new(runtime.spawn(dial.clone().oneshot(uri)));
            async { dialing.await? }
        });
        builder(spawner)
            .http2_initial_stream_window_size(WINDOW)
            .http2_keep_alive_interval(max_staleness / 4)
            .http2_keep_alive_timeout(max_staleness / 2)
            .http2_keep_alive_while_idle(true)
            .build(Dial::new(dial))
    }

    fn dial(&self, newest: Version) -> Dial<Connection> {
        let mut https = HttpsConnectorBuilder::new()
            .with_tls_config(self.tls.clone())
            .https_or_http();
        if let Some(name) = self.server_name.clone() {
            https = https.with_server_name_resolver(FixedServerNameResolver::new(name));
        }
        let https = match newest {
            Version::HTTP_11 => https.enable_http1().wrap_connector(self.tcp.clone()),
            _ => https.enable_all_versions().wrap_connector(self.tcp.clone()),
        };
        Dial::new(Timeout::new(https, CONNECT_TIMEOUT))
    }
}

type Task = BoxFuture<'static, ()>;

#[derive(Clone)]
struct Spawner(Handle);

impl Executor<Task> for Spawner {
    fn execute(&self, task: Task) {
        self.0.spawn(task);
    }
}

fn builder(executor: impl Executor<Task> + Clone + Send + Sync + 'static) -> legacy::Builder {
    let mut builder = legacy::Client::builder(executor);
    builder
        .timer(TokioTimer::new())
        .pool_timer(TokioTimer::new())
        .pool_idle_timeout(IDLE_TIMEOUT);
    builder
}

fn monitored<S>(tcp: S) -> Dial<TokioIo<Monitored>>
where
    S: Service<Uri, Response = TokioIo<TcpStream>, Error: Into<BoxError>, Future: Send>,
    S: Clone + Send + Sync + 'static,
{
    let monitor = |io: TokioIo<TcpStream>| TokioIo::new(Monitored::new(io.into_inner()));
    Dial::new(tcp.map_response(monitor).map_err(Into::into))
}

/// As in Go, the environment's proxy doesn't apply to this host.
fn proxy(config: &Config) -> Option<Intercept> {
    let host = config.cluster_url.host()?.trim_matches(['[', ']']);
    let local = host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
    let matcher = match &config.proxy_url {
        Some(url) => Matcher::builder().all(url.to_string()).build(),
        None if local => return None,
        None => Matcher::from_env(),
    };
    matcher.intercept(&config.cluster_url)
}
