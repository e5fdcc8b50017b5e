//! An HTTP client that sends paths exactly as written, and never retries, redirects or decodes.

use crate::{Identity, Response, Watch, unique, with_timeout};
use anyhow::{Context, Result};
use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, Uri, header};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::{self, connect::HttpConnector},
    rt::{TokioExecutor, TokioIo},
};
use rustls::{
    ClientConfig, RootCertStore,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use serde_json::Value;
use std::path::PathBuf;
use tokio::net::UnixStream;
use tower::{ServiceExt, service_fn, util::BoxCloneSyncService};

type Transport = BoxCloneSyncService<Request<Full<Bytes>>, http::Response<Incoming>, legacy::Error>;

/// A client of one server. It starts with a `User-Agent` of its own, to be found in the audit log.
#[derive(Clone)]
pub struct Client {
    transport: Transport,
    base: String,
    headers: HeaderMap,
}

#[derive(Clone)]
pub struct ClientBuilder {
    url: String,
    ca: Option<String>,
    identity: Option<Identity>,
    server_name: Option<String>,
    http2: bool,
}

impl ClientBuilder {
    /// Trusts the authority with this PEM certificate.
    pub fn trust(mut self, ca: String) -> Self {
        self.ca = Some(ca);
        self
    }

    /// Expects a certificate for this name, in place of the URL's host.
    pub fn server_name(mut self, name: String) -> Self {
        self.server_name = Some(name);
        self
    }

    /// Presents a client certificate.
    pub fn identity(mut self, identity: Identity) -> Self {
        self.identity = Some(identity);
        self
    }

    /// Speaks only HTTP/2, in place of only HTTP/1.1.
    pub fn http2(mut self) -> Self {
        self.http2 = true;
        self
    }

    pub fn build(self) -> Result<Client> {
        let mut pool = legacy::Client::builder(TokioExecutor::new());
        pool.http2_only(self.http2).http1_max_headers(1000);

        let (transport, base) = if let Some(path) = self.url.strip_prefix("unix:") {
            let path = PathBuf::from(path);
            let connector = service_fn(move |_: Uri| {
                let path = path.clone();
                Box::pin(async { UnixStream::connect(path).await.map(TokioIo::new) })
            });
            (Transport::new(pool.build(connector)), "http://localhost")
        } else {
            let mut tcp = HttpConnector::new();
            tcp.enforce_http(false);
            tcp.set_nodelay(true);
            let mut tls = HttpsConnectorBuilder::new()
                .with_tls_config(self.tls()?)
                .https_or_http();
            if let Some(name) = self.server_name {
                let name = FixedServerNameResolver::new(name.try_into()?);
                tls = tls.with_server_name_resolver(name);
            }
            let connector = if self.http2 {
                tls.enable_http2().wrap_connector(tcp)
            } else {
                tls.enable_http1().wrap_connector(tcp)
            };
            (Transport::new(pool.build(connector)), self.url.as_str())
        };

        let client = Client {
            transport,
            base: base.trim_end_matches('/').to_owned(),
            headers: HeaderMap::new(),
        };
        Ok(client.with_header("user-agent", &unique("testbed")))
    }

    fn tls(&self) -> Result<ClientConfig> {
        let mut roots = RootCertStore::empty();
        if let Some(ca) = &self.ca {
            roots.add(CertificateDer::from_pem_slice(ca.as_bytes())?)?;
        }
        let provider = rustls::crypto::aws_lc_rs::default_provider();
        let config = ClientConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots);
        Ok(match &self.identity {
            None => config.with_no_client_auth(),
            Some(Identity { cert, key }) => config.with_client_auth_cert(
                vec![CertificateDer::from_pem_slice(cert.as_bytes())?],
                PrivateKeyDer::from_pem_slice(key.as_bytes())?,
            )?,
        })
    }
}

impl Client {
    /// A builder of a client of `http://HOST:PORT`, `https://HOST:PORT` or `unix:PATH`.
    pub fn builder(url: &str) -> ClientBuilder {
        ClientBuilder {
            url: url.to_owned(),
            ca: None,
            identity: None,
            server_name: None,
            http2: false,
        }
    }

    /// A client on the same connections that sets this header on every request.
    pub fn with_header(&self, name: &str, value: &str) -> Self {
        let name = HeaderName::try_from(name).expect("a valid header name");
        let value = HeaderValue::from_bytes(value.as_bytes()).expect("a valid header value");
        let mut client = self.clone();
        client.headers.insert(name, value);
        client
    }

    /// Like [`Self::with_header`], for several headers, each with all its values.
    pub fn with_headers(&self, headers: HeaderMap) -> Self {
        let mut client = self.clone();
        client.headers.extend(headers);
        client
    }

    pub fn with_token(&self, token: &str) -> Self {
        self.with_header("authorization", &format!("Bearer {token}"))
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub fn user_agent(&self) -> &str {
        let agent = self.headers[header::USER_AGENT].to_str();
        agent.expect("it was set from a string")
    }

    /// Sends a request and returns once the response's headers are in.
    pub async fn open(
        &self,
        method: Method,
        path: &str,
        body: Bytes,
    ) -> Result<http::Response<Incoming>> {
        let what = format!("{method} {}{path}", self.base);
        let mut request = Request::builder()
            .method(method)
            .uri(format!("{}{path}", self.base))
            .body(Full::new(body))
            .context(what.clone())?;
        *request.headers_mut() = self.headers.clone();
        let response = self.transport.clone().oneshot(request);
        with_timeout(&what, response).await?.context(what)
    }

    /// Sends a request, with a JSON body if given, and reads the whole response, whatever its
    /// status. A PATCH is a merge patch unless the client sets a content type.
    pub async fn send(&self, method: Method, path: &str, body: Option<&Value>) -> Result<Response> {
        let mut client = self.clone();
        if body.is_some() {
            let content_type = HeaderValue::from_static(match method {
                Method::PATCH => "application/merge-patch+json",
                _ => "application/json",
            });
            let entry = client.headers.entry(header::CONTENT_TYPE);
            entry.or_insert(content_type);
        }
        let request = format!("{method} {path}");
        let body = body.map(Value::to_string).unwrap_or_default();
        Response::read(request, client.open(method, path, body.into()).await?).await
    }

    pub async fn get(&self, path: &str) -> Result<Response> {
        self.send(Method::GET, path, None).await
    }

    /// Opens a watch, which must be accepted. `path` holds the `watch` parameter.
    pub async fn watch(&self, path: &str) -> Result<Watch> {
        Watch::new(path, self.open(Method::GET, path, Bytes::new()).await?).await
    }

    // The verbs below must succeed, and return the answer's JSON.

    pub async fn read(&self, path: &str) -> Result<Value> {
        self.call(Method::GET, path, None).await
    }

    pub async fn create(&self, collection: &str, object: &Value) -> Result<Value> {
        self.call(Method::POST, collection, Some(object)).await
    }

    pub async fn replace(&self, path: &str, object: &Value) -> Result<Value> {
        self.call(Method::PUT, path, Some(object)).await
    }

    pub async fn patch(&self, path: &str, patch: &Value) -> Result<Value> {
        self.call(Method::PATCH, path, Some(patch)).await
    }

    pub async fn delete(&self, path: &str) -> Result<Value> {
        self.call(Method::DELETE, path, None).await
    }

    async fn call(&self, method: Method, path: &str, body: Option<&Value>) -> Result<Value> {
        self.send(method, path, body).await?.success()?.json()
    }
}
