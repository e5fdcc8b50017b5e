//! informerd's own pages, under `/informerd/`.

use crate::{Proxy, Response, auth::Verdict, call::Call, guards, refusal::Refusal};
use axum::{Router, body::Body, extract::State, response::IntoResponse, routing::get};
use http::{Request, StatusCode};
use informerd_cache::Readiness;
use std::sync::Arc;
use tower::ServiceExt;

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
    let proxy = proxy.clone();
    let router = Router::new()
        .route(LIVEZ, get("ok\n"))
        .route(READYZ, get(readyz))
        .fallback(async || Refusal::NoSuchPage.into_response())
        .with_state(Visit { proxy, trusted });
    let Ok(response) = router
        .oneshot(Request::from_parts(call.head.clone(), Body::empty()))
        .await;
    response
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
        READYZ => Ok(!caller.is_anonymous() && may_get("/informerd/status").await),
        path if may_get(path).await => Ok(true),
        _ => Err(Refusal::PageForbidden),
    }
}

async fn readyz(State(Visit { proxy, trusted }): State<Visit>) -> Response {
    let Readiness {
        mut ready,
        mut notes,
    } = proxy.registry.readiness();
    notes.retain(|_| trusted);
    if let Some(auth) = &proxy.auth
        && let Err(cause) = auth.upstream_check.passed().await
    {
        ready = false;
        notes.push(cause.to_string());
    }
    let (code, verdict) = match ready {
        _ if proxy.draining.is_cancelled() => (StatusCode::SERVICE_UNAVAILABLE, "draining"),
        true => (StatusCode::OK, "ok"),
        false => (StatusCode::SERVICE_UNAVAILABLE, "not ready"),
    };
    let lines = [verdict]
        .into_iter()
        .chain(notes.iter().map(String::as_str));
    let text: String = lines.flat_map(|line| [line, "\n"]).collect();
    (code, text).into_response()
}
