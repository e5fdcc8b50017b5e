//! Answers a read from a cache, or says why it has to be forwarded.

mod body;
mod bypass;
mod chunk;
mod confirm;
mod gzip;
mod hand_over;
mod kubectl;
mod list_query;
mod queried;
mod render;
mod watch;
mod websocket;

pub(crate) use self::gzip::GzipCache;

use self::{body::BodyEncoder, chunk::MAX_CHUNK, render::Renderer};
use crate::{
    auth::Caller,
    consistency::Freshness,
    query_pool::QueryPool,
    request::{ApiError, Bypass, CacheOnly, RequestInfo, Response, WatchEnd, mark_stale},
    settings::{Consistency, Gzip},
    switch::Switch,
};
use http::{HeaderValue, header};
use informerd_cacher::{
    Cacher, KeyFilter, ListPermission, Memory, MemoryClass, Miss, ReadOptions, ReadResult, Recency,
    Registry, WaitPolicy,
};
use informerd_store::{Object, Reservation};
use informerd_task::Instant;
use informerd_topology::Topology;
use informerd_upstream::Purpose;
use informerd_wire::{
    Encoding, GroupVersionResource, Status, TypeOrigin,
    accept::{Accept, Choice, ErrorForm, Representation},
    fields,
    list::ListMeta,
    options::{Get, List, Read, VersionMatch},
    path::ResourcePath,
};
use std::{borrow::Cow, sync::Arc};

/// A longer list is assumed to have the largest object of its cache.
const MAX_MEASURED_OBJECTS: usize = 500;

#[derive(Clone)]
pub(crate) struct CacheService {
    pub(crate) registry: Arc<Registry>,
    pub(crate) topology: Option<Arc<Topology>>,
    pub(crate) consistency: Consistency,
    /// Built-in types are also cached in protobuf.
    pub(crate) has_protobuf: bool,
    pub(crate) gzip: Gzip,
    pub(crate) gzip_cache: Arc<GzipCache>,
    pub(crate) pool: QueryPool,
    pub(crate) switch: Arc<Switch>,
}

/// Why no cache answers a read.
pub(crate) enum ReadError {
    Bypass(Bypass),
    /// Forwarding would not help, as when there is no room for the answer's buffers.
    Refused(ApiError),
}

impl From<ApiError> for ReadError {
    fn from(error: ApiError) -> Self {
        Self::Refused(error)
    }
}

impl<T: Into<Bypass>> From<T> for ReadError {
    fn from(bypass: T) -> Self {
        Self::Bypass(bypass.into())
    }
}

/// A snapshot that a read may be answered from, and the form that the answer takes.
struct Selected<'a> {
    memory: &'a Arc<Memory>,
    cache: Arc<Cacher>,
    cached: ReadResult,
    namespace: Option<&'a str>,
    recency: Recency,
    /// The type's Table and its cells can be served.
    has_table: bool,
    renderer: Renderer,
    encoder: BodyEncoder,
    errors: Option<ErrorForm>,
    /// The query or the `User-Agent` asks for indented JSON.
    wants_pretty: bool,
}

impl CacheService {
    pub(crate) async fn answer(
        &self,
        request: &RequestInfo,
        caller: Option<&Caller>,
        permission: ListPermission,
        freshness: Freshness,
        watch_end: Option<&WatchEnd>,
    ) -> Result<Response, ReadError> {
        let read = request.read.as_ref().map_err(|bypass| *bypass)?;
        let path = request.path.as_ref().ok_or(Bypass::NonResource)?;
        let hands_on = (request.purpose == Some(Purpose::Sync)).then(Instant::now);
        let find = || self.find(request, path, read, permission, freshness);
        let mut selected = find().await?;
        if !selected.meets(freshness) {
            Box::pin(selected.prove(read, freshness)).await?;
            let proved = Some(Box::pin(find()).await?).filter(|it| it.meets(freshness));
            selected = proved.ok_or(Miss::Unproven)?;
        }
        self.check_caught_up(request, read, &selected, freshness)?;
        let watch = watch_end.map(|end| (end, hands_on));
        self.respond(request, caller, &selected, freshness, watch)
            .await
    }

    /// Answers from a [frozen](Cacher::frozen) cacher.
    pub(crate) async fn answer_from(
        &self,
        frozen: Arc<Cacher>,
        request: &RequestInfo,
        caller: Option<&Caller>,
        watch_end: Option<&WatchEnd>,
    ) -> Result<Response, ReadError> {
        let read = request.read.as_ref().map_err(|bypass| *bypass)?;
        let path = request.path.as_ref().ok_or(Bypass::NonResource)?;
        let accept = accept(request, read)?;
        let choice = without_protobuf(request, &accept).ok_or(Bypass::MediaType)?;
        let cached = frozen.read_frozen(read.at())?;
        let selected = self.shape(
            request,
            path,
            &accept,
            (choice, frozen, cached),
            Recency::Watched,
        )?;
        let watch = watch_end.map(|end| (end, None));
        self.respond(request, caller, &selected, Freshness::Live, watch)
            .await
    }

    /// With `watch_end` comes the time at which the watch arrived, if it is to get the proofs.
    async fn respond(
        &self,
        request: &RequestInfo,
        caller: Option<&Caller>,
        selected: &Selected<'_>,
        freshness: Freshness,
        watch_end: Option<(&WatchEnd, Option<Instant>)>,
    ) -> Result<Response, ReadError> {
        let read = request.read.as_ref().map_err(|bypass| *bypass)?;
        let socket = match read {
            _ if !request.upgrades() => None,
            Read::Watch(_) => Some(Box::pin(websocket::accept(request)).await?),
            _ => return Err(Bypass::Malformed.into()),
        };
        let share = || self.pool.share(request, caller);
        let mut response = match (read, request.list_query.as_deref()) {
            (Read::Get(get), _) => selected.get(get, freshness).await?,
            (Read::List(list), None) => Box::pin(selected.list(request, list)).await?,
            (Read::List(list), Some(query)) => {
                Box::pin(list_query::list(selected, &list.selectors, query, share())).await?
            }
            (Read::Watch(watch), query) => {
                let (end, hands_on) = watch_end.ok_or(Bypass::Malformed)?;
                let query = query.map(|query| (query, share()));
                let events = watch::events(
                    selected,
                    watch,
                    query,
                    socket.is_none(),
                    hands_on,
                    end.clone(),
                );
                let (events, warnings) = Box::pin(events).await?;
                let encoding = selected.renderer.encoding();
                let response = match socket {
                    Some(socket) => {
                        websocket::respond(socket, events, encoding, &request.connection)
                    }
                    None if watch::is_gzip(selected, watch) => {
                        body::in_gzip(body::stream(events, encoding))
                    }
                    None => body::stream(events, encoding),
                };
                list_query::with_warnings(response, &warnings)
            }
        };
        // Only a read that is likely to come again pays for a proof ahead of time. An informer stays.
        if !request.is_watch() && matches!(selected.recency, Recency::Bounded | Recency::Proved) {
            selected.cache.note_hit();
        }
        let headers = response.headers_mut();
        headers.insert(
            header::CACHE_CONTROL,
            HeaderValue::from_static("no-cache, private"),
        );
        for warning in &selected.cached.snapshot.type_info().warnings {
            headers.append(header::WARNING, warning.clone());
        }
        if let Some(age) = selected.cached.stale {
            mark_stale(&mut response, age);
        }
        Ok(response)
    }

    /// The error for a read that only a cache can answer, and that this one can't.
    pub(crate) fn unavailable(
        &self,
        request: &RequestInfo,
        feature: CacheOnly,
        bypass: Bypass,
    ) -> ApiError {
        match (bypass, &request.path) {
            (Bypass::Cache(Miss::UnknownIndex), Some(path)) => {
                let indexes = self.registry.catalog().indexes(&path.resource).join(", ");
                ApiError::bad_request(format_args!(
                    "there is no such index; this type has {indexes}"
                ))
            }
            _ => feature.unavailable(bypass),
        }
    }

    async fn find<'a>(
        &'a self,
        request: &RequestInfo,
        path: &'a ResourcePath,
        read: &Read,
        permission: ListPermission,
        freshness: Freshness,
    ) -> Result<Selected<'a>, Bypass> {
        let accept = accept(request, read)?;
        let mut options = self.read_options(request, path, read, permission);
        if let (Freshness::Current(_), Recency::Bounded) = (freshness, options.recency) {
            options.recency = Recency::Unchecked;
        }
        let topology = self.topology_of(&path.resource);
        let mut stale_inputs = None;
        if let Some(topology) = topology {
            table_or_json(request, &accept).ok_or(Bypass::MediaType)?;
            stale_inputs = Box::pin(topology.prepare(options.recency)).await?;
        }
        let (choice, cache, mut cached) = self.choose(request, path, &accept, &options).await?;
        cached.stale = cached.stale.max(stale_inputs);
        self.shape(
            request,
            path,
            &accept,
            (choice, cache, cached),
            options.recency,
        )
    }

    /// Settles the form of the answer, now that the type is known.
    fn shape<'a>(
        &'a self,
        request: &RequestInfo,
        path: &'a ResourcePath,
        accept: &Accept,
        (mut choice, cache, cached): (Choice, Arc<Cacher>, ReadResult),
        recency: Recency,
    ) -> Result<Selected<'a>, Bypass> {
        let (namespace, type_info) = (path.namespace.as_deref(), cached.snapshot.type_info());
        let right_scope = match namespace {
            Some(_) => type_info.namespaced,
            None => !type_info.namespaced || path.name.is_none(),
        };
        if !right_scope {
            return Err(Bypass::Malformed);
        }
        let has_table = match self.topology_of(&path.resource) {
            Some(_) => informerd_topology::has_table(type_info),
            // A watch can't select by an age, and any column of an unknown kind may turn out to be one.
            None if request.list_query.is_some() && request.is_watch() => {
                type_info.table.as_ref().is_some_and(|it| !it.is_learned())
            }
            None => type_info.has_sure_table(),
        };
        // Counts have a Table of their own. Any other is upstream's to give, where upstream can answer.
        if matches!(choice.representation, Representation::Table(_))
            && !has_table
            && !request.counts()
        {
            let in_json = accept.plain_json().filter(|_| request.cache_only.is_some());
            choice = in_json.ok_or(Bypass::MediaType)?;
        }
        let wants_pretty = request.wants_pretty();
        let encoder = BodyEncoder {
            encoding: choice.representation.encoding(),
            pretty: choice.pretty || wants_pretty,
            gzip: self
                .gzip
                .applies_to(request)
                .then(|| self.gzip_cache.clone()),
        };
        let renderer = Renderer::new(
            type_info.clone(),
            kubectl::representation(request, choice.representation),
            request.projection.clone(),
        )
        .dropping_managed_fields(choice.drops_managed_fields);
        Ok(Selected {
            memory: self.registry.memory(),
            cache,
            cached,
            namespace,
            recency,
            has_table,
            renderer,
            encoder,
            errors: accept.errors(),
            wants_pretty,
        })
    }

    /// The topology, if it shapes this type.
    fn topology_of(&self, resource: &GroupVersionResource) -> Option<&Arc<Topology>> {
        self.topology
            .as_ref()
            .filter(|_| informerd_topology::filters(resource))
    }

    /// Another instance says `no-cache` with each of its own reads, and its purpose says what it needs.
    fn recency(&self, request: &RequestInfo, at: Option<VersionMatch>) -> Recency {
        let is_strict = self.consistency == Consistency::Strict && at == Some(VersionMatch::Latest);
        match request.purpose {
            Some(Purpose::Sync) if at.is_some() => Recency::Proved,
            // A short watch that stays quiet is evidence too, so even one that resumes waits.
            Some(Purpose::Proof) => Recency::Proved,
            Some(Purpose::Sync | Purpose::Check | Purpose::Discovery) => Recency::Watched,
            // Such a read is a controller's, and has to meet `Freshness::Current`.
            Some(Purpose::Forward) if !is_strict => Recency::Bounded,
            _ if is_strict || request.says_no_cache() => Recency::Latest,
            _ => Recency::Bounded,
        }
    }

    fn read_options<'a>(
        &self,
        request: &RequestInfo,
        path: &ResourcePath,
        read: &'a Read,
        permission: ListPermission,
    ) -> ReadOptions<'a> {
        let selected = |field| Some(read.selectors()?.fields.required(field)?.to_owned());
        ReadOptions {
            key_filter: KeyFilter {
                namespace: path
                    .namespace
                    .clone()
                    .or_else(|| selected(fields::NAMESPACE))
                    .filter(|it| !it.is_empty()),
                name: path.name.clone().or_else(|| selected(fields::NAME)),
            },
            at: read.at(),
            recency: self.recency(request, read.at()),
            request: Some(read),
            wait_policy: match (request.cache_only, read) {
                (Some(_), _) => WaitPolicy::Long,
                (None, Read::Get(_)) => WaitPolicy::Short,
                (None, _) => WaitPolicy::Usual,
            },
            permission: match self
                .registry
                .is_first_command(request.header("kubectl-session"))
            {
                true if request.cache_only.is_none() => ListPermission::Nothing,
                _ => permission,
            },
        }
    }

    /// Takes the client's first choice, unless that is protobuf and the registry finds JSON cheaper.
    async fn choose(
        &self,
        request: &RequestInfo,
        path: &ResourcePath,
        accept: &Accept,
        options: &ReadOptions<'_>,
    ) -> Result<(Choice, Arc<Cacher>, ReadResult), Bypass> {
        let read_in = |encoding| {
            self.registry
                .read(&path.resource, path.namespace.as_deref(), encoding, options)
        };
        let in_json = without_protobuf(request, accept);
        if let Some(first) = accept.first(TypeOrigin::BuiltIn)
            && request.cache_only.is_none()
            && first.representation == Representation::Object(Encoding::Protobuf)
            && self.has_protobuf
            && path.resource.in_reserved_group()
        {
            let (resource, namespace) = (&path.resource, path.namespace.as_deref());
            let (cache, cached) = match in_json {
                Some(_) => {
                    Box::pin(self.registry.read_in_either(resource, namespace, options)).await?
                }
                None => read_in(Encoding::Protobuf).await?,
            };
            let in_json =
                in_json.filter(|_| cached.snapshot.type_info().encoding == Encoding::Json);
            return Ok((in_json.unwrap_or(first), cache, cached));
        }
        let choice = in_json.ok_or(Bypass::MediaType)?;
        let (cache, cached) = read_in(Encoding::Json).await?;
        Ok((choice, cache, cached))
    }
}

fn accept(request: &RequestInfo, read: &Read) -> Result<Accept, Bypass> {
    let text = str::from_utf8(request.header(header::ACCEPT)).map_err(|_| Bypass::MediaType)?;
    Ok(Accept::parse(text, read, &request.query))
}

/// The client's first choice that a cache in JSON can give.
fn without_protobuf(request: &RequestInfo, accept: &Accept) -> Option<Choice> {
    match request.cache_only {
        None => accept.without_protobuf_objects(),
        Some(CacheOnly::Topology) => table_or_json(request, accept),
        Some(_) if request.projection.is_some() => accept.plain_json(),
        Some(_) if request.counts() => table_or_json(request, accept),
        Some(_) => accept.without_protobuf_objects().or(accept.plain_json()),
    }
}

/// The forms that counts and a node's view of endpoints have.
fn table_or_json(request: &RequestInfo, accept: &Accept) -> Option<Choice> {
    let table = accept.without_protobuf_objects().filter(|choice| {
        matches!(choice.representation, Representation::Table(_)) && request.projection.is_none()
    });
    table.or(accept.plain_json())
}

impl Selected<'_> {
    async fn get(
        &self,
        Get { name, .. }: &Get,
        freshness: Freshness,
    ) -> Result<Response, ReadError> {
        let Some(object) = self.cached.snapshot.get(self.namespace, name) else {
            return Ok(Box::pin(self.not_found(name, freshness)).await?);
        };
        let buffers = match object.item_length() {
            ..=MAX_CHUNK => Reservation::default(),
            length => Box::pin(self.reserve(self.encoder.buffer_size(1, length))).await?,
        };
        let mut bytes = Vec::new();
        self.renderer.write_object(object, true, &mut bytes);
        Ok(self.encoder.document(bytes, buffers).await)
    }

    async fn not_found(&self, name: &str, freshness: Freshness) -> Result<Response, Bypass> {
        let type_info = self.cached.snapshot.type_info();
        if type_info.is_narrowed() {
            return Err(Miss::OutsideScope.into());
        }
        if !matches!(freshness, Freshness::Live | Freshness::Offline) {
            return Err(Miss::Unproven.into());
        }
        let status = Status::not_found(&type_info.resource, name).ok_or(Bypass::Malformed)?;
        let form = self.errors.ok_or(Bypass::MediaType)?;
        Ok(body::error(&status, form, self.wants_pretty).await)
    }

    async fn list(&self, request: &RequestInfo, list: &List) -> Result<Response, ReadError> {
        // Upstream may have left the earlier pages whole, and one list must not mix the two.
        if list.selectors.shard.is_some() && list.token.as_ref().is_some_and(|it| !it.is_sharded) {
            return Err(Miss::PastVersion.into());
        }
        let (form, type_info) = (self.renderer.representation(), self.renderer.type_info());
        let list = kubectl::without_pages(request, list, form, type_info);
        let list = &*self.as_upstream_reads(&list).await;
        let limit = list.limit.map_or(usize::MAX, usize::from);
        let snapshot = &self.cached.snapshot;
        let page = || async { Ok(self.cache.list(snapshot, self.namespace, list).await?) };
        let (mut objects, meta, buffers) = self.select(limit, page).await?;
        self.renderer.rank(&mut objects);
        Ok(self.respond(objects, &meta, buffers).await)
    }

    /// Drops a `limit` that the apiserver's watch cache would ignore: see `computeListLimit` in its
    /// `pkg/storage/cacher/cacher.go`.
    async fn as_upstream_reads<'l>(&self, list: &'l List) -> Cow<'l, List> {
        let snapshot = &self.cached.snapshot;
        let obeys = match (list.at, list.limit) {
            (VersionMatch::Any, Some(limit)) => match self.cached.stale {
                None if limit.get() < snapshot.len() => {
                    self.cache.obeys_limit_at_any_version(snapshot).await
                }
                _ => snapshot.type_info().lacks_watch_cache(),
            },
            _ => true,
        };
        match obeys {
            true => Cow::Borrowed(list),
            false => Cow::Owned(List {
                limit: None,
                ..list.clone()
            }),
        }
    }

    async fn respond(
        &self,
        objects: Vec<Arc<Object>>,
        meta: &ListMeta,
        buffers: Reservation,
    ) -> Response {
        let gzip = self.encoder.gzip_for(&objects);
        let chunks = self.renderer.list(&self.cache, objects, meta).await;
        match gzip {
            Some(gzip) if self.renderer.writes_whole_objects() && !self.encoder.indents() => {
                let chunks = chunks.into_gzip(gzip.clone());
                self.encoder.respond_in_gzip(chunks, buffers)
            }
            Some(_) => self.encoder.respond(chunks.in_runs(), buffers).await,
            None => self.encoder.respond(chunks, buffers).await,
        }
    }

    /// Selects up to `limit` objects with `scan`, and reserves the memory for sending them.
    async fn select<T, F>(
        &self,
        limit: usize,
        scan: impl Fn() -> F,
    ) -> Result<(Vec<Arc<Object>>, T, Reservation), ReadError>
    where
        F: Future<Output = Result<(Vec<Arc<Object>>, T), ReadError>>,
    {
        let snapshot = &self.cached.snapshot;
        let scanning = self
            .reserve(snapshot.len().min(limit) * size_of::<Arc<Object>>())
            .await?;
        let (objects, rest) = scan().await?;
        drop(scanning);
        let largest = match objects.len() {
            ..=MAX_MEASURED_OBJECTS => objects.iter().map(|object| object.item_length()).max(),
            _ => None,
        };
        let size = size_of_val(&objects[..])
            + self
                .encoder
                .buffer_size(objects.len(), largest.unwrap_or(snapshot.largest()));
        if let Some(buffers) = self.memory.try_reserve(MemoryClass::Buffers, size) {
            return Ok((objects, rest, buffers));
        }
        // A request that waits for memory must hold none.
        drop(objects);
        let buffers = self.reserve(size).await?;
        let (objects, rest) = scan().await?;
        Ok((objects, rest, buffers))
    }

    async fn reserve(&self, bytes: usize) -> Result<Reservation, ReadError> {
        self.memory
            .reserve(MemoryClass::Buffers, bytes)
            .await
            .ok_or_else(|| ApiError::no_memory().into())
    }
}
