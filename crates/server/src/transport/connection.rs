use super::{
    ConnectionInfo, Tls,
    coalesce::CoalescingWriter,
    listener::{Socket, adopt},
    stall::{StallGuard, Supervisor, supervise},
};
use crate::{Proxy, Response, auth::Credentials, request::error::ApiError};
use axum::body::Body;
use http::{HeaderValue, Request, Version, header};
use hyper::{body::Incoming, service::service_fn};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    server::conn::auto,
};
use informerd_task::seldom;
use std::{
    convert::Infallible,
    future::pending,
    net::IpAddr,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};
use tokio::{
    runtime::Handle,
    sync::Semaphore,
    time::{Instant, sleep_until, timeout_at},
};
use tokio_rustls::server::TlsStream;
use tokio_util::either::Either;

pub(crate) const MAX_HEAD: usize = 256 << 10;
/// hyper's default of 100 is too few for a caller who impersonates many groups.
const MAX_HEADERS: usize = 1024;
/// So that all that hyper gathers of an HTTP/1.1 body, `MAX_HEAD` and a chunk, takes one write.
const MAX_WRITE: usize = 384 << 10;
/// For the TLS handshake and the head of the first request.
const GREETING_TIMEOUT: Duration = Duration::from_secs(10);
/// As in the apiserver. It also bounds the head of each later request.
const IDLE_TIMEOUT: Duration = Duration::from_secs(90);
const PING_INTERVAL: Duration = Duration::from_secs(30);
const STREAMS_PER_CONNECTION: u32 = 250;
/// How many connections over the limit are told so. Further ones are closed.
const MAX_EXCESS: usize = 256;

/// One type for all, so that hyper's code is in the program once.
type Io = Either<Socket, Box<Either<TlsStream<Socket>, CoalescingWriter<TlsStream<Socket>>>>>;

/// Gives each socket a task that speaks HTTP on it.
pub(super) struct Acceptor {
    proxy: Arc<Proxy>,
    tls: Option<Arc<Tls>>,
    http: auto::Builder<Supervisor>,
    excess: Semaphore,
}

impl Acceptor {
    pub(super) fn new(proxy: Arc<Proxy>, tls: Option<Arc<Tls>>) -> Self {
        let mut http = auto::Builder::new(Supervisor(proxy.settings.stall_timeout));
        http.http1()
            .timer(TokioTimer::new())
            .header_read_timeout(IDLE_TIMEOUT)
            .max_headers(MAX_HEADERS)
            .max_buf_size(MAX_HEAD);
        http.http2()
            .timer(TokioTimer::new())
            .keep_alive_interval(PING_INTERVAL)
            .max_concurrent_streams(STREAMS_PER_CONNECTION)
            .max_header_list_size(MAX_HEAD as u32)
            .max_send_buf_size(MAX_HEAD);
        Self {
            excess: Semaphore::new(MAX_EXCESS),
            proxy,
            tls,
            http,
        }
    }

    pub(super) fn spawn(
        self: &Arc<Self>,
        socket: Socket,
        address: Option<IpAddr>,
        thread: Arc<Handle>,
    ) {
        let peer = ConnectionInfo {
            address,
            credentials: Credentials::default(),
            draining: self.proxy.drain.turn(),
            has_spoken: AtomicBool::new(false),
            place: self.proxy.places.clone().try_acquire_owned().ok(),
            _thread: thread.clone(),
        };
        let this = self.clone();
        let task = async move { this.greet(socket, peer).await };
        self.proxy.connections.spawn_on(task, &thread);
    }

    async fn greet(&self, socket: Socket, mut peer: ConnectionInfo) -> Option<()> {
        let _excess = peer
            .place
            .is_none()
            .then(|| self.excess.try_acquire())
            .transpose()
            .ok()?;
        let deadline = Instant::now() + GREETING_TIMEOUT;
        let socket = adopt(socket).ok()?;
        let socket = match &self.tls {
            None => Either::Left(socket),
            Some(tls) => {
                let handshake = Box::pin(timeout_at(deadline, tls.acceptor().accept(socket)));
                let mut socket = handshake
                    .await
                    .ok()?
                    .inspect_err(|error| tracing::debug!(%error, "TLS failed"))
                    .ok()?;
                let (_, session) = socket.get_mut();
                peer.credentials = Credentials::new(tls.client_chain(session));
                Either::Right(Box::new(match session.alpn_protocol() {
                    Some(b"h2") => Either::Right(CoalescingWriter::new(socket)),
                    _ => {
                        session.set_buffer_limit(Some(MAX_WRITE));
                        Either::Left(socket)
                    }
                }))
            }
        };
        supervise(
            Box::pin(self.speak(socket, peer, deadline)),
            self.proxy.settings.stall_timeout,
        )
        .await;
        Some(())
    }

    async fn speak(&self, socket: Io, peer: ConnectionInfo, deadline: Instant) {
        let peer = Arc::new(peer);
        let service = service_fn(|request| respond(self.proxy.clone(), peer.clone(), request));
        let mut connection = pin!(
            self.http
                .serve_connection_with_upgrades(TokioIo::new(socket), service)
        );
        let unwanted = async {
            sleep_until(deadline).await;
            if peer.has_spoken.load(Relaxed) && peer.place.is_some() {
                pending().await
            }
        };
        let is_draining = tokio::select! {
            biased;
            _ = &mut connection => return,
            ending = seldom(peer.draining.run_until_cancelled(unwanted)) => ending.is_none(),
        };
        if is_draining {
            connection.as_mut().graceful_shutdown();
            let _ = connection.await;
        }
    }
}

async fn respond(
    proxy: Arc<Proxy>,
    peer: Arc<ConnectionInfo>,
    request: Request<Incoming>,
) -> Result<http::Response<StallGuard>, Infallible> {
    peer.has_spoken.store(true, Relaxed);
    // hyper's own limit is that of a buffer, which may have grown to twice what was asked for.
    let headers = request.headers().iter();
    let head: usize = headers
        .map(|(name, value)| name.as_str().len() + value.len())
        .sum();
    let client = proxy.traffic.client(request.headers(), peer.address);
    let response = match peer.place {
        None => turn_away(ApiError::TooManyConnections, request.version()),
        Some(_) if head > MAX_HEAD => turn_away(ApiError::HeadTooLarge, request.version()),
        Some(_) => proxy.handle(request.map(Body::new), &peer, &client).await,
    };
    Ok(response.map(|body| StallGuard { body, client }))
}

fn turn_away(refusal: ApiError, version: Version) -> Response {
    let mut response = refusal.into_marked_response();
    if version < Version::HTTP_2 {
        response
            .headers_mut()
            .insert(header::CONNECTION, HeaderValue::from_static("close"));
    }
    response
}
