//! The HTTP/2 connections of informerd's own reads.
//!
//! hyper's pool has one connection for each server, and queues a request when that has no stream
//! to spare. A watch keeps its stream for up to an hour, so this pool dials again, as Go does.

use crate::{
    ConnectError, Error, Heartbeat,
    connect::{self, CONNECT_TIMEOUT, Connector, IDLE_TIMEOUT},
    response::ResponseBody,
};
use bytes::Bytes;
use futures_util::{
    FutureExt,
    future::{BoxFuture, Shared},
    stream,
};
use h2::{Ping, PingPong, RecvStream, client::SendRequest};
use http::{Request, Response, Uri, Version};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;
use hyper_util::{client::legacy::connect::Connection as _, rt::TokioIo};
use parking_lot::Mutex;
use std::{
    future::poll_fn,
    sync::{Arc, Weak},
    task::Poll,
    time::Duration,
};
use tokio::{
    runtime::Handle,
    time::{Instant, sleep, timeout},
};
use tokio_util::{io::InspectReader, sync::CancellationToken};
use tower::ServiceExt;

/// How much of a watch upstream may send ahead of its reader. That much stays allocated.
const STREAM_WINDOW: u32 = 1 << 20;
const CONNECTION_WINDOW: u32 = 5 << 20;
const MAX_HEADER_BYTES: u32 = 256 << 10;
/// A connection that breaks takes no more watches than this with it.
const MAX_STREAMS: usize = 64;

pub(crate) struct Pool {
    connector: Connector,
    url: Uri,
    max_staleness: Duration,
    /// The runtime on which connections are dialled and read.
    runtime: Handle,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    connections: Vec<Arc<Connection>>,
    /// The dial in progress, which all who need a stream wait for.
    dialing: Option<Shared<BoxFuture<'static, Result<CancellationToken, Error>>>>,
    server_lacks_http2: bool,
}

struct Connection {
    sender: Mutex<SendRequest<Bytes>>,
    heartbeat: Heartbeat,
    usage: Mutex<Usage>,
    /// Cancelled once the connection takes no new streams. Its open ones may go on.
    retired: CancellationToken,
}

struct Usage {
    leases: usize,
    last_returned: Instant,
}

/// One of the streams that a connection's server allows.
pub(crate) struct Lease(Arc<Connection>);

impl Pool {
    pub(crate) fn new(connector: &Connector, url: Uri, max_staleness: Duration) -> Self {
        Self {
            state: Arc::new(Mutex::new(State {
                server_lacks_http2: url.scheme_str() != Some("https"),
                ..State::default()
            })),
            connector: connector.clone(),
            url,
            max_staleness,
            runtime: Handle::current(),
        }
    }

    /// Returns `None` if the server doesn't speak HTTP/2.
    pub(crate) async fn checkout(&self) -> Result<Option<Lease>, Error> {
        loop {
            let dialing = {
                let mut state = self.state.lock();
                state.connections.retain(|it| it.is_usable());
                match state.connections.iter().find_map(Connection::lease) {
                    Some(lease) => return Ok(Some(lease)),
                    None if state.server_lacks_http2 => return Ok(None),
                    None => state
                        .dialing
                        .get_or_insert_with(|| self.dial().shared())
                        .clone(),
                }
            };
            if dialing.await?.is_cancelled() {
                return Err(Error::Connect("the server closed a new connection".into()));
            }
        }
    }

    /// Returns the token that says whether the new connection has been retired.
    fn dial(&self) -> BoxFuture<'static, Result<CancellationToken, Error>> {
        let socket = self
            .connector
            .dial(Version::HTTP_2)
            .oneshot(self.url.clone());
        let (state, max_staleness) = (self.state.clone(), self.max_staleness);
        let connect = async move {
            let socket = socket.await.map_err(|error| ConnectError::new(&*error))?;
            if !socket.connected().is_negotiated_h2() {
                return Ok(None);
            }
            let handshake = timeout(CONNECT_TIMEOUT, Connection::open(socket, max_staleness));
            handshake
                .await
                .map_err(|_| "the server allows no streams")?
                .map(Some)
        };
        let task = self.runtime.spawn(async move {
            let connected = connect.await.map_err(Error::Connect);
            let mut state = state.lock();
            state.dialing = None;
            let connection = connected?;
            state.server_lacks_http2 = connection.is_none();
            state.connections.extend(connection.clone());
            Ok(connection.map(|it| it.retired.clone()).unwrap_or_default())
        });
        let ended = |error: tokio::task::JoinError| Err(Error::Connect(ConnectError::new(&error)));
        task.map(move |result| result.unwrap_or_else(ended)).boxed()
    }
}

impl Connection {
    async fn open(
        socket: connect::Connection,
        max_staleness: Duration,
    ) -> Result<Arc<Self>, ConnectError> {
        let heartbeat = Heartbeat::new();
        let on_read = heartbeat.clone();
        let socket = InspectReader::new(TokioIo::new(socket), move |bytes: &[u8]| {
            if !bytes.is_empty() {
                on_read.beat();
            }
        });
        let handshake = h2::client::Builder::new()
            .enable_push(false)
            .initial_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .max_header_list_size(MAX_HEADER_BYTES)
            .initial_max_send_streams(0)
            .handshake(socket);
        let (sender, mut driver) = handshake.await.map_err(|error| ConnectError::new(&error))?;
        // The server's first frame says how many streams it allows.
        let settings = poll_fn(|cx| match driver.poll_unpin(cx) {
            Poll::Ready(Ok(())) => Poll::Ready(Err("the server closed the connection".into())),
            Poll::Ready(Err(error)) => Poll::Ready(Err(ConnectError::new(&error))),
            Poll::Pending if sender.current_max_send_streams() > 0 => Poll::Ready(Ok(())),
            Poll::Pending => Poll::Pending,
        });
        settings.await?;
        let connection = Arc::new(Self {
            sender: Mutex::new(sender),
            heartbeat: heartbeat.clone(),
            usage: Mutex::new(Usage {
                leases: 0,
                last_returned: Instant::now(),
            }),
            retired: CancellationToken::new(),
        });
        let pings = driver
            .ping_pong()
            .expect("nothing else has taken the pings");
        let (retired, weak) = (connection.retired.clone(), Arc::downgrade(&connection));
        tokio::spawn(async move {
            let _retired = retired.drop_guard();
            tokio::select! {
                biased;
                _ = driver => {}
                () = keep_alive(pings, &heartbeat, max_staleness) => {}
                () = until_idle(weak) => {}
            }
        });
        Ok(connection)
    }

    fn is_usable(&self) -> bool {
        !self.retired.is_cancelled() && !self.heartbeat.awake.is_over()
    }

    fn lease(self: &Arc<Self>) -> Option<Lease> {
        let allowed = self.sender.lock().current_max_send_streams();
        let mut usage = self.usage.lock();
        (usage.leases < allowed.min(MAX_STREAMS)).then(|| {
            usage.leases += 1;
            Lease(self.clone())
        })
    }
}

/// Pings a silent server. Returns once it has been silent for most of `max_staleness`, or earlier
/// if the connection has ended. Few connections survive a sleep of the machine, so none is kept.
async fn keep_alive(mut pings: PingPong, heartbeat: &Heartbeat, max_staleness: Duration) {
    loop {
        heartbeat.silent_for(max_staleness / 4).await;
        if heartbeat.awake.is_over() {
            return;
        }
        let mut pong = std::pin::pin!(pings.ping(Ping::opaque()));
        // The answer may queue behind much data, which shows as well that the server is alive.
        loop {
            let heard = heartbeat.last();
            match timeout(max_staleness / 2, &mut pong).await {
                Ok(Ok(_)) => break,
                Err(_) if heartbeat.last() > heard => {}
                _ => return,
            }
        }
    }
}

async fn until_idle(connection: Weak<Connection>) {
    loop {
        sleep(IDLE_TIMEOUT).await;
        let is_idle = |it: Arc<Connection>| {
            let usage = it.usage.lock();
            usage.leases == 0 && usage.last_returned.elapsed() >= IDLE_TIMEOUT
        };
        if connection.upgrade().is_none_or(is_idle) {
            return;
        }
    }
}

impl Lease {
    /// The response has the connection's [`Heartbeat`] as an extension.
    pub(crate) async fn send(
        self,
        request: Request<()>,
    ) -> Result<Response<ResponseBody>, h2::Error> {
        let sender = self.0.sender.lock().clone();
        let exchange = async { sender.ready().await?.send_request(request, true)?.0.await };
        let mut response = exchange.await.inspect_err(|error| {
            if !error.is_reset() {
                self.0.retired.cancel();
            }
        })?;
        response.extensions_mut().insert(self.0.heartbeat.clone());
        Ok(response.map(|body| self.body(body)))
    }

    fn body(self, mut data: RecvStream) -> ResponseBody {
        let frames = stream::poll_fn(move |cx| {
            let _lease = &self;
            data.poll_data(cx).map(|next| {
                next.map(|chunk| {
                    let chunk = chunk?;
                    data.flow_control().release_capacity(chunk.len())?;
                    Ok(Frame::data(chunk))
                })
            })
        });
        StreamBody::new(frames).boxed_unsync()
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let mut usage = self.0.usage.lock();
        usage.leases -= 1;
        usage.last_returned = Instant::now();
    }
}
