//! Opens connections to one server: TCP, then a proxy's handshake, then TLS.

use crate::{
    Body, proxy,
    tls::{self, ClientCertificate},
    traffic::{Counted, Traffic},
};
use http::{Uri, Version};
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
        proxy::matcher::Intercept,
    },
    rt::{TokioExecutor, TokioIo, TokioTimer},
};
use kube::Config;
use rustls::{ClientConfig, pki_types::ServerName};
use std::{sync::Arc, time::Duration};
use tokio::net::TcpStream;
use tower::{BoxError, ServiceExt, timeout::Timeout, util::BoxCloneSyncService};

type Dial<Io> = BoxCloneSyncService<Uri, Io, BoxError>;

/// A socket to the server, which is in TLS if it leads through an `https://` proxy.
type Socket = MaybeHttpsStream<TokioIo<Counted>>;

pub(crate) type Connection = MaybeHttpsStream<Socket>;

pub(crate) type Client = legacy::Client<Dial<Connection>, Body>;

/// This timeout covers TCP, a proxy's handshake and TLS together.
pub(crate) const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// Less than the apiserver's 90 s, so that it never closes a connection that is about to be used.
pub(crate) const IDLE_TIMEOUT: Duration = Duration::from_secs(60);

const KEEPALIVE: Duration = Duration::from_secs(30);

/// Each warning is a header, and the apiserver allows their texts 4,096 characters together.
const MAX_HEADERS: usize = 4200;

#[derive(Clone)]
pub(crate) struct Connector {
    tcp: HttpConnector,
    traffic: Arc<Traffic>,
    proxy: Option<Intercept>,
    tls: ClientConfig,
    /// As in kubectl, the cluster's authorities vouch for an `https://` proxy too.
    proxy_tls: Option<ClientConfig>,
    server_name: Option<ServerName<'static>>,
}

impl Connector {
    pub(crate) fn new(
        config: &Config,
        certificate: Option<&ClientCertificate>,
        traffic: Arc<Traffic>,
    ) -> Result<Self, BoxError> {
        if !matches!(config.cluster_url.scheme_str(), Some("http" | "https")) {
            return Err("the server's URL must begin with https:// or http://".into());
        }
        let proxy = proxy::find(&config.cluster_url, config.proxy_url.as_ref());
        let proxy_tls = match proxy.as_ref().map(|it| it.uri().scheme_str()) {
            Some(Some("https")) => Some(tls::client_config(config, None)?),
            Some(Some("http" | "socks5" | "socks5h")) => None,
            None if config.proxy_url.is_none() => None,
            _ => return Err("a proxy's URL must begin with http://, https:// or socks5://".into()),
        };
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_keepalive(Some(KEEPALIVE));
        let server_name = config.tls_server_name.clone().map(ServerName::try_from);
        Ok(Self {
            tcp,
            traffic,
            proxy,
            tls: tls::client_config(config, certificate)?,
            proxy_tls,
            server_name: server_name.transpose()?,
        })
    }

    /// Has the kernel close a connection whose peer has been gone for about `timeout`.
    pub(crate) fn with_keepalive(mut self, timeout: Duration) -> Self {
        let interval = (timeout / 4).clamp(Duration::from_secs(1), KEEPALIVE);
        self.tcp.set_keepalive(Some(interval));
        self.tcp.set_keepalive_interval(Some(interval));
        self.tcp.set_keepalive_retries(Some(2));
        self
    }

    /// A new pool of HTTP/1.1 connections.
    pub(crate) fn http1(&self) -> Client {
        legacy::Client::builder(TokioExecutor::new())
            .timer(TokioTimer::new())
            .pool_timer(TokioTimer::new())
            .pool_idle_timeout(IDLE_TIMEOUT)
            .pool_max_idle_per_host(32)
            .http1_max_headers(MAX_HEADERS)
            .build(self.dial(Version::HTTP_11))
    }

    /// Offers the server each version of HTTP up to `newest`.
    pub(crate) fn dial(&self, newest: Version) -> Dial<Connection> {
        let mut https = HttpsConnectorBuilder::new()
            .with_tls_config(self.tls.clone())
            .https_or_http();
        if let Some(name) = self.server_name.clone() {
            https = https.with_server_name_resolver(FixedServerNameResolver::new(name));
        }
        let https = match newest {
            Version::HTTP_11 => https.enable_http1().wrap_connector(self.socket()),
            _ => https.enable_all_versions().wrap_connector(self.socket()),
        };
        Dial::new(Timeout::new(https, CONNECT_TIMEOUT))
    }

    fn tcp(&self) -> Dial<TokioIo<Counted>> {
        let traffic = self.traffic.clone();
        let count = |socket: TokioIo<TcpStream>| {
            TokioIo::new(Counted {
                socket: socket.into_inner(),
                traffic,
            })
        };
        Dial::new(self.tcp.clone().map_response(count).map_err(Into::into))
    }

    fn socket(&self) -> Dial<Socket> {
        let first_hop = match self.proxy_tls.clone() {
            Some(tls) => {
                let https = HttpsConnectorBuilder::new().with_tls_config(tls);
                Dial::new(https.https_only().enable_http1().wrap_connector(self.tcp()))
            }
            None => Dial::new(self.tcp().map_response(Socket::Http)),
        };
        let Some(proxy) = &self.proxy else {
            return first_hop;
        };
        if matches!(proxy.uri().scheme_str(), Some("http" | "https")) {
            let tunnel = Tunnel::new(proxy.uri().clone(), first_hop);
            let auth = proxy.basic_auth().cloned().into_iter();
            return Dial::new(auth.fold(tunnel, Tunnel::with_auth).map_err(Into::into));
        }
        let mut socks = SocksV5::new(proxy.uri().clone(), self.tcp());
        if let Some((user, password)) = proxy.raw_auth() {
            socks = socks.with_auth(user.into(), password.into());
        }
        Dial::new(socks.map_response(Socket::Http).map_err(Into::into))
    }
}
