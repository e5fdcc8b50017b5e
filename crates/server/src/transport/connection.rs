//! Speaks HTTP on one connection.

use super::{
    ClientChain, Connections, Tls,
    coalesce::CoalescingWriter,
    connections::Excess,
    listener::{Socket, adopt},
    local_user::{self, Stranger},
    stall::{StallGuard, Supervisor, supervise},
};
use crate::request::{ApiError, ConnectionInfo, LIVEZ_PATH, READYZ_PATH};
use axum::body::Body;
use bytes::Bytes;
use futures_util::{TryFutureExt, future};
use http::{HeaderValue, Request, Response, StatusCode, Version, header};
use hyper::{body::Incoming, service::service_fn};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    server::conn::auto,
};
use std::{
    convert::Infallible,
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
use tower::{Service, ServiceExt};

const MAX_HEAD_BYTES: usize = 256 << 10;
/// hyper's default of 100 is too few for a caller who impersonates many groups.
const MAX_HEADERS: usize = 1024;
/// hyper gathers up to `MAX_HEAD_BYTES` and a chunk of an HTTP/1.1 body, which should take one write.
const MAX_WRITE_BYTES: usize = 384 << 10;
/// The time for the TLS handshake and the head of the first request.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// The apiserver's own timeout, which also bounds the head of each later request.
const IDLE_TIMEOUT: Duration = Duration::from_secs(90);
const PING_INTERVAL: Duration = Duration::from_secs(30);
const MAX_STREAMS: u32 = 250;
/// The memory of a connection that keeps up with its responses.
const PLAIN_BYTES: usize = 24 << 10;
const TLS_BYTES: usize = 40 << 10;
/// How many connections over the limit are told so. Further ones are closed.
const MAX_EXCESS_CONNECTIONS: usize = 256;

type Io = Either<Socket, Box<Either<TlsStream<Socket>, CoalescingWriter<TlsStream<Socket>>>>>;

/// Makes the service for one connection, given the certificates that its client has presented.
pub(crate) trait MakeService: Send + Sync + 'static {
    type Body: http_body::Body<Data = Bytes, Error = axum::Error>
        + From<Body>
        + Send
        + Unpin
        + 'static;
    type Service: Service<Request<Body>, Response = Response<Self::Body>, Error = Infallible, Future: Send>
        + Clone
        + Send
        + Sync
        + 'static;

    fn make(&self, connection: Arc<ConnectionInfo>, chain: Option<ClientChain>) -> Self::Service;
}

impl<F, S, B> MakeService for F
where
    F: Fn(Arc<ConnectionInfo>, Option<ClientChain>) -> S + Send + Sync + 'static,
    S: Service<Request<Body>, Response = Response<B>, Error = Infallible, Future: Send>
        + Clone
        + Send
        + Sync
        + 'static,
    B: http_body::Body<Data = Bytes, Error = axum::Error> + From<Body> + Send + Unpin + 'static,
{
    type Body = B;
    type Service = S;

    fn make(&self, connection: Arc<ConnectionInfo>, chain: Option<ClientChain>) -> S {
        self(connection, chain)
    }
}

/// Why the requests of a connection are refused.
enum Refusal {
    /// The connection is beyond the limits.
    Excess(Excess),
    Stranger(Stranger),
}

/// Gives each socket a task that speaks HTTP on it.
pub(super) struct Acceptor<M> {
    make_service: M,
    connections: Arc<Connections>,
    tls: Option<Arc<Tls>>,
    /// Only informerd's own user and root are answered.
    is_private: bool,
    http: auto::Builder<Supervisor>,
    excess: Semaphore,
}

impl<M: MakeService> Acceptor<M> {
    pub(super) fn new(
        make_service: M,
        connections: Arc<Connections>,
        tls: Option<Arc<Tls>>,
        is_private: bool,
    ) -> Self {
        let mut http = auto::Builder::new(Supervisor(connections.stall_limit.clone()));
        http.http1()
            .timer(TokioTimer::new())
            .header_read_timeout(IDLE_TIMEOUT)
            .max_headers(MAX_HEADERS)
            .max_buf_size(MAX_HEAD_BYTES);
        http.http2()
            .timer(TokioTimer::new())
            .keep_alive_interval(PING_INTERVAL)
            .max_concurrent_streams(MAX_STREAMS)
            .max_header_list_size(MAX_HEAD_BYTES as u32)
            .max_send_buf_size(MAX_HEAD_BYTES);
        Self {
            make_service,
            connections,
            tls,
            is_private,
            http,
            excess: Semaphore::new(MAX_EXCESS_CONNECTIONS),
        }
    }

    pub(super) fn spawn(
        self: &Arc<Self>,
        socket: Socket,
        address: Option<IpAddr>,
        thread: Arc<Handle>,
    ) {
        let bytes = self.tls.as_ref().map_or(PLAIN_BYTES, |_| TLS_BYTES);
        let permit = self.connections.admit(bytes);
        let excess = permit.as_ref().err().copied();
        let connection = Arc::new(ConnectionInfo {
            address,
            draining: self.connections.drain_token(),
            tasks: self.connections.tasks.clone(),
            stall_limit: self.connections.stall_limit.clone(),
            _permits: Box::new((permit, thread.clone())),
        });
        let acceptor = self.clone();
        let task = async move { acceptor.run(socket, connection, excess).await };
        self.connections.tasks.spawn_on(task, &thread);
    }

    async fn run(
        &self,
        socket: Socket,
        connection: Arc<ConnectionInfo>,
        excess: Option<Excess>,
    ) -> Option<()> {
        let _excess = excess.map(|_| self.excess.try_acquire()).transpose().ok()?;
        let refusal = match &socket {
            Either::Left(socket) if self.is_private => local_user::check(socket).await.err(),
            _ => None,
        };
        let refusal = refusal
            .map(Refusal::Stranger)
            .or(excess.map(Refusal::Excess));
        let deadline = Instant::now() + HANDSHAKE_TIMEOUT;
        let handshake = Box::pin(timeout_at(deadline, self.handshake(socket)));
        let (socket, chain) = handshake.await.ok()??;
        let service = self.make_service.make(connection.clone(), chain);
        let http = self.serve_http(socket, &connection, service, refusal, deadline);
        supervise(Box::pin(http), connection.stall_limit.clone()).await;
        Some(())
    }

    async fn handshake(&self, socket: Socket) -> Option<(Io, Option<ClientChain>)> {
        let socket = adopt(socket).ok()?;
        let Some(tls) = &self.tls else {
            return Some((Either::Left(socket), None));
        };
        let accepted = tls.acceptor().accept(socket).await;
        let mut socket = accepted
            .inspect_err(|error| tracing::debug!(%error, "TLS failed"))
            .ok()?;
        let (_, session) = socket.get_mut();
        let chain = ClientChain::of(session, tls);
        let socket = match session.alpn_protocol() {
            Some(b"h2") => Either::Right(CoalescingWriter::new(socket)),
            _ => {
                session.set_buffer_limit(Some(MAX_WRITE_BYTES));
                Either::Left(socket)
            }
        };
        Some((Either::Right(Box::new(socket)), chain))
    }

    /// A connection that is refused is closed at `deadline`. So is a connection that has sent no request
    /// by then.
    async fn serve_http(
        &self,
        socket: Io,
        connection: &ConnectionInfo,
        service: M::Service,
        refusal: Option<Refusal>,
        deadline: Instant,
    ) {
        let saw_request = AtomicBool::new(false);
        let respond = service_fn(|request: Request<Incoming>| {
            saw_request.store(true, Relaxed);
            let response = match admit(&request, refusal.as_ref()) {
                Ok(()) => future::Either::Left(service.clone().oneshot(request.map(Body::new))),
                Err(error) => future::Either::Right(future::ok(refuse(error, request.version()))),
            };
            response.map_ok(|response| response.map(StallGuard))
        });
        let mut http = pin!(
            self.http
                .serve_connection_with_upgrades(TokioIo::new(socket), respond)
        );
        let unwanted = async {
            sleep_until(deadline).await;
            if saw_request.load(Relaxed) && refusal.is_none() {
                future::pending().await
            }
        };
        let is_draining = tokio::select! {
            biased;
            _ = &mut http => return,
            ended = connection.draining.run_until_cancelled(unwanted) => ended.is_none(),
        };
        if is_draining {
            http.as_mut().graceful_shutdown();
            let _ = http.await;
        }
    }
}

fn admit(request: &Request<Incoming>, refusal: Option<&Refusal>) -> Result<(), ApiError> {
    match refusal {
        Some(Refusal::Stranger(stranger)) => {
            return Err(ApiError::forbidden(format_args!(
                "without --allow-local-users, only informerd's own user and root are answered, and {stranger}"
            )));
        }
        // A failed liveness probe would restart an instance that is only full.
        Some(Refusal::Excess(excess))
            if ![LIVEZ_PATH, READYZ_PATH].contains(&request.uri().path()) =>
        {
            return Err(ApiError::unavailable(excess));
        }
        _ => {}
    }
    // hyper's own limit is that of a buffer, which may have grown to twice what was asked for.
    let headers = request.headers().iter();
    if headers
        .map(|(name, value)| name.as_str().len() + value.len())
        .sum::<usize>()
        > MAX_HEAD_BYTES
    {
        let message = format!("the headers may have {MAX_HEAD_BYTES} bytes at most");
        return Err(ApiError::new(
            StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE,
            message,
        ));
    }
    Ok(())
}

fn refuse<B: From<Body>>(error: ApiError, version: Version) -> Response<B> {
    let mut response = error.into_refusal();
    if version < Version::HTTP_2 {
        response
            .headers_mut()
            .insert(header::CONNECTION, HeaderValue::from_static("close"));
    }
    response.map(B::from)
}
