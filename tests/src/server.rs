//! An HTTPS server on loopback.

use crate::Authority;
use anyhow::Result;
use bytes::Bytes;
use http::{Request, Response, header};
use http_body_util::{BodyExt, Full, combinators::UnsyncBoxBody};
use hyper::{body::Incoming, service::service_fn};
use hyper_util::{
    rt::{TokioExecutor, TokioIo},
    server::conn::auto,
};
use serde_json::Value;
use std::net::Ipv4Addr;
use tokio::{
    net::TcpListener,
    task::{JoinHandle, JoinSet},
};

pub type Body = UnsyncBoxBody<Bytes, anyhow::Error>;

/// A server of HTTP/1.1, with upgrades, and HTTP/2. Dropping it closes every connection.
pub struct Server {
    pub port: u16,
    /// The authority that signed its certificate, in PEM.
    pub ca: String,
    task: JoinHandle<()>,
}

impl Server {
    pub async fn start<H, F>(handler: H) -> Result<Self>
    where
        H: Fn(Request<Incoming>) -> F + Clone + Send + 'static,
        F: Future<Output = Result<Response<Body>>> + Send + 'static,
    {
        let authority = Authority::new()?;
        let tls = authority.server()?.acceptor(&["h2", "http/1.1"])?;
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let port = listener.local_addr()?.port();
        let task = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                while connections.try_join_next().is_some() {}
                let (tls, service) = (tls.clone(), service_fn(handler.clone()));
                connections.spawn(async move {
                    stream.set_nodelay(true)?;
                    let stream = TokioIo::new(tls.accept(stream).await?);
                    let server = auto::Builder::new(TokioExecutor::new());
                    server.serve_connection_with_upgrades(stream, service).await
                });
            }
        });
        Ok(Self {
            port,
            ca: authority.pem(),
            task,
        })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.task.abort();
    }
}

pub fn body(bytes: impl Into<Bytes>) -> Body {
    Full::new(bytes.into()).map_err(Into::into).boxed_unsync()
}

pub fn json_response(code: u16, json: &Value) -> Result<Response<Body>> {
    let response = Response::builder()
        .status(code)
        .header(header::CONTENT_TYPE, "application/json");
    Ok(response.body(body(json.to_string()))?)
}
