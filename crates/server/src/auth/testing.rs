//! Callers and an upstream for unit tests on the paused clock.
//!
//! The caches follow an apiserver in memory. Reviews and forwarded requests go to a small server
//! on loopback, so the clock must not jump while they are under way: it moves only in [`pass`].

use super::{Authorizer, Caller, Credentials};
use crate::{
    limit::Limit,
    request::{ConnectionInfo, RequestInfo, StallLimit},
    settings::CallerAuth,
};
use http::{Request, Response, header};
use http_body_util::BodyExt;
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use informerd_cacher::{
    CacheLimits, Registry,
    testing::{Apiserver, SECOND, warm_pods},
};
use informerd_upstream::Upstream;
use parking_lot::{Mutex, MutexGuard};
use serde_json::{Value, json};
use std::{
    mem,
    sync::{Arc, mpsc},
    time::Duration,
};
use tokio::{
    net::TcpListener,
    task::{spawn_blocking, yield_now},
    time::advance,
};

/// How long a decision lasts.
pub(crate) const TTL: Duration = Duration::from_secs(10);

/// The tokens that upstream accepts.
const USERS: [&str; 2] = ["alice", "bob"];

pub(crate) struct TestCluster {
    /// It has the pods `a` and `b` in `shop`.
    pub(crate) apiserver: Apiserver,
    pub(crate) registry: Arc<Registry>,
    pub(crate) upstream: Upstream,
    script: Arc<Mutex<Script>>,
    _holds_clock: mpsc::Sender<()>,
}

/// How the server on loopback behaves.
#[derive(Default)]
pub(crate) struct Script {
    /// The reviews that it allows, such as `alice list default`. An absent namespace is `*`, and a
    /// name follows the namespace.
    pub(crate) rights: Vec<&'static str>,
    /// Every request fails with this code.
    pub(crate) failure: Option<u16>,
    /// It is another instance, whose cache answers with this code unless it is told `no-cache`.
    pub(crate) cached: Option<u16>,
    /// The reviews in the form of `rights`, and the other requests as `METHOD PATH`.
    requests: Vec<String>,
}

impl TestCluster {
    pub(crate) async fn start(limits: CacheLimits) -> Self {
        let apiserver = Apiserver::with_pods(&["a", "b"]);
        let registry = apiserver.registry_with(warm_pods(), limits).await;
        // tokio leaves a paused clock alone while a blocking task runs.
        let (holds_clock, held) = mpsc::channel();
        spawn_blocking(move || held.recv_timeout(60 * SECOND));

        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let script = Arc::<Mutex<Script>>::default();
        tokio::spawn(serve(listener, script.clone()));
        let config = kube::Config::new(url.parse().unwrap());
        Self {
            apiserver,
            registry,
            upstream: Upstream::from_config(config, limits.max_staleness)
                .await
                .unwrap(),
            script,
            _holds_clock: holds_clock,
        }
    }

    pub(crate) fn script(&self) -> MutexGuard<'_, Script> {
        self.script.lock()
    }

    /// The requests to the server on loopback since the last call.
    pub(crate) fn take_requests(&self) -> Vec<String> {
        mem::take(&mut self.script().requests)
    }

    pub(crate) async fn authorizer(&self) -> Arc<Authorizer> {
        let settings = CallerAuth {
            ttl: TTL,
            reauthorize_watches: TTL,
        };
        let authorizer = Authorizer::new(&self.upstream, self.registry.clone(), settings);
        authorizer.upstream_checks_callers().await.unwrap();
        self.take_requests();
        Arc::new(authorizer)
    }

    /// A request such as `GET /api/v1/pods`.
    pub(crate) fn request(&self, line: &str, headers: &[(&str, &str)]) -> Arc<RequestInfo> {
        let (method, url) = line.split_once(' ').unwrap();
        let request = Request::builder().method(method).uri(url);
        let request = headers
            .iter()
            .fold(request, |it, (name, value)| it.header(*name, *value));
        let connection = ConnectionInfo {
            address: None,
            draining: Default::default(),
            tasks: Default::default(),
            stall_limit: StallLimit {
                timeout_ms: Limit::default(),
                memory: self.registry.memory().clone(),
            },
            _permits: Box::new(()),
        };
        let (head, ()) = request.body(()).unwrap().into_parts();
        let parsed = RequestInfo::parse(head, connection.into(), false);
        Arc::new(parsed.map_err(|it| it.error).unwrap())
    }
}

/// A caller with this token, on a new connection.
pub(crate) fn caller(token: &str) -> Caller {
    let value = format!("Bearer {token}").parse().unwrap();
    let headers = [(header::AUTHORIZATION, value)].into_iter().collect();
    Arc::new(Credentials::new(None)).identify(&headers, None)
}

/// Moves the clock in steps, so that the reflectors keep up.
pub(crate) async fn pass(duration: Duration) {
    for _ in 0..duration.as_millis() / 100 {
        advance(SECOND / 10).await;
        yield_now().await;
    }
}

async fn serve(listener: TcpListener, script: Arc<Mutex<Script>>) {
    while let Ok((socket, _)) = listener.accept().await {
        let script = script.clone();
        let service = service_fn(move |request| respond(request, script.clone()));
        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(socket), service));
    }
}

async fn respond(
    request: Request<Incoming>,
    script: Arc<Mutex<Script>>,
) -> http::Result<Response<String>> {
    let (head, body) = request.into_parts();
    let body = body.collect().await.unwrap().to_bytes();
    let mut script = script.lock();
    let (mut response, mut answer) = (Response::builder(), json!({}));
    if head.uri.path().ends_with("reviews") {
        let token = head.headers.get(header::AUTHORIZATION);
        let token = token.and_then(|it| it.to_str().ok()?.strip_prefix("Bearer "));
        let user = match token {
            Some(user) if USERS.contains(&user) => user,
            None if head.uri.path().ends_with("/subjectaccessreviews") => "anonymous",
            None => {
                script.requests.push("anonymous may not ask".into());
                return response.status(403).body(answer.to_string());
            }
            Some(_) => return response.status(401).body(answer.to_string()),
        };
        let review = describe(user, &serde_json::from_slice(&body).unwrap());
        answer = json!({"status": {"allowed": script.rights.contains(&&*review)}});
        script.requests.push(review);
    } else {
        let is_strict = head.headers.contains_key(header::CACHE_CONTROL);
        let mark = if is_strict { " no-cache" } else { "" };
        script
            .requests
            .push(format!("{} {}{mark}", head.method, head.uri.path()));
        if let Some(code) = script.cached.filter(|_| !is_strict) {
            response = response
                .status(code)
                .header("cache-status", "informerd; hit");
        }
    }
    if let Some(code) = script.failure {
        response = response.status(code);
    }
    response.body(answer.to_string())
}

fn describe(user: &str, review: &Value) -> String {
    let attributes = &review["spec"]["resourceAttributes"];
    let text = |key: &str| attributes[key].as_str().filter(|it| !it.is_empty());
    let words = [
        Some(user),
        text("verb"),
        text("namespace").or(Some("*")),
        text("name"),
    ];
    Vec::from_iter(words.into_iter().flatten()).join(" ")
}
