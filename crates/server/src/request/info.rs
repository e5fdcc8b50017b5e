use super::{ApiError, Bypass, CacheOnly, ConnectionInfo, at, elements, extensions::Extensions};
use http::{Method, header, request::Parts};
use informerd_upstream::Purpose;
use informerd_wire::{
    TypeOrigin,
    accept::{Accept, Representation},
    fields::{self, FieldSelector},
    list_query::ListQuery,
    options::{self, Read},
    parameters::Parameters,
    path::{ResourcePath, is_api_description},
    pretty,
    projection::Projection,
};
use std::{sync::Arc, time::SystemTime};

pub(crate) const LIVEZ_PATH: &str = "/informerd/livez";
pub(crate) const READYZ_PATH: &str = "/informerd/readyz";
pub(crate) const METRICS_PATH: &str = "/informerd/metrics";

/// A watch holds its selectors, parsed, for as long as it lasts.
const MAX_SELECTOR_BYTES: usize = 60 << 10;

/// A request without its body. It is parsed once and never changes.
pub(crate) struct RequestInfo {
    pub(crate) head: Parts,
    pub(crate) connection: Arc<ConnectionInfo>,
    /// The time in `/informerd/at/TIME`. The path in `head` is what followed that.
    pub(crate) at: Option<SystemTime>,
    /// `None` for a path that names no resource, such as `/version`.
    pub(crate) path: Option<ResourcePath>,
    /// The query without the parameters that only informerd knows.
    pub(crate) query: Parameters<'static>,
    /// The read, if a cache could answer it, or else the reason to forward the request.
    pub(crate) read: Result<Read, Bypass>,
    /// The fields of `keepFields`.
    pub(crate) projection: Option<Arc<Projection>>,
    /// `where`, `sortBy` and `countBy`.
    pub(crate) list_query: Option<Arc<ListQuery>>,
    /// If the field selector names an index, the selector's other terms.
    pub(crate) fields_without_indexes: Option<String>,
    pub(crate) cache_only: Option<CacheOnly>,
    /// Present if the client is another instance, and the read is its own or a controller's.
    pub(crate) purpose: Option<Purpose>,
    /// The field selector of a request that is valid, but that no cache would answer.
    forwarded_fields: Option<FieldSelector>,
}

/// A request that can't be parsed, and why.
pub(crate) struct Unparsable {
    pub(crate) head: Parts,
    pub(crate) error: ApiError,
}

impl RequestInfo {
    /// `has_topology` says that this instance serves a node's view of endpoints.
    pub(crate) fn parse(
        mut head: Parts,
        connection: Arc<ConnectionInfo>,
        has_topology: bool,
    ) -> Result<Self, Box<Unparsable>> {
        let at = match at::take(&mut head.uri) {
            Ok(at) => at,
            Err(error) => return Err(Box::new(Unparsable { head, error })),
        };
        let path = ResourcePath::parse(head.uri.path());
        let mut query = Parameters::parse(head.uri.query().unwrap_or_default()).into_owned();
        let read_path = path.as_ref().filter(|_| head.method.is_safe());
        let extensions = check_limits(&head, &query).and_then(|()| match &path {
            Some(path) => Extensions::take(&head, path, &mut query),
            None => Ok(Extensions::default()),
        });
        let Extensions {
            projection,
            list_query,
        } = match extensions {
            Ok(extensions) => extensions,
            Err(error) => return Err(Box::new(Unparsable { head, error })),
        };
        let fields_without_indexes =
            read_path.and_then(|path| fields_without_indexes(path, &query));
        let mut read = match &path {
            _ if !head.method.is_safe() => Err(Bypass::Write),
            None => Err(Bypass::NonResource),
            Some(path) if path.subresource.is_some() => Err(Bypass::Subresource),
            Some(_) if head.method != Method::GET => Err(Bypass::Malformed),
            Some(path) => Read::parse(path, &query).map_err(Bypass::from),
        };
        if let (Some(list_query), Ok(read)) = (&list_query, &mut read) {
            list_query.pin(read);
        }
        let forwarded_fields = match read {
            Err(Bypass::UnknownParameter | Bypass::LongSelector) => {
                query.get("fieldSelector").and_then(FieldSelector::parse)
            }
            _ => None,
        };
        let cache_only = if at.is_some() && head.method.is_safe() {
            Some(CacheOnly::Past)
        } else if has_topology && reads_endpoints(&head, path.as_ref()) {
            Some(CacheOnly::Topology)
        } else if projection.is_some() {
            Some(CacheOnly::Projection)
        } else if list_query.is_some() {
            Some(CacheOnly::Query)
        } else {
            fields_without_indexes.as_ref().map(|_| CacheOnly::Index)
        };
        // A read that can't be forwarded any further is left to its `no-cache`.
        let purpose = Purpose::of(&head.headers);
        Ok(Self {
            purpose: purpose.filter(|it| *it != Purpose::Forward || cache_only.is_none()),
            head,
            connection,
            at,
            path,
            query,
            read,
            projection,
            list_query,
            fields_without_indexes,
            cache_only,
            forwarded_fields,
        })
    }

    /// The verb, as RBAC and the audit log name it.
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
            Err(_) => self.forwarded_fields.as_ref(),
        }
    }

    /// The first value of a header, or nothing.
    pub(crate) fn header(&self, name: impl header::AsHeaderName) -> &[u8] {
        self.head
            .headers
            .get(name)
            .map_or(&[], |value| value.as_bytes())
    }

    pub(crate) fn is_watch(&self) -> bool {
        let watches = |path: &ResourcePath| {
            path.subresource.is_none() && options::is_watch(path, &self.query)
        };
        self.head.method == Method::GET && self.path.as_ref().is_some_and(watches)
    }

    /// Whether the answer has counts in place of objects.
    pub(crate) fn counts(&self) -> bool {
        self.list_query.as_ref().is_some_and(|it| it.counts())
    }

    pub(crate) fn upgrades(&self) -> bool {
        // Java's client offers h2c with every request, which a server is free to ignore.
        let mut offered = elements(&self.head.headers, header::UPGRADE);
        offered.any(|protocol| protocol != "h2c")
    }

    /// Whether a shard can be picked out of upstream's events for this watch. A Table's row may lack
    /// its object, and only the first event has the columns.
    pub(crate) fn can_be_sharded(&self) -> bool {
        !self.upgrades()
            && !String::from_utf8_lossy(self.header(header::ACCEPT)).contains("as=Table")
    }

    /// Whether upstream can take a cache's place for this read. It may ignore a shard.
    pub(crate) fn upstream_can_answer(&self) -> bool {
        match &self.read {
            _ if self.cache_only.is_some() => false,
            Ok(Read::Get(_)) => true,
            Ok(Read::List(list)) => !list.token.as_ref().is_some_and(|it| it.is_sharded),
            Ok(Read::Watch(watch)) => watch.selectors.shard.is_none() || self.can_be_sharded(),
            Err(_) => self.is_discovery(),
        }
    }

    pub(crate) fn says_no_cache(&self) -> bool {
        elements(&self.head.headers, header::CACHE_CONTROL)
            .any(|directive| directive.eq_ignore_ascii_case("no-cache"))
    }

    /// The client's first choice for a read of a built-in type, if a cache could give that.
    pub(crate) fn preferred(&self) -> Option<Representation> {
        let accept = String::from_utf8_lossy(self.header(header::ACCEPT));
        let accept = Accept::parse(&accept, self.read.as_ref().ok()?, &self.query);
        Some(accept.first(TypeOrigin::BuiltIn)?.representation)
    }

    pub(crate) fn wants_pretty(&self) -> bool {
        pretty::wanted(&self.query, self.header(header::USER_AGENT))
    }

    /// Whether the client takes gzip. Only the bare token counts, as for `negotiateContentEncoding`
    /// in the apiserver's `pkg/endpoints/handlers/responsewriters/writers.go`.
    pub(crate) fn accepts_gzip(&self) -> bool {
        elements(&self.head.headers, header::ACCEPT_ENCODING).any(|coding| coding == "gzip")
    }

    /// Whether the request is for one of informerd's own pages.
    pub(crate) fn is_admin(&self) -> bool {
        let path = self.head.uri.path();
        path == "/informerd" || path.starts_with("/informerd/")
    }

    /// Whether the request is a liveness or readiness probe, which anyone may make.
    pub(crate) fn is_probe(&self) -> bool {
        matches!(self.head.uri.path(), LIVEZ_PATH | READYZ_PATH)
    }

    /// Whether the request is for discovery, `/version` or OpenAPI.
    pub(crate) fn is_discovery(&self) -> bool {
        self.path.is_none()
            && self.head.method == Method::GET
            && !self.upgrades()
            && is_api_description(self.head.uri.path())
    }
}

fn check_limits(head: &Parts, query: &Parameters<'_>) -> Result<(), ApiError> {
    if !head.uri.path().starts_with('/') {
        return Err(ApiError::bad_request("the request's target is no path"));
    }
    let selectors = ["labelSelector", "fieldSelector"].map(|name| query.get(name));
    if selectors
        .iter()
        .flatten()
        .any(|text| text.len() > MAX_SELECTOR_BYTES)
    {
        return Err(ApiError::bad_request(format_args!(
            "a selector may have {MAX_SELECTOR_BYTES} bytes at most"
        )));
    }
    Ok(())
}

fn fields_without_indexes(path: &ResourcePath, query: &Parameters<'_>) -> Option<String> {
    let has_selectors = path.name.is_none() || path.legacy_watch;
    let text = query
        .get("fieldSelector")
        .filter(|text| has_selectors && text.contains(fields::INDEX))?;
    FieldSelector::parse(text)?.without_indexes()
}

fn reads_endpoints(head: &Parts, path: Option<&ResourcePath>) -> bool {
    let is_filtered = |path: &ResourcePath| informerd_topology::filters(&path.resource);
    head.method.is_safe()
        && match path {
            Some(path) if is_filtered(path) => true,
            Some(path) if path.regular => false,
            // A gateway may resolve `..` where the apiserver wouldn't.
            _ => {
                ResourcePath::parse_resolved(head.uri.path()).is_some_and(|path| is_filtered(&path))
            }
        }
}
