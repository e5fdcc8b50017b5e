//! The guards of shared mode. Every caller acts as informerd there, and any local process, or any
//! page in a local browser, can reach the port.

use crate::request::{ApiError, ConnectionInfo, RequestInfo, dry_run_of};
use axum::body::{Body, to_bytes};
use http::{HeaderValue, Method, header, request::Parts, uri::Authority};
use informerd_cacher::Catalog;
use informerd_wire::{
    GroupVersionResource,
    path::{ResourcePath, resolves_ambiguously},
};
use std::{mem, net::IpAddr, sync::Arc, time::Duration};
use tokio::time::timeout;

/// The options of a DELETE are a hundred bytes or so, and come with its headers.
const MAX_OPTIONS_BYTES: usize = 1024;
const OPTIONS_TIMEOUT: Duration = Duration::from_secs(5);

pub(crate) struct SharedModeGuard {
    pub(crate) catalog: Arc<Catalog>,
    pub(crate) allow_writes: bool,
    pub(crate) allow_secrets: bool,
}

/// Keeps other sites' pages out. The `Host` gives away one that has rebound its name to this
/// machine, and CORS doesn't cover WebSockets.
pub(crate) fn check_origin(head: &Parts, connection: &ConnectionInfo) -> Result<(), ApiError> {
    let first = |name: &str| {
        head.headers
            .get(name)
            .map_or(&[][..], HeaderValue::as_bytes)
    };
    let host = match head.uri.authority() {
        Some(authority) => authority.as_str().as_bytes(),
        None => first("host"),
    };
    if connection.address.is_some() && !is_local(host) {
        return Err(ApiError::forbidden(
            "the Host header must name this machine: localhost, or a loopback address",
        ));
    }
    for origin in head.headers.get_all(header::ORIGIN) {
        let site = ["http://", "https://"]
            .iter()
            .find_map(|it| origin.as_bytes().strip_prefix(it.as_bytes()));
        if !site.is_some_and(|site| site.eq_ignore_ascii_case(host)) {
            return Err(foreign_page("Origin"));
        }
    }
    match first("sec-fetch-site") {
        b"" | b"none" | b"same-origin" => Ok(()),
        _ => Err(foreign_page("Sec-Fetch-Site")),
    }
}

pub(crate) fn check_no_impersonation(request: &RequestInfo) -> Result<(), ApiError> {
    let mut names = request.head.headers.keys();
    match names.any(|name| name.as_str().starts_with("impersonate-")) {
        true => Err(ApiError::forbidden("impersonation needs --auth caller")),
        false => Ok(()),
    }
}

fn is_local(host: &[u8]) -> bool {
    Authority::try_from(host).is_ok_and(|authority| {
        let name = authority.host().trim_matches(['[', ']']);
        name.eq_ignore_ascii_case("localhost")
            || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    })
}

fn foreign_page(header: &str) -> ApiError {
    ApiError::forbidden(format_args!(
        "the {header} header shows that another site's page sent this request"
    ))
}

fn needs_writes(what: &str) -> ApiError {
    ApiError::forbidden(format_args!(
        "{what} needs --allow-writes, which is `allowWrites: true` in a configuration file"
    ))
}

pub(crate) fn parent_segment() -> ApiError {
    ApiError::forbidden("a path with a `..` segment could lead elsewhere behind a gateway")
}

impl SharedModeGuard {
    /// Limits what a caller may do with informerd's identity.
    pub(crate) async fn check(
        &self,
        request: &RequestInfo,
        body: &mut Body,
    ) -> Result<(), ApiError> {
        check_origin(&request.head, &request.connection)?;
        check_no_impersonation(request)?;
        if self.allow_writes {
            return Ok(());
        }
        let Err(refusal) = self.check_limited(request).await else {
            return Ok(());
        };
        let dry_run = async {
            let path = find_dry_run(request, body).await.ok_or(refusal)?;
            self.check_dry_run(&path.resource).await
        };
        Box::pin(dry_run).await
    }

    async fn check_limited(&self, request: &RequestInfo) -> Result<(), ApiError> {
        let Parts { method, uri, .. } = &request.head;
        if request.upgrades() && !request.is_watch() {
            return Err(needs_writes("an upgrade other than a watch"));
        }
        self.check_path(method, request.path.as_ref()).await?;
        if !request.path.as_ref().is_some_and(|path| path.regular) {
            let resolved = ResourcePath::parse_resolved(uri.path());
            self.check_path(method, resolved.as_ref()).await?;
        }
        if resolves_ambiguously(uri.path()) {
            return Err(parent_segment());
        }
        Ok(())
    }

    /// Whether this is a type of Secrets that the operator has not allowed callers to read.
    pub(crate) async fn hides(&self, resource: &GroupVersionResource) -> bool {
        resource.holds_secrets() && !self.allow_secrets && !self.catalog.is_named(resource).await
    }

    async fn check_path(
        &self,
        method: &Method,
        path: Option<&ResourcePath>,
    ) -> Result<(), ApiError> {
        if !is_read(method, path) {
            self.check_write(method, path).await?;
        }
        let Some(path) = path else {
            return Ok(());
        };
        if !is_plain_subresource(path) {
            return Err(needs_writes("any subresource but status, scale and log"));
        }
        self.check_shown(&path.resource).await
    }

    /// A dry run returns the object, so it meets the guard on Secrets.
    async fn check_dry_run(&self, resource: &GroupVersionResource) -> Result<(), ApiError> {
        self.check_shown(resource).await?;
        match self.catalog.is_stored(resource).await {
            Ok(true) => Ok(()),
            Ok(false) => Err(needs_writes(
                "a dry run of a type that kube-apiserver doesn't store itself",
            )),
            Err(error) => Err(ApiError::unavailable(format_args!(
                "can't tell whether {} has dry runs: {error}",
                resource.qualified()
            ))),
        }
    }

    async fn check_shown(&self, resource: &GroupVersionResource) -> Result<(), ApiError> {
        if self.hides(resource).await {
            return Err(ApiError::forbidden(
                "reading Secrets needs --allow-secrets, or their type named in --resource; in a configuration file those are `allowSecrets` and `resources`",
            ));
        }
        Ok(())
    }

    /// A write that passes here still meets the guard on Secrets, since it returns the object.
    async fn check_write(
        &self,
        method: &Method,
        path: Option<&ResourcePath>,
    ) -> Result<(), ApiError> {
        let is_write = matches!(
            *method,
            Method::POST | Method::PUT | Method::PATCH | Method::DELETE
        );
        let is_of_an_object = |path: &&ResourcePath| {
            path.regular && matches!(path.subresource.as_deref(), None | Some("status" | "scale"))
        };
        let Some(path) = path.filter(is_of_an_object).filter(|_| is_write) else {
            return Err(needs_writes(
                "any request but a read, a self review or a dry run of an object",
            ));
        };
        match self.catalog.is_writable(&path.resource).await {
            Some(true) => Ok(()),
            Some(false) => Err(ApiError::forbidden(format_args!(
                "writing {} needs --allow-writes, or the type named in --allow-writes-to; in a configuration file those are `allowWrites` and `allowWritesTo`",
                path.resource.qualified()
            ))),
            None => Err(ApiError::unavailable(
                "discovery has yet to say which types --allow-writes-to names",
            )),
        }
    }
}

/// What the request is a dry run of, if it is one. The body of any other request may be lost.
async fn find_dry_run<'a>(request: &'a RequestInfo, body: &mut Body) -> Option<&'a ResourcePath> {
    if request.head.method != Method::DELETE {
        return dry_run_of(request, &[]);
    }
    let options = to_bytes(mem::take(body), MAX_OPTIONS_BYTES);
    let options = timeout(OPTIONS_TIMEOUT, options).await.ok()?.ok()?;
    *body = options.clone().into();
    dry_run_of(request, &options)
}

pub(super) fn is_read(method: &Method, path: Option<&ResourcePath>) -> bool {
    matches!(*method, Method::GET | Method::HEAD)
        || (method == Method::POST && path.is_some_and(is_self_review))
}

/// A GET of another subresource, such as `proxy`, can reach a kubelet and run a command.
pub(super) fn is_plain_subresource(path: &ResourcePath) -> bool {
    matches!(
        path.subresource.as_deref(),
        None | Some("status" | "scale" | "log")
    )
}

pub(crate) fn is_self_review(path: &ResourcePath) -> bool {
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
