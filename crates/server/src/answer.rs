//! Answers a read from a cache, or says why it has to be forwarded.

mod body;
mod chunk;
mod render;
mod watch;
mod websocket;

use self::{body::Delivery, render::Renderer};
use crate::{
    Consistency, Proxy, Response,
    call::Call,
    extension::Feature,
    outcome::{Bypass, mark_stale},
};
use http::{HeaderValue, header};
use informerd_cacher::{
    Cacher, KeyFilter, ListPermission, Miss, ReadOptions, ReadResult, WaitPolicy,
};
use informerd_wire::{
    Encoding, Status, TypeOrigin,
    accept::{Accept, Choice, ErrorForm, Representation},
    fields,
    options::{Get, List, Read, VersionMatch},
    path::ResourcePath,
};
use std::sync::Arc;

/// A state that a read may be answered from, and the form that the answer takes.
struct Source<'a> {
    cache: Arc<Cacher>,
    view: ReadResult,
    namespace: Option<&'a str>,
    strict: bool,
    renderer: Renderer,
    delivery: Delivery,
    errors: Option<ErrorForm>,
    /// The query or the `User-Agent` asks for indented JSON.
    human: bool,
}

pub(crate) async fn answer(
    proxy: &Arc<Proxy>,
    call: &Call<'_>,
    permission: ListPermission,
) -> Result<Response, Bypass> {
    let read = call.read.as_ref().map_err(|bypass| *bypass)?;
    let path = call.path.as_ref().ok_or(Bypass::NonResource)?;
    let socket = match read {
        _ if !call.upgrades() => None,
        Read::Watch(_) => Some(Box::pin(websocket::accept(call)).await?),
        _ => return Err(Bypass::Malformed),
    };
    let source = Source::find(proxy, call, path, read, permission).await?;
    let mut response = match read {
        Read::Get(get) => source.get(get).await?,
        Read::List(list) => Box::pin(source.list(list)).await?,
        Read::Watch(watch) => {
            let events = watch::events(&source, watch, socket.is_none(), proxy.ending(call));
            let events = Box::pin(events).await?;
            let encoding = source.renderer.encoding();
            match socket {
                Some(socket) => websocket::respond(socket, events, encoding, proxy, call.peer),
                None => body::stream(events, encoding),
            }
        }
    };
    let headers = response.headers_mut();
    headers.insert(
        header::CACHE_CONTROL,
        HeaderValue::from_static("no-cache, private"),
    );
    for warning in &source.view.snapshot.type_info().warnings {
        headers.append(header::WARNING, warning.clone());
    }
    if let Some(age) = source.view.stale {
        mark_stale(&mut response, age);
    }
    Ok(response)
}

impl<'a> Source<'a> {
    async fn find(
        proxy: &Proxy,
        call: &Call<'_>,
        path: &'a ResourcePath,
        read: &Read,
        permission: ListPermission,
    ) -> Result<Self, Bypass> {
        let accept = str::from_utf8(call.header(header::ACCEPT)).map_err(|_| Bypass::MediaType)?;
        let accept = Accept::parse(accept, read, &call.query);
        let namespace = path.namespace.as_deref();
        let demand = demand(proxy, call, path, read, permission);
        let topology = proxy
            .topology
            .as_ref()
            .filter(|_| informerd_topology::filters(&path.resource));
        let mut stale_inputs = None;
        if let Some(topology) = topology {
            accept.plain_json().ok_or(Bypass::MediaType)?;
            stale_inputs = Box::pin(topology.prepare(demand.strict)).await?;
        }
        let (choice, cache, mut view) = choose(proxy, call, path, &accept, &demand).await?;
        view.stale = view.stale.max(stale_inputs);

        let type_info = view.snapshot.type_info();
        let right_scope = match namespace {
            Some(_) => type_info.namespaced,
            None => !type_info.namespaced || path.name.is_none(),
        };
        if !right_scope {
            return Err(Bypass::Malformed);
        }
        let human = call.wants_pretty();
        let delivery = Delivery {
            encoding: choice.shape.encoding(),
            pretty: choice.pretty || human,
            gzip: call.takes_gzip(proxy.settings.gzip),
        };
        let renderer = Renderer::new(
            type_info.clone(),
            choice.shape,
            call.extensions.projection.clone(),
        )
        .ok_or(Bypass::MediaType)?;
        Ok(Self {
            cache,
            view,
            namespace,
            strict: demand.strict,
            renderer,
            delivery,
            errors: accept.errors(),
            human,
        })
    }

    async fn get(&self, Get { name, .. }: &Get) -> Result<Response, Bypass> {
        let Some(object) = self.view.snapshot.get(self.namespace, name) else {
            return Box::pin(self.not_found(name)).await;
        };
        let mut bytes = Vec::new();
        self.renderer.write_object(object, true, &mut bytes);
        Ok(self.delivery.document(bytes).await)
    }

    async fn not_found(&self, name: &str) -> Result<Response, Bypass> {
        let type_info = self.view.snapshot.type_info();
        if type_info.is_narrowed() {
            return Err(Miss::OutsideScope.into());
        }
        let status = Status::not_found(&type_info.resource, name).ok_or(Bypass::Malformed)?;
        let form = self.errors.ok_or(Bypass::MediaType)?;
        Ok(body::error(&status, form, self.human).await)
    }

    async fn list(&self, list: &List) -> Result<Response, Bypass> {
        let (objects, meta) = self
            .cache
            .list(&self.view.snapshot, self.namespace, list)
            .await?;
        let chunks = self.renderer.list(&self.cache, objects, &meta).await;
        Ok(self.delivery.respond(chunks).await)
    }
}

fn demand(
    proxy: &Proxy,
    call: &Call<'_>,
    path: &ResourcePath,
    read: &Read,
    permission: ListPermission,
) -> ReadOptions {
    let selected = |field| Some(read.selectors()?.fields.required(field)?.to_owned());
    let linearizable = proxy.settings.consistency == Consistency::Strict
        && read.at() == Some(VersionMatch::Latest);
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
        strict: linearizable || call.says_no_cache(),
        wait_policy: match (call.feature, read) {
            (Some(_), _) => WaitPolicy::Long,
            (None, Read::Get(_)) => WaitPolicy::Short,
            (None, _) => WaitPolicy::Usual,
        },
        permission,
    }
}

/// Takes the client's first choice where that is held. JSON stands in for protobuf that isn't.
async fn choose(
    proxy: &Proxy,
    call: &Call<'_>,
    path: &ResourcePath,
    accept: &Accept,
    demand: &ReadOptions,
) -> Result<(Choice, Arc<Cacher>, ReadResult), Bypass> {
    let view = |encoding| {
        proxy
            .registry
            .read(&path.resource, path.namespace.as_deref(), encoding, demand)
    };
    let feature = call.feature;
    let stand_in = match feature {
        Some(Feature::Topology | Feature::Projection) => accept.plain_json(),
        Some(Feature::Index) => accept.without_protobuf_objects().or(accept.plain_json()),
        None => accept.without_protobuf_objects(),
    };
    if let Some(first) = accept.first(TypeOrigin::BuiltIn)
        && feature.is_none()
        && first.shape == Representation::Object(Encoding::Protobuf)
        && proxy.settings.protobuf
        && path.resource.in_reserved_group()
    {
        match view(Encoding::Protobuf).await {
            Ok((cache, view)) => return Ok((first, cache, view)),
            Err(Miss::NotCached | Miss::Syncing | Miss::Stale | Miss::Memory)
                if stand_in.is_some() => {}
            Err(miss) => return Err(miss.into()),
        }
    }
    let choice = stand_in.ok_or(Bypass::MediaType)?;
    let (cache, view) = view(Encoding::Json).await?;
    Ok((choice, cache, view))
}
