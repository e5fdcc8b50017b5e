//! Faults of the apiserver, made by a relay that speaks HTTP.

use super::{
    Break, Pace, Seen, expiry,
    pace::paced,
    reflector::{Hold, ReflectorWatch},
};
use crate::{
    Client, Credentials, Kubeconfig, TcpFaultProxy,
    server::{Body, Server, json_response},
};
use anyhow::{Result, bail};
use bytes::Bytes;
use http::{Request, Response, StatusCode, header};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Incoming;
use parking_lot::Mutex;
use serde_json::json;
use std::{sync::Arc, time::Duration};
use tokio::sync::{broadcast, watch};

type Rule = Box<dyn FnMut(&Seen) -> Action + Send>;

/// Stands between informerd and an apiserver, records the requests and spoils some of them.
///
/// The relay answers pings itself, so while it holds events back informerd's connection stays alive
/// and its probes succeed. Requests without a token of their own run as the upstream client's user.
pub struct FaultyRelay {
    /// The network between informerd and the relay.
    pub network: TcpFaultProxy,
    server: Server,
    state: Arc<State>,
}

struct State {
    upstream: Mutex<Client>,
    new_rule: watch::Sender<()>,
    rule: Mutex<Rule>,
    expired_before: Mutex<u64>,
    log: Mutex<Vec<Seen>>,
    holds: watch::Sender<Vec<Hold>>,
    pace: watch::Sender<Pace>,
    dropped: Mutex<&'static [&'static str]>,
    breaks: broadcast::Sender<Break>,
}

#[derive(Clone, Copy, Debug)]
pub enum Action {
    Pass,
    /// Answers with this status.
    Refuse(u16),
    /// Answers 429, with this many seconds in `Retry-After`.
    Throttle(u64),
    /// Passes the request on, but answers with this status.
    MaskAnswer(u16),
    /// Passes the request on, then drops the connection.
    LoseAnswer,
    /// Keeps the request until there is a new rule, and then follows that.
    Park,
}

impl FaultyRelay {
    pub async fn start(upstream: Client) -> Result<Self> {
        let state = Arc::new(State {
            upstream: Mutex::new(upstream),
            new_rule: watch::Sender::new(()),
            rule: Mutex::new(Box::new(|_| Action::Pass)),
            expired_before: Mutex::new(0),
            log: Mutex::default(),
            holds: watch::Sender::default(),
            pace: watch::Sender::default(),
            dropped: Mutex::default(),
            breaks: broadcast::Sender::new(16),
        });
        let shared = state.clone();
        let server = Server::start(move |request| shared.clone().answer(request)).await?;
        let network = TcpFaultProxy::start(server.port).await?;
        Ok(Self {
            network,
            server,
            state,
        })
    }

    pub fn kubeconfig(&self, credentials: Credentials) -> Kubeconfig {
        Kubeconfig {
            server: format!("https://127.0.0.1:{}", self.network.port()),
            ca: Some(self.server.ca.clone()),
            credentials,
        }
    }

    /// Sends everything to another apiserver from now on.
    pub fn move_to(&self, upstream: Client) {
        self.route_to(upstream);
        self.network.cut();
    }

    /// Like [`move_to`](Self::move_to), but keeps the connections and their open watches.
    pub fn route_to(&self, upstream: Client) {
        *self.state.upstream.lock() = upstream;
    }

    pub fn set_rule(&self, rule: impl FnMut(&Seen) -> Action + Send + 'static) {
        *self.state.rule.lock() = Box::new(rule);
        self.state.new_rule.send_replace(());
    }

    pub fn clear_rule(&self) {
        self.set_rule(|_| Action::Pass);
    }

    /// Holds back the events of informerd's own watches of `resource`, or of all if it is empty.
    pub fn hold(&self, resource: &str) {
        self.hold_from(resource, &[]);
    }

    /// Like [`hold`](Self::hold), but lets events pass until one contains all `markers`.
    pub fn hold_from(&self, resource: &str, markers: &[&str]) {
        let markers = markers.iter().map(ToString::to_string).collect();
        let resource = resource.to_owned();
        self.state.holds.send_modify(|holds| {
            holds.retain(|hold| hold.resource != resource);
            holds.push(Hold { resource, markers });
        });
    }

    /// Drops the small JSON events that contain one of `markers` from the watches that open later.
    pub fn drop_events(&self, markers: &'static [&'static str]) {
        *self.state.dropped.lock() = markers;
    }

    pub fn release(&self) {
        self.state.holds.send_modify(Vec::clear);
    }

    /// Applies to the responses that are open now too.
    pub fn set_pace(&self, pace: Pace) {
        self.state.pace.send_replace(pace);
    }

    /// Ends each of informerd's own watches that is open now.
    pub fn break_reflectors(&self, how: Break) {
        // Sending fails only if no watch is open.
        let _ = self.state.breaks.send(how);
    }

    /// From now on, a watch from an earlier version gets the apiserver's 410.
    pub fn expire_before(&self, version: u64) {
        *self.state.expired_before.lock() = version;
    }

    /// The requests since the last call to [`forget`](Self::forget) that `wanted` accepts.
    pub fn seen(&self, wanted: impl Fn(&Seen) -> bool) -> Vec<Seen> {
        let log = self.state.log.lock();
        log.iter().filter(|seen| wanted(seen)).cloned().collect()
    }

    pub fn forget(&self) {
        self.state.log.lock().clear();
    }
}

impl State {
    async fn answer(self: Arc<Self>, request: Request<Incoming>) -> Result<Response<Body>> {
        let seen = Seen::new(&request);
        self.log.lock().push(seen.clone());

        let mut pace = self.pace.subscribe();
        pace.wait_for(|pace| *pace != Pace::Frozen).await?;
        let mut rules = self.new_rule.subscribe();
        loop {
            let action = (self.rule.lock())(&seen);
            match action {
                Action::Park => rules.changed().await?,
                Action::Pass => return self.pass(&seen, request).await,
                Action::Refuse(code) => return status(code, None),
                Action::Throttle(seconds) => return status(429, Some(seconds)),
                Action::MaskAnswer(code) => {
                    self.swallow(&seen, request).await?;
                    return status(code, None);
                }
                Action::LoseAnswer => {
                    self.swallow(&seen, request).await?;
                    bail!("lost on purpose");
                }
            }
        }
    }

    async fn swallow(&self, seen: &Seen, request: Request<Incoming>) -> Result<()> {
        self.pass(seen, request).await?.collect().await?;
        // Time for the reference watch to see that the write came before its failure.
        tokio::time::sleep(Duration::from_millis(20)).await;
        Ok(())
    }

    async fn pass(&self, seen: &Seen, request: Request<Incoming>) -> Result<Response<Body>> {
        let reflector =
            (seen.own && seen.is_watch() && !seen.is_empty_stream()).then(|| ReflectorWatch {
                path: seen.path().to_owned(),
                holds: self.holds.subscribe(),
                breaks: self.breaks.subscribe(),
            });
        let (head, body) = request.into_parts();
        let mut headers = head.headers.clone();
        headers.remove(header::HOST);
        headers.remove(header::TRANSFER_ENCODING);
        let upstream = self.upstream.lock().with_headers(headers);
        let expired_before = *self.expired_before.lock();
        if seen.resumes_from().is_some_and(|it| it < expired_before) {
            let accept = head.headers.get(header::ACCEPT);
            return expiry::watch(accept.map_or(Ok(""), |it| it.to_str())?);
        }
        let body = body.collect().await?.to_bytes();
        let Ok(mut response) = upstream.open(head.method, &seen.uri, body).await else {
            return status(502, None);
        };
        response.headers_mut().remove(header::TRANSFER_ENCODING);
        let dropped = *self.dropped.lock();
        Ok(response.map(|body| {
            let is_reflector = reflector.is_some();
            let body = match reflector {
                Some(reflector) => StreamBody::new(reflector.relay(body)).boxed_unsync(),
                None => body.map_err(Into::into).boxed_unsync(),
            };
            let body = paced(body, is_reflector, self.pace.subscribe());
            match seen.is_watch() && !dropped.is_empty() {
                true => body
                    .map_frame(move |it| it.map_data(|it| without_lines(&it, dropped)))
                    .boxed_unsync(),
                false => body,
            }
        }))
    }
}

fn without_lines(chunk: &[u8], markers: &[&str]) -> Bytes {
    let is_kept = |line: &&[u8]| {
        markers
            .iter()
            .all(|it| memchr::memmem::find(line, it.as_bytes()).is_none())
    };
    chunk
        .split_inclusive(|byte| *byte == b'\n')
        .filter(is_kept)
        .flatten()
        .copied()
        .collect()
}

fn status(code: u16, retry_after: Option<u64>) -> Result<Response<Body>> {
    let reason = StatusCode::from_u16(code)?.canonical_reason();
    let status = json!({
        "kind": "Status",
        "apiVersion": "v1",
        "metadata": {},
        "status": "Failure",
        "message": "injected by the relay",
        "reason": reason.unwrap_or_default().replace(' ', ""),
        "code": code,
    });
    let mut response = json_response(code, &status)?;
    if let Some(seconds) = retry_after {
        response
            .headers_mut()
            .insert(header::RETRY_AFTER, seconds.into());
    }
    Ok(response)
}
