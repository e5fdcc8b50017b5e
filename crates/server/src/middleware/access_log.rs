//! `--access-log`. A hit never reaches the apiserver's audit log, so this is its only record.

use crate::{Proxy, auth::Authorization, request::info::RequestInfo, request::outcome::Outcome};
use http::StatusCode;
use std::sync::Arc;

/// The target of its lines, which are written whatever the log's level.
pub const ACCESS_LOG: &str = "informerd::access";

/// Leaves out the query, whose selectors and commands may hold anything.
pub(crate) fn record(
    proxy: &Arc<Proxy>,
    call: &RequestInfo<'_>,
    outcome: Option<Outcome>,
    code: StatusCode,
) {
    let (proxy, caller, target) = (proxy.clone(), call.caller.clone(), call.path.clone());
    let (verb, peer) = (call.verb(), call.peer.address);
    let path = target.is_none().then(|| call.head.uri.path().to_owned());
    let decision = match (call.verdict.get(), code) {
        (_, StatusCode::UNAUTHORIZED) => "unauthenticated",
        (_, StatusCode::FORBIDDEN) => "denied",
        (Some(Authorization::Allowed(_)), _) => "allowed",
        // Other errors may come before the apiserver has looked at the caller.
        _ if matches!(code.as_u16(), 100..=304 | 404 | 409 | 410 | 422) => "allowed",
        _ => "none",
    };
    // Finding a token's user must not hold the response up.
    proxy.connections.clone().spawn(async move {
        let mut user = None;
        if let (Some(auth), Some(caller)) = (&proxy.auth, &caller) {
            let accepted = auth.knows(caller) || matches!(decision, "allowed" | "denied");
            user = auth.names.of(caller, accepted).await;
        }
        let target = target.as_ref();
        tracing::info!(
            target: ACCESS_LOG,
            user = user.as_deref(),
            impersonating = caller.as_ref().and_then(|it| it.impersonates()),
            peer = peer.map(tracing::field::display),
            verb,
            resource = target.map(|it| it.resource.qualified()),
            subresource = target.and_then(|it| it.subresource.as_deref()),
            namespace = target.and_then(|it| it.namespace.as_deref()),
            name = target.and_then(|it| it.name.as_deref()),
            path,
            decision,
            code = code.as_u16(),
            cache = outcome.map(Outcome::name),
            "access",
        );
    });
}
