//! informerd's own pages, under `/informerd/`.

mod metrics;
mod page;
mod status;
mod summary;

pub use self::{status::Status, summary::Table};

use crate::{Proxy, Response, auth::Verdict, call::Call, guards, refusal::Refusal};
use axum::{
    Router,
    body::Body,
    extract::State,
    response::{Html, IntoResponse, Redirect},
    routing::get,
};
use http::{HeaderValue, Request, StatusCode, header};
use informerd_cacher::Readiness;
use informerd_wire::Encoding;
use std::sync::Arc;
use tower::ServiceExt;

pub const STATUS_PATH: &str = "/informerd/status";
const LIVEZ: &str = "/informerd/livez";
const READYZ: &str = "/informerd/readyz";

#[derive(Clone)]
struct Visit {
    proxy: Arc<Proxy>,
    /// The visitor may know which types are cached, and what is wrong with them.
    trusted: bool,
}

pub(crate) fn owns(path: &str) -> bool {
    path == "/informerd" || path.starts_with("/informerd/")
}

pub(crate) fn is_probe(path: &str) -> bool {
    matches!(path, LIVEZ | READYZ)
}

pub(crate) async fn respond(proxy: &Arc<Proxy>, call: &Call<'_>) -> Response {
    let trusted = match admit(proxy, call).await {
        Ok(trusted) => trusted,
        Err(refusal) => return refusal.into_response(),
    };
    let pages = for_machines()
        .route(STATUS_PATH, get(status))
        .route("/informerd/", get(page))
        .route("/informerd", get(Redirect::permanent("/informerd/")));
    let (proxy, request) = (
        proxy.clone(),
        Request::from_parts(call.head.clone(), Body::empty()),
    );
    let Ok(mut response) = pages
        .with_state(Visit { proxy, trusted })
        .oneshot(request)
        .await;
    response.headers_mut().extend([
        (
            header::CONTENT_SECURITY_POLICY,
            HeaderValue::from_static(page::POLICY),
        ),
        (
            header::X_CONTENT_TYPE_OPTIONS,
            HeaderValue::from_static("nosniff"),
        ),
        (header::CACHE_CONTROL, HeaderValue::from_static("no-store")),
    ]);
    response
}

/// What `--admin-listen` serves, to anyone.
pub(crate) fn open_routes(proxy: Arc<Proxy>) -> Router {
    for_machines().with_state(Visit {
        proxy,
        trusted: false,
    })
}

fn for_machines() -> Router<Visit> {
    Router::new()
        .route(LIVEZ, get("ok\n"))
        .route(READYZ, get(readyz))
        .route("/informerd/metrics", get(metrics))
        .fallback(async || Refusal::NoSuchPage.into_response())
}

/// The probes are open to all. Any other page takes the right to get its path.
async fn admit(proxy: &Proxy, call: &Call<'_>) -> Result<bool, Refusal> {
    let (Some(auth), Some(caller)) = (&proxy.auth, &call.caller) else {
        return guards::check_origin(call).map(|()| true);
    };
    let may_get = async |path| {
        auth.upstream_check.passed().await.is_ok()
            && matches!(auth.authorize_page(caller, path).await, Verdict::Allowed(_))
    };
    match call.head.uri.path() {
        LIVEZ => Ok(false),
        READYZ => Ok(!caller.is_anonymous() && may_get(STATUS_PATH).await),
        path if may_get(path).await => Ok(true),
        _ => Err(Refusal::PageForbidden),
    }
}

async fn readyz(State(Visit { proxy, trusted }): State<Visit>) -> Response {
    let Readiness { ready, notes } = proxy.readiness(trusted).await;
    let (code, verdict) = match ready {
        _ if proxy.drain.has_begun() => (StatusCode::SERVICE_UNAVAILABLE, "draining"),
        true => (StatusCode::OK, "ok"),
        false => (StatusCode::SERVICE_UNAVAILABLE, "not ready"),
    };
    let lines = [verdict]
        .into_iter()
        .chain(notes.iter().map(String::as_str));
    let text: String = lines.flat_map(|line| [line, "\n"]).collect();
    (code, text).into_response()
}

async fn metrics(State(Visit { proxy, .. }): State<Visit>) -> Response {
    let text = metrics::render(&proxy)
        .await
        .expect("the names are constants");
    ([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], text).into_response()
}

async fn status(State(Visit { proxy, .. }): State<Visit>) -> Response {
    let json = serde_json::to_string_pretty(&Status::of(&proxy).await).expect("it has no map");
    (
        [(header::CONTENT_TYPE, Encoding::Json.media_type())],
        json + "\n",
    )
        .into_response()
}

async fn page(State(Visit { proxy, .. }): State<Visit>) -> Html<String> {
    Html(page::render(&Status::of(&proxy).await).into())
}
