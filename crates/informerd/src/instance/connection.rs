//! The way to an instance, and who the user is there.

use super::{
    flags::{AUTHORITY_VARIABLE, Instance, Private, TOKEN_VARIABLE, Tls, variable},
    own::OwnInstance,
};
use anyhow::{Context, Result, anyhow, ensure};
use http::{HeaderMap, HeaderValue, Request, Response, Uri, header};
use hyper::{body::Incoming, client::conn::http1};
use hyper_util::rt::TokioIo;
use informerd_upstream::{
    Body, ConfigError, ConnectError, Error, LongRunning, RequestIdentity, Source, Upstream,
    server_name,
};
use std::{
    fmt, fs,
    net::IpAddr,
    path::{Path, PathBuf},
    time::Duration,
};
use tokio::net::UnixStream;

const MAX_SILENCE: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub(super) struct Connection {
    transport: Transport,
    /// A token's header. It replaces the credentials of a kubeconfig.
    authorization: Option<HeaderMap>,
    /// The instance has TLS, and so may ask who is calling, but the user has given no credential.
    pub(super) lacks_credentials: bool,
}

#[derive(Clone)]
enum Transport {
    Tcp(Upstream),
    Unix(PathBuf),
}

impl Transport {
    fn has_tls(&self) -> bool {
        matches!(self, Self::Tcp(upstream) if upstream.url().scheme_str() == Some("https"))
    }
}

impl Connection {
    /// Prepares to connect to a value of `--server`.
    pub(super) async fn to_server(server: &str, flags: &Instance) -> Result<Self> {
        Self::to(server, &flags.tls, given_token(flags)?).await
    }

    /// Prepares to connect to the instance of this environment. The user's own settings come first.
    pub(super) async fn to_own(own: &OwnInstance, flags: &Instance) -> Result<Self> {
        let (mut tls, mut token) = (flags.tls.clone(), given_token(flags)?);
        let names_trust = tls.certificate_authority.is_some()
            || tls.insecure_skip_tls_verify
            || variable(AUTHORITY_VARIABLE).is_some();
        if let Some(file) = own.certificate.as_ref().filter(|_| !names_trust) {
            let name = certificates(file)?.first().and_then(|it| server_name(it));
            tls.tls_server_name = tls.tls_server_name.or(name);
            tls.certificate_authority = Some(file.clone());
        }
        // The pod's token goes only to a server that has proved who it is.
        if token.is_none() && tls.client_certificate.is_none() && !tls.insecure_skip_tls_verify {
            token = own.token_file.as_deref().map(read_token).transpose()?;
        }
        Self::to(&own.server, &tls, token).await
    }

    pub(super) async fn to_private(private: &Private) -> Result<Self> {
        let mut config = kube::Config::new(private.url.parse()?);
        config.root_cert = Some(parse_certificates(private.trusted.as_bytes())?);
        let upstream = Upstream::from_config(config, MAX_SILENCE).await?;
        Self::new(Transport::Tcp(upstream), Some(private.token.clone()))
    }

    async fn to(server: &str, tls: &Tls, token: Option<String>) -> Result<Self> {
        let transport = match server.strip_prefix("unix:") {
            Some(path) => Transport::Unix(path.into()),
            None => {
                let upstream = Upstream::from_config(config(server, tls)?, MAX_SILENCE);
                Transport::Tcp(upstream.await.map_err(unusable)?)
            }
        };
        Ok(Self {
            lacks_credentials: transport.has_tls()
                && token.is_none()
                && tls.client_certificate.is_none(),
            ..Self::new(transport, token)?
        })
    }

    pub(super) async fn by_kubeconfig(source: &Source, flags: &Instance) -> Result<Self> {
        let upstream = Upstream::new(source, MAX_SILENCE).await.map_err(unusable)?;
        Self::new(Transport::Tcp(upstream), token(flags)?)
    }

    fn new(transport: Transport, token: Option<String>) -> Result<Self> {
        // kubectl sends no token without TLS either, and no instance without TLS takes one.
        let token =
            token.filter(|_| transport.has_tls() || matches!(transport, Transport::Unix(_)));
        let headers = |token: String| {
            let value = HeaderValue::try_from(format!("Bearer {}", token.trim()));
            let value = value.context("the token holds a control character")?;
            anyhow::Ok(HeaderMap::from_iter([(header::AUTHORIZATION, value)]))
        };
        Ok(Self {
            transport,
            authorization: token.map(headers).transpose()?,
            lacks_credentials: false,
        })
    }

    /// Sends a request whose URI is a path and a query. The caller limits the wait.
    pub(super) async fn send(
        &self,
        mut request: Request<Body>,
    ) -> Result<Response<Incoming>, Error> {
        match &self.transport {
            Transport::Tcp(upstream) => {
                request.extensions_mut().insert(LongRunning);
                let identity = self.authorization.as_ref().map(RequestIdentity::Caller);
                let identity = identity.unwrap_or(RequestIdentity::Informerd);
                upstream.forward(request, identity).await
            }
            Transport::Unix(path) => {
                let headers = request.headers_mut();
                headers.extend(self.authorization.clone().unwrap_or_default());
                headers.insert(header::HOST, HeaderValue::from_static("localhost"));
                let socket = UnixStream::connect(path).await;
                let socket = socket.map_err(|error| Error::Connect(ConnectError::new(&error)))?;
                let (mut sender, connection) = http1::handshake(TokioIo::new(socket)).await?;
                tokio::spawn(connection);
                Ok(sender.send_request(request).await?)
            }
        }
    }
}

impl fmt::Display for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.transport {
            Transport::Tcp(upstream) => {
                f.write_str(upstream.kube_context().server.trim_end_matches('/'))
            }
            Transport::Unix(path) => write!(f, "unix:{}", path.display()),
        }
    }
}

/// The token of the flags, or else of the variable.
fn given_token(flags: &Instance) -> Result<Option<String>> {
    let default = variable(TOKEN_VARIABLE).filter(|_| flags.tls.client_certificate.is_none());
    Ok(token(flags)?.or(default))
}

fn token(flags: &Instance) -> Result<Option<String>> {
    match &flags.token_file {
        Some(file) => read_token(file).map(Some),
        None => Ok(flags.token.clone()),
    }
}

fn read_token(file: &Path) -> Result<String> {
    let token = fs::read_to_string(file)
        .with_context(|| format!("can't read the token file {}", file.display()))?;
    ensure!(
        !token.trim().is_empty(),
        "the token file {} is empty",
        file.display()
    );
    Ok(token)
}

fn config(server: &str, tls: &Tls) -> Result<kube::Config> {
    let authority = tls.authority();
    let has_tls = authority.is_some() || *tls != Tls::default();
    let mut config = kube::Config::new(url(server, has_tls)?);
    config.root_cert = authority.as_deref().map(certificates).transpose()?;
    config.tls_server_name = tls.tls_server_name.clone();
    config.accept_invalid_certs = tls.insecure_skip_tls_verify;
    config.auth_info.client_certificate = tls.client_certificate.clone();
    config.auth_info.client_key = tls.client_key.clone();
    Ok(config)
}

/// `HOST:PORT` stands for plain HTTP only on this host, so that no token travels in the clear.
fn url(server: &str, has_tls: bool) -> Result<Uri> {
    let invalid = || format!("{server:?} is no server; write a URL, HOST:PORT or unix:PATH");
    let uri: Uri = server.parse().ok().with_context(invalid)?;
    let host = uri.host().filter(|it| !it.is_empty());
    let host = host.with_context(invalid)?.trim_matches(['[', ']']);
    let is_local = host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
    match uri.scheme_str() {
        Some("http" | "https") => Ok(uri),
        Some(_) => Err(anyhow!(invalid())),
        None if is_local && !has_tls => Ok(format!("http://{server}").parse()?),
        None => Ok(format!("https://{server}").parse()?),
    }
}

fn certificates(file: &Path) -> Result<Vec<Vec<u8>>> {
    let read = || parse_certificates(&fs::read(file)?);
    read().with_context(|| format!("can't use the certificate authority {}", file.display()))
}

fn parse_certificates(pem: &[u8]) -> Result<Vec<Vec<u8>>> {
    let blocks = pem::parse_many(pem)?.into_iter();
    let blocks = blocks.filter(|block| block.tag() == "CERTIFICATE");
    let certificates = Vec::from_iter(blocks.map(pem::Pem::into_contents));
    ensure!(!certificates.is_empty(), "it holds no certificate in PEM");
    Ok(certificates)
}

/// Rewords an error about credentials, since these are for the instance and not for a cluster.
fn unusable(error: ConfigError) -> anyhow::Error {
    match error {
        ConfigError::Credentials(cause) => anyhow!("can't prepare to connect: {cause}"),
        error => error.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_without_a_scheme_is_plain_only_on_this_host() {
        for (server, has_tls, expected) in [
            ("127.0.0.1:1", false, Some("http://127.0.0.1:1/")),
            ("[::1]:1", false, Some("http://[::1]:1/")),
            ("localhost:1", true, Some("https://localhost:1/")),
            ("example.test:1", false, Some("https://example.test:1/")),
            ("http://example.test", true, Some("http://example.test/")),
            ("ftp://example.test", false, None),
            ("/run/informerd.sock", false, None),
            (":1", false, None),
        ] {
            let url = url(server, has_tls).ok().map(|it| it.to_string());
            assert_eq!(url.as_deref(), expected, "{server}");
        }
    }
}
