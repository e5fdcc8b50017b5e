//! The guards of shared mode. Every caller acts as informerd there, and any local process, or any
//! page in a local browser, can reach the port.

use crate::{Proxy, request::error::ApiError, request::info::RequestInfo};
use http::{Method, header, uri::Authority};
use informerd_wire::path::{ResourcePath, resolves_ambiguously};
use std::net::IpAddr;

/// Keeps other sites' pages out. The `Host` gives away one that has rebound its name to this
/// machine, and CORS doesn't cover WebSockets.
pub(crate) fn check_origin(call: &RequestInfo<'_>) -> Result<(), ApiError> {
    let host = match call.head.uri.authority() {
        Some(authority) => authority.as_str().as_bytes(),
        None => call.header(header::HOST),
    };
    if call.peer.address.is_some() && !is_local(host) {
        return Err(ApiError::ForeignHost);
    }
    for origin in call.head.headers.get_all(header::ORIGIN) {
        let site = ["http://", "https://"]
            .iter()
            .find_map(|it| origin.as_bytes().strip_prefix(it.as_bytes()));
        if !site.is_some_and(|site| site.eq_ignore_ascii_case(host)) {
            return Err(ApiError::ForeignPage("Origin"));
        }
    }
    match call.header("sec-fetch-site") {
        b"" | b"none" | b"same-origin" => Ok(()),
        _ => Err(ApiError::ForeignPage("Sec-Fetch-Site")),
    }
}

fn is_local(host: &[u8]) -> bool {
    Authority::try_from(host).is_ok_and(|authority| {
        let name = authority.host().trim_matches(['[', ']']);
        name.eq_ignore_ascii_case("localhost")
            || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    })
}

/// Limits what a caller may do with informerd's identity.
pub(crate) async fn check_access(proxy: &Proxy, call: &RequestInfo<'_>) -> Result<(), ApiError> {
    if call
        .head
        .headers
        .keys()
        .any(|name| name.as_str().starts_with("impersonate-"))
    {
        return Err(ApiError::Impersonation);
    }
    if proxy.settings.allow_writes {
        return Ok(());
    }
    if call.upgrades() && !call.is_watch() {
        return Err(ApiError::NeedsWrites("an upgrade other than a watch"));
    }
    check_path(proxy, &call.head.method, call.path.as_ref()).await?;
    if !call.path.as_ref().is_some_and(|path| path.regular) {
        let resolved = ResourcePath::parse_resolved(call.head.uri.path());
        check_path(proxy, &call.head.method, resolved.as_ref()).await?;
    }
    if resolves_ambiguously(call.head.uri.path()) {
        return Err(ApiError::ParentSegment);
    }
    Ok(())
}

async fn check_path(
    proxy: &Proxy,
    method: &Method,
    path: Option<&ResourcePath>,
) -> Result<(), ApiError> {
    let reviews = method == Method::POST && path.is_some_and(is_self_review);
    if !matches!(*method, Method::GET | Method::HEAD) && !reviews {
        return Err(ApiError::NeedsWrites(
            "any request but a read or a self review",
        ));
    }
    let Some(ResourcePath {
        resource,
        subresource,
        ..
    }) = path
    else {
        return Ok(());
    };
    if !matches!(
        subresource.as_deref(),
        None | Some("status" | "scale" | "log")
    ) {
        return Err(ApiError::NeedsWrites(
            "any subresource but status, scale and log",
        ));
    }
    if resource.holds_secrets()
        && !proxy.settings.allow_secrets
        && !proxy.registry.is_named(resource).await
    {
        return Err(ApiError::NeedsSecrets);
    }
    Ok(())
}

fn is_self_review(path: &ResourcePath) -> bool {
    path.name.is_none()
        && matches!(
            (&*path.resource.group, &*path.resource.plural),
            ("authentication.k8s.io", "selfsubjectreviews")
                | (
                    "authorization.k8s.io",
                    "selfsubjectaccessreviews" | "selfsubjectrulesreviews"
                )
        )
}
