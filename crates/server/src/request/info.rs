use crate::{
    Gzip,
    auth::{Authorization, Caller},
    request::cache_only::{CacheOnly, Extensions},
    request::error::ApiError,
    request::outcome::Bypass,
    transport::ConnectionInfo,
};
use http::{HeaderMap, HeaderName, HeaderValue, Method, header, request::Parts};
use informerd_wire::{
    fields::FieldSelector,
    options::{self, Read},
    path::ResourcePath,
    pretty,
    query::Parameters,
};
use std::sync::{Arc, OnceLock};

/// A watch holds its selectors, parsed, for as long as it lasts.
pub(crate) const MAX_SELECTOR: usize = 60 << 10;

/// A request, parsed once for all who look at it.
pub(crate) struct RequestInfo<'a> {
    pub(crate) head: &'a Parts,
    pub(crate) peer: &'a Arc<ConnectionInfo>,
    pub(crate) path: Option<ResourcePath>,
    pub(crate) query: Parameters<'a>,
    /// What it reads, if that is something that a cache could hold.
    pub(crate) read: Result<Read, Bypass>,
    /// The field selector of a request that is sound, but has no `read`.
    unread_fields: Option<FieldSelector>,
    pub(crate) extensions: Extensions,
    /// What only informerd can answer of it. Set before it is admitted.
    pub(crate) feature: Option<CacheOnly>,
    /// `None` in shared mode.
    pub(crate) caller: Option<Caller>,
    /// Set once it has been reviewed.
    pub(crate) verdict: OnceLock<Authorization>,
}

/// What a task that outlives a request needs to have its [`RequestInfo`] again.
pub(crate) struct Kept {
    head: Parts,
    peer: Arc<ConnectionInfo>,
    feature: Option<CacheOnly>,
    caller: Option<Caller>,
}

impl Kept {
    pub(crate) fn call(&self) -> RequestInfo<'_> {
        RequestInfo {
            feature: self.feature,
            caller: self.caller.clone(),
            ..RequestInfo::new(&self.head, &self.peer).expect("it was parsed before")
        }
    }
}

impl<'a> RequestInfo<'a> {
    pub(crate) fn new(head: &'a Parts, peer: &'a Arc<ConnectionInfo>) -> Result<Self, ApiError> {
        if !head.uri.path().starts_with('/') {
            return Err(ApiError::BadTarget);
        }
        let path = ResourcePath::parse(head.uri.path());
        let mut query = Parameters::parse(head.uri.query().unwrap_or_default());
        let selectors = ["labelSelector", "fieldSelector"].map(|name| query.get(name));
        if selectors.iter().flatten().any(|it| it.len() > MAX_SELECTOR) {
            return Err(ApiError::SelectorTooLong);
        }
        let extensions = match &path {
            Some(path) if head.method.is_safe() => Extensions::take(path, &mut query)?,
            _ => Extensions::default(),
        };
        let read = match &path {
            _ if !head.method.is_safe() => Err(Bypass::Write),
            None => Err(Bypass::NonResource),
            Some(path) if path.subresource.is_some() => Err(Bypass::Subresource),
            Some(_) if head.method != Method::GET => Err(Bypass::Malformed),
            Some(path) => Read::parse(path, &query).map_err(Bypass::from),
        };
        let unread_fields = match read {
            Err(Bypass::UnknownParameter | Bypass::LongSelector) => {
                query.get("fieldSelector").and_then(FieldSelector::parse)
            }
            _ => None,
        };
        Ok(Self {
            head,
            peer,
            path,
            query,
            read,
            unread_fields,
            extensions,
            feature: None,
            caller: None,
            verdict: OnceLock::new(),
        })
    }

    pub(crate) fn keep(&self) -> Kept {
        let mut head = self.head.clone();
        head.extensions.clear();
        // These are slices of the connection's read buffer, which would stay allocated.
        head.uri = head.uri.to_string().parse().unwrap_or(head.uri);
        for value in head.headers.values_mut() {
            if let Ok(mut copy) = HeaderValue::from_bytes(value.as_bytes()) {
                copy.set_sensitive(value.is_sensitive());
                *value = copy;
            }
        }
        Kept {
            head,
            peer: self.peer.clone(),
            feature: self.feature,
            caller: self.caller.clone(),
        }
    }

    /// As RBAC and the audit log name it.
    pub(crate) fn verb(&self) -> &'static str {
        let on_collection = self.path.as_ref().is_some_and(|path| path.name.is_none());
        match (self.head.method.as_str(), self.path.is_some()) {
            ("GET", _) if self.is_watch() => "watch",
            ("GET" | "HEAD", _) if on_collection => "list",
            ("GET", _) | ("HEAD", true) => "get",
            ("HEAD", false) => "head",
            ("POST", true) => "create",
            ("POST", false) => "post",
            ("PUT", true) => "update",
            ("PUT", false) => "put",
            ("PATCH", _) => "patch",
            ("DELETE", _) if on_collection => "deletecollection",
            ("DELETE", _) => "delete",
            _ => "other",
        }
    }

    pub(crate) fn field_selector(&self) -> Option<&FieldSelector> {
        match &self.read {
            Ok(read) => Some(&read.selectors()?.fields),
            Err(_) => self.unread_fields.as_ref(),
        }
    }

    /// The first value of a header, or nothing.
    pub(crate) fn header(&self, name: impl header::AsHeaderName) -> &'a [u8] {
        self.head.headers.get(name).map_or(&[], |it| it.as_bytes())
    }

    pub(crate) fn is_watch(&self) -> bool {
        let watches = |path: &ResourcePath| {
            path.subresource.is_none() && options::is_watch(path, &self.query)
        };
        self.head.method == Method::GET && self.path.as_ref().is_some_and(watches)
    }

    pub(crate) fn upgrades(&self) -> bool {
        // Java's client offers h2c with every request, which a server is free to ignore.
        let mut offered = elements(&self.head.headers, header::UPGRADE);
        offered.any(|it| it != "h2c")
    }

    pub(crate) fn says_no_cache(&self) -> bool {
        elements(&self.head.headers, header::CACHE_CONTROL)
            .any(|it| it.eq_ignore_ascii_case("no-cache"))
    }

    pub(crate) fn wants_pretty(&self) -> bool {
        pretty::wanted(&self.query, self.header(header::USER_AGENT))
    }

    pub(crate) fn takes_gzip(&self, rule: Gzip) -> bool {
        let offered = match rule {
            Gzip::Remote => !self.peer.is_local(),
            Gzip::Always => true,
            Gzip::Never => false,
        };
        // Like the apiserver, this knows only the bare token.
        offered && elements(&self.head.headers, header::ACCEPT_ENCODING).any(|it| it == "gzip")
    }
}

/// The elements of a header that is a comma-separated list.
pub(crate) fn elements(headers: &HeaderMap, name: HeaderName) -> impl Iterator<Item = &str> {
    let values = headers
        .get_all(name)
        .into_iter()
        .filter_map(|it| it.to_str().ok());
    values.flat_map(|it| it.split(',')).map(str::trim)
}
