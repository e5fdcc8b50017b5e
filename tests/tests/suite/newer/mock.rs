//! A distant Kubernetes 1.37, made of a real apiserver of 1.34. It compresses streaming lists, and
//! serves the alpha version of `resource.k8s.io` as `v1`.

use anyhow::Result;
use bytes::Bytes;
use flate2::{Compression, write::GzEncoder};
use http::{Request, Response, header};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use informerd_tests::{
    Client, Credentials, Kubeconfig,
    server::{Body, Server},
};
use std::{
    io::Write,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

/// From this latency on, informerd asks for gzip even on loopback.
const LATENCY: Duration = Duration::from_millis(60);

pub(super) struct Mock {
    server: Server,
    /// How many compressed streaming lists have been asked for in order to fill a cache.
    compressed: Arc<AtomicUsize>,
}

impl Mock {
    pub(super) async fn start(apiserver: Client) -> Result<Self> {
        let compressed = Arc::new(AtomicUsize::new(0));
        let counter = compressed.clone();
        let server =
            Server::start(move |it| answer(apiserver.clone(), counter.clone(), it)).await?;
        Ok(Self { server, compressed })
    }

    pub(super) fn kubeconfig(&self) -> Kubeconfig {
        Kubeconfig {
            server: format!("https://127.0.0.1:{}", self.server.port),
            ca: Some(self.server.ca.clone()),
            credentials: Credentials::None,
        }
    }

    pub(super) fn compressed_lists(&self) -> usize {
        self.compressed.load(Relaxed)
    }
}

async fn answer(
    apiserver: Client,
    compressed: Arc<AtomicUsize>,
    request: Request<Incoming>,
) -> Result<Response<Body>> {
    tokio::time::sleep(LATENCY).await;
    let (mut head, body) = request.into_parts();
    let target = head.uri.path_and_query().map_or("/", |it| it.as_str());
    let target = target.replace("/resource.k8s.io/v1", "/resource.k8s.io/v1alpha3");
    let takes_gzip = head.headers.remove(header::ACCEPT_ENCODING).is_some();
    let compresses = takes_gzip && target.contains("sendInitialEvents=true");
    if compresses && head.headers["informerd-purpose"] == "sync" {
        compressed.fetch_add(1, Relaxed);
    }
    head.headers.remove(header::HOST);
    let (apiserver, body) = (apiserver.with_headers(head.headers), body.collect().await?);
    let mut response = apiserver
        .open(head.method, &target, body.to_bytes())
        .await?;
    let headers = response.headers_mut();
    headers.remove(header::TRANSFER_ENCODING);
    headers.remove(header::CONTENT_LENGTH);
    if compresses {
        headers.insert(header::CONTENT_ENCODING, "gzip".try_into()?);
    }
    let is_json = headers[header::CONTENT_TYPE].to_str()?.contains("json");
    if !target.contains("watch=") {
        let (head, body) = response.into_parts();
        let whole = body.collect().await?.to_bytes();
        let whole = if is_json { promoted(&whole) } else { whole };
        return Ok(Response::from_parts(
            head,
            informerd_tests::server::body(whole),
        ));
    }
    let mut line = Vec::new();
    let mut rewrite = move |mut chunk: Bytes| {
        if is_json {
            line.extend(chunk);
            let whole = line
                .iter()
                .rposition(|it| *it == b'\n')
                .map_or(0, |at| at + 1);
            chunk = promoted(line.drain(..whole).as_slice());
        }
        if compresses { member(&chunk) } else { chunk }
    };
    Ok(response.map(|body| {
        let body = body.map_frame(move |frame| frame.map_data(&mut rewrite));
        body.map_err(Into::into).boxed_unsync()
    }))
}

pub(super) fn promoted(json: &[u8]) -> Bytes {
    String::from_utf8_lossy(json)
        .replace("v1alpha3", "v1")
        .into()
}

fn member(plain: &[u8]) -> Bytes {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    let written = encoder.write_all(plain).and_then(|()| encoder.flush());
    written
        .and_then(|()| encoder.finish())
        .expect("a Vec takes every write")
        .into()
}
