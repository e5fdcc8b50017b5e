//! An HTTPS server around a function.

use anyhow::Result;
use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Full, combinators::UnsyncBoxBody};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use informerd_tests::Authority;
use rustls::{
    ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use std::{convert::Infallible, future::ready, net::Ipv4Addr, sync::Arc};
use tokio::{
    net::TcpListener,
    task::{JoinHandle, JoinSet},
};
use tokio_rustls::TlsAcceptor;

pub(super) type Body = UnsyncBoxBody<Bytes, Infallible>;

pub(super) fn body(bytes: impl Into<Bytes>) -> Body {
    Full::new(bytes.into()).boxed_unsync()
}

/// Dropping it stops the server.
pub(super) struct Server {
    pub(super) port: u16,
    task: JoinHandle<()>,
}

impl Server {
    pub(super) async fn start(
        authority: &Authority,
        answer: impl Fn(Request<Incoming>) -> http::Result<Response<Body>> + Clone + Send + 'static,
    ) -> Result<Self> {
        let identity = authority.server()?;
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(
                vec![CertificateDer::from_pem_slice(identity.cert.as_bytes())?],
                PrivateKeyDer::from_pem_slice(identity.key.as_bytes())?,
            )?;
        let acceptor = TlsAcceptor::from(Arc::new(config));

        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let port = listener.local_addr()?.port();
        let task = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                let (handshake, answer) = (acceptor.accept(stream), answer.clone());
                connections.spawn(async move {
                    let io = TokioIo::new(handshake.await?);
                    let service = service_fn(move |request| ready(answer(request)));
                    let connection = http1::Builder::new().serve_connection(io, service);
                    anyhow::Ok(connection.with_upgrades().await?)
                });
            }
        });
        Ok(Self { port, task })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.task.abort();
    }
}
