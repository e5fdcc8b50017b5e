//! An apiserver in memory, which serves pods and fails as a test tells it to.

use super::{SECOND, cache_id, context, pod_json, run_pending};
use crate::{
    CacheConfig, CacheLimits, Cacher, ListWatch, Liveness, Memory, Registry, WatchEvent,
    WatchStream, collection::Collection, start_cacher,
};
use futures_util::future::{self, BoxFuture};
use http::{HeaderMap, HeaderValue, header};
use informerd_upstream::{
    Error, Fetched, Identity, Purpose, Stream, Verdict, discovery::ApiResource,
};
use informerd_wire::{
    DEFINING, Document, ResourceVersion, Status, event::EventType, json::Node,
    parameters::Parameters, partial, table,
};
use parking_lot::{Mutex, MutexGuard};
use serde_json::{Value, json};
use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
    time::Duration,
};
use tokio::{
    runtime::Handle,
    sync::Notify,
    time::{Instant, sleep, sleep_until, timeout_at},
};

#[derive(Clone, Default)]
pub struct Apiserver {
    script: Arc<Mutex<Script>>,
    changed: Arc<Notify>,
}

/// The apiserver's data, and how it behaves.
#[derive(Default)]
pub struct Script {
    pub is_remote: bool,
    pub rejects_streaming_lists: bool,
    /// A streaming list breaks after this many objects.
    pub cuts_streaming_lists_after: Option<usize>,
    pub omits_bookmarks: bool,
    /// It sends no periodic bookmarks, and obeys `limit` at version 0.
    pub lacks_watch_cache: bool,
    /// Its watch cache learns of other types' revisions only from a probe, as with etcd's defaults.
    pub reports_no_progress: bool,
    /// Stands for the user that the credentials belong to.
    pub user: u8,
    /// The patch number of its release.
    pub patch: u32,
    /// It gives every pod one more field.
    pub new_default: bool,
    /// Each watch gets an ERROR event with this code in place of the event with this version.
    pub unreadable: Option<(u64, u16)>,
    /// Each probe takes 10 ms, so that others can be asked for meanwhile.
    pub delays_probes: bool,
    /// Every new request fails with this error.
    pub error: Option<Error>,
    /// This many pages are refused with 429 and `Retry-After: 2`.
    pub throttled_pages: usize,
    pub page_time: Duration,
    /// Watches that were opened before this time deliver no events.
    pub late_before: Option<Instant>,
    /// Each event takes this long to arrive, those of a streaming list too.
    pub event_time: Duration,
    /// Watches deliver no events, though their connections stay alive.
    pub holds_events: bool,
    /// No watch brings the events with these versions.
    pub lost: Vec<u64>,
    /// Nothing has been answered since this time, not even a ping.
    pub silent_since: Option<informerd_task::Instant>,
    /// etcd's revision. Raising it stands for a write to another type.
    pub revision: u64,
    /// A watch from before this revision gets 410.
    pub compacted: u64,
    pub requests: Vec<(Request, Instant)>,
    /// Every change, with its revision and the pod's name.
    log: Vec<(u64, EventType, String)>,
    /// etcd's revision at the last consistent read.
    probed: u64,
    /// Watches that were opened at a lower count are broken.
    cuts: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Request {
    Discovery,
    /// A list or a watch that selects nothing.
    Probe,
    /// A list of one object, which says how many there are.
    Count,
    /// A list of one object by its name.
    Named,
    Version,
    Get,
    Page,
    StreamingList,
    Watch {
        from: u64,
    },
}

impl Apiserver {
    /// Creates these pods, at versions from 2 on.
    pub fn with_pods(names: &[&str]) -> Self {
        let server = Self::default();
        server.script().revision = 1;
        for name in names {
            server.put(name);
        }
        server
    }

    pub fn silent() -> Self {
        let server = Self::default();
        server.script().silent_since = Some(informerd_task::Instant::now());
        server
    }

    /// Open watches look at the script again once the test next waits.
    pub fn script(&self) -> MutexGuard<'_, Script> {
        self.changed.notify_waiters();
        self.script.lock()
    }

    pub(crate) fn collection(&self) -> Collection<Self> {
        Collection {
            upstream: self.clone(),
            id: cache_id(),
            selectors: Default::default(),
        }
    }

    /// Starts a cacher of the pods, and lets its reflector run.
    pub async fn cacher(&self) -> Arc<Cacher> {
        self.cacher_with(CacheLimits::default()).await
    }

    pub async fn cacher_with(&self, limits: CacheLimits) -> Arc<Cacher> {
        let cacher = start_cacher(
            self.clone(),
            cache_id(),
            true,
            Arc::default(),
            context(limits),
        );
        run_pending().await;
        cacher
    }

    /// Starts a registry, and lets it read discovery and fill its configured caches.
    pub async fn registry(&self, config: CacheConfig) -> Arc<Registry> {
        self.registry_with(config, CacheLimits::default()).await
    }

    pub async fn registry_with(&self, config: CacheConfig, limits: CacheLimits) -> Arc<Registry> {
        let memory = Arc::new(Memory::new(usize::MAX));
        let registry = Registry::start(self.clone(), config, limits, memory, Handle::current());
        run_pending().await;
        registry
    }

    /// Creates or updates a pod, and returns its version.
    pub fn put(&self, name: &str) -> u64 {
        let exists = self.script().pods_at(u64::MAX).contains_key(name);
        self.commit(
            if exists {
                EventType::Modified
            } else {
                EventType::Added
            },
            name,
        )
    }

    pub fn delete(&self, name: &str) -> u64 {
        self.commit(EventType::Deleted, name)
    }

    fn commit(&self, event: EventType, name: &str) -> u64 {
        let script = &mut *self.script();
        script.revision += 1;
        script.log.push((script.revision, event, name.into()));
        script.revision
    }

    pub fn write_another_type(&self) {
        self.script.lock().revision += 1;
    }

    /// Takes etcd back to `revision`, and leaves the watches open.
    pub fn restore(&self, revision: u64) {
        let mut script = self.script();
        script.revision = revision;
        script.log.retain(|(version, ..)| *version <= revision);
    }

    pub fn cut_watches(&self) {
        self.script().cuts += 1;
    }

    /// The requests since the last call.
    pub fn take_requests(&self) -> Vec<Request> {
        self.script()
            .requests
            .drain(..)
            .map(|(request, _)| request)
            .collect()
    }

    /// The requests since the last call, without discovery, probes and samples.
    pub fn take_reads(&self) -> Vec<Request> {
        let mut requests = self.take_requests();
        requests.retain(|request| {
            !matches!(
                request,
                Request::Discovery
                    | Request::Probe
                    | Request::Count
                    | Request::Named
                    | Request::Version
            )
        });
        requests
    }

    async fn receive(&self, request: Request) -> Result<(), Error> {
        self.script.lock().note(request);
        if self.script.lock().silent_since.is_some() {
            future::pending::<()>().await;
        }
        if request == Request::Probe && self.script.lock().delays_probes {
            sleep(SECOND / 100).await;
        }
        self.script.lock().error.clone().map_or(Ok(()), Err)
    }
}

impl Script {
    fn note(&mut self, request: Request) {
        self.requests.push((request, Instant::now()));
        if matches!(request, Request::Probe | Request::Page) {
            self.probed = self.revision;
        }
    }

    /// The revision that the apiserver's watch cache has reached.
    fn cached_revision(&self) -> u64 {
        match self.reports_no_progress {
            true => self.probed.max(self.log.last().map_or(0, |it| it.0)),
            false => self.revision,
        }
    }

    fn pod(&self, name: &str, version: u64) -> Value {
        let mut pod = pod_json(name, version);
        if self.new_default {
            pod["spec"] = json!({"new": 1});
        }
        pod
    }

    fn named(&self, name: &str, at: Option<u64>) -> String {
        let pod = self
            .pods_at(at.unwrap_or(u64::MAX))
            .get(name)
            .map(|it| self.pod(name, *it));
        list_json(self.revision, "", 0, Vec::from_iter(pod))
    }

    /// The version of each pod.
    fn pods_at(&self, revision: u64) -> BTreeMap<String, u64> {
        let mut pods = BTreeMap::new();
        for (version, event, name) in self.log.iter().filter(|(version, ..)| *version <= revision) {
            match event {
                EventType::Deleted => pods.remove(name),
                _ => pods.insert(name.clone(), *version),
            };
        }
        pods
    }

    /// A continue token is the list's revision and the number of pods sent so far.
    fn page(&mut self, query: &Parameters<'_>) -> Result<String, Error> {
        if self.throttled_pages > 0 {
            self.throttled_pages -= 1;
            return Err(Error::Status(
                Status::new(429, "", "throttled").retry_after(2),
            ));
        }
        let asked = number(query, "resourceVersion");
        let (revision, sent) = match query
            .get("continue")
            .and_then(|token| token.split_once('-'))
        {
            Some((revision, sent)) => (revision.parse().unwrap(), sent.parse().unwrap()),
            None => (asked.filter(|it| *it > 0).unwrap_or(self.revision), 0),
        };
        let limit = match asked {
            Some(0) if !self.lacks_watch_cache => usize::MAX,
            _ => number(query, "limit").unwrap() as usize,
        };
        let pods = self.pods_at(revision);
        let items = pods
            .iter()
            .skip(sent)
            .take(limit)
            .map(|(name, version)| self.pod(name, *version));
        let token = (sent + limit < pods.len()).then(|| format!("{revision}-{}", sent + limit));
        let remaining = pods.len().saturating_sub(sent + limit);
        Ok(list_json(
            revision,
            &token.unwrap_or_default(),
            remaining,
            items.collect(),
        ))
    }
}

impl ListWatch for Apiserver {
    type Watch = Watch;

    fn catalog(&self) -> BoxFuture<'_, Result<Vec<ApiResource>, Error>> {
        self.served("", "v1")
    }

    fn identity(&self) -> BoxFuture<'_, Identity> {
        let user = [self.script.lock().user; 32];
        Box::pin(future::ready(Identity {
            cluster: [0; 32],
            fingerprint: user,
            plugin: None,
            has_credentials: true,
            opaque_token: None,
            verdict: (!self.is_offline()).then_some(Verdict::User(user)),
        }))
    }

    fn is_offline(&self) -> bool {
        self.script.lock().silent_since.is_some()
    }

    fn served<'a>(
        &'a self,
        _: &'a str,
        _: &'a str,
    ) -> BoxFuture<'a, Result<Vec<ApiResource>, Error>> {
        Box::pin(async move {
            self.receive(Request::Discovery).await?;
            Ok(vec![ApiResource {
                resource: cache_id().resource,
                kind: "Pod".into(),
                aliases: Vec::new(),
                namespaced: true,
                watchable: true,
            }])
        })
    }

    fn fetch<'a>(
        &'a self,
        _: Purpose,
        url: &'a str,
        accept: &'a str,
    ) -> BoxFuture<'a, Result<Fetched, Error>> {
        Box::pin(async move {
            let body = match url
                .split_once('?')
                .map(|(_, query)| Parameters::parse(query))
            {
                _ if defines_api(url) => list_json(self.script.lock().revision, "", 0, Vec::new()),
                None if matches!(url, "/api" | "/apis" | "/api/v1") => {
                    self.receive(Request::Discovery).await?;
                    "{}".to_owned()
                }
                _ if url == "/version" => {
                    self.receive(Request::Version).await?;
                    json!({"gitVersion": format!("v1.34.{}", self.script.lock().patch)}).to_string()
                }
                Some(query) if query.get("resourceVersion") == Some("0") => {
                    self.receive(Request::Count).await?;
                    self.script.lock().page(&query)?
                }
                _ if accept == table::ACCEPT => return Err(status(406)),
                Some(ref query) if let Some(name) = selected_name(query) => {
                    self.receive(Request::Named).await?;
                    self.script
                        .lock()
                        .named(name, number(query, "resourceVersion"))
                }
                Some(query) if query.get("fieldSelector").is_some() => {
                    let revision = self.script.lock().revision;
                    self.receive(Request::Probe).await?;
                    list_json(revision, "", 0, Vec::new())
                }
                Some(query)
                    if query.get("limit") == Some("1") && accept == partial::ACCEPT_LIST =>
                {
                    self.receive(Request::Count).await?;
                    self.script.lock().page(&query)?
                }
                Some(query) => {
                    self.receive(Request::Page).await?;
                    let page_time = self.script.lock().page_time;
                    if !page_time.is_zero() {
                        sleep(page_time).await;
                    }
                    self.script.lock().page(&query)?
                }
                None => {
                    self.receive(Request::Get).await?;
                    let (_, name) = url.rsplit_once('/').unwrap();
                    let pods = self.script.lock().pods_at(u64::MAX);
                    pod_json(name, *pods.get(name).ok_or(status(404))?).to_string()
                }
            };
            let json = HeaderValue::from_static("application/json");
            Ok(Fetched {
                headers: HeaderMap::from_iter([(header::CONTENT_TYPE, json)]),
                body: body.into(),
            })
        })
    }

    fn is_reachable(&self) -> BoxFuture<'_, bool> {
        Box::pin(future::ready(self.script.lock().silent_since.is_none()))
    }

    fn is_remote(&self) -> bool {
        self.script.lock().is_remote
    }

    fn watch<'a>(
        &'a self,
        _: Purpose,
        path: &'a str,
        query: Parameters<'a>,
        _: &'a str,
        duration: Duration,
    ) -> BoxFuture<'a, Result<Watch, Error>> {
        Box::pin(async move {
            let from = number(&query, "resourceVersion");
            let request = match from {
                Some(from) => Request::Watch { from },
                None if query.get("fieldSelector").is_some() => Request::Probe,
                None => Request::StreamingList,
            };
            // No CRD or APIService ever changes, so a watch of those is ahead of every event.
            let from = if defines_api(path) {
                Some(u64::MAX)
            } else {
                self.receive(request).await?;
                from
            };
            let script = self.script.lock();
            let mut queued = VecDeque::new();
            match from {
                Some(from) if from < script.compacted => return Err(status(410)),
                Some(_) => {}
                None if script.rejects_streaming_lists => return Err(status(422)),
                None => {
                    if request == Request::StreamingList {
                        let pods = script.pods_at(u64::MAX).into_iter();
                        queued.extend(pods.map(|(name, version)| {
                            Ok(Event::new(EventType::Added, &script.pod(&name, version)))
                        }));
                        if let Some(count) = script.cuts_streaming_lists_after {
                            queued.insert(count, Err(Error::Broken("cut".into())));
                        }
                    }
                    let annotations = json!({"k8s.io/initial-events-end": "true"});
                    queued.push_back(Ok(Event::bookmark(script.revision, &annotations)));
                }
            }
            Ok(Watch {
                server: self.clone(),
                queued,
                position: from.unwrap_or(script.revision),
                start: from.unwrap_or(script.revision),
                cuts: script.cuts,
                opened: Instant::now(),
                last_event: Instant::now(),
                duration,
                next_bookmark: Watch::bookmark_after(Duration::ZERO, duration),
            })
        })
    }
}

impl Liveness for Apiserver {
    fn last_heard(&self) -> informerd_task::Instant {
        let silent_since = self.script.lock().silent_since;
        silent_since.unwrap_or_else(informerd_task::Instant::now)
    }
}

pub struct Watch {
    server: Apiserver,
    /// The initial events of a streaming list.
    queued: VecDeque<Result<Event, Error>>,
    /// Every change up to this revision has been sent.
    position: u64,
    start: u64,
    cuts: usize,
    opened: Instant,
    last_event: Instant,
    duration: Duration,
    /// The age at which the next bookmark is due.
    next_bookmark: Duration,
}

impl Watch {
    /// As in kube-apiserver, bookmarks come every minute, and two seconds before the end.
    fn bookmark_after(age: Duration, duration: Duration) -> Duration {
        let last = duration.saturating_sub(2 * SECOND);
        if age < last {
            last.min(age + 60 * SECOND)
        } else {
            duration
        }
    }

    fn pending_event(&mut self) -> Option<Result<Event, Error>> {
        let script = self.server.script.lock();
        if script.cuts > self.cuts {
            return Some(Err(Error::Broken("cut".into())));
        }
        let is_bookmark_due = self.opened.elapsed() >= self.next_bookmark;
        if is_bookmark_due {
            self.next_bookmark = Self::bookmark_after(self.opened.elapsed(), self.duration);
        }
        let is_late = script.late_before.is_some_and(|time| self.opened < time);
        if is_late || script.holds_events || script.silent_since.is_some() {
            return None;
        }
        if let Some((version, event, name)) = script
            .log
            .iter()
            .find(|(version, ..)| *version > self.position && !script.lost.contains(version))
        {
            if let Some((_, code)) = script.unreadable.filter(|(at, _)| at == version) {
                return Some(Err(status(code)));
            }
            self.position = *version;
            return Some(Ok(Event::new(*event, &script.pod(name, *version))));
        }
        let revision = script.cached_revision();
        let has_none = script.omits_bookmarks
            || script.lacks_watch_cache
            || (script.reports_no_progress && revision <= self.start);
        (is_bookmark_due && !has_none).then(|| Ok(Event::bookmark(revision, &json!({}))))
    }
}

impl WatchStream for Watch {
    type Event = Event;

    async fn next(&mut self) -> Result<Option<Event>, Error> {
        let changed = self.server.changed.clone();
        while !self.remaining().is_zero() {
            let event_time = self.server.script.lock().event_time;
            if !event_time.is_zero() {
                sleep_until(self.last_event + event_time).await;
            }
            let changed = changed.notified();
            if let Some(event) = self.queued.pop_front().or_else(|| self.pending_event()) {
                self.last_event = Instant::now();
                return event.map(Some);
            }
            let _ = timeout_at(self.opened + self.next_bookmark, changed).await;
        }
        Ok(None)
    }

    fn liveness(&self) -> Arc<dyn Liveness> {
        Arc::new(self.server.clone())
    }

    fn age(&self) -> Duration {
        self.opened.elapsed()
    }

    fn remaining(&self) -> Duration {
        self.duration.saturating_sub(self.age())
    }

    fn silence(&self) -> Duration {
        self.last_event.elapsed()
    }

    fn max_silence(&self) -> Duration {
        Stream::MAX_SILENCE
    }
}

pub struct Event {
    kind: EventType,
    json: String,
}

impl Event {
    fn new(kind: EventType, object: &Value) -> Self {
        Self {
            kind,
            json: object.to_string(),
        }
    }

    fn bookmark(revision: u64, annotations: &Value) -> Self {
        let metadata = json!({"resourceVersion": revision.to_string(), "annotations": annotations});
        Self::new(EventType::Bookmark, &json!({"metadata": metadata}))
    }
}

impl WatchEvent for Event {
    fn decode(&self, _: usize) -> Result<(EventType, Document<'_>), Error> {
        Ok((self.kind, Document::Json(Node::new(&self.json))))
    }

    fn proof(&self) -> Option<(informerd_task::Instant, ResourceVersion)> {
        None
    }
}

/// `kind` comes first, as in the lists of every built-in type.
fn list_json(revision: u64, token: &str, remaining: usize, items: Vec<Value>) -> String {
    let metadata = json!({"resourceVersion": revision.to_string(), "continue": token, "remainingItemCount": remaining});
    let items = Value::from(items);
    format!(r#"{{"kind":"PodList","apiVersion":"v1","metadata":{metadata},"items":{items}}}"#)
}

/// Whether `url` is about all the CRDs or APIServices.
fn defines_api(url: &str) -> bool {
    let path = url.split_once('?').map_or(url, |(path, _)| path);
    DEFINING.iter().any(|(_, plural)| path.ends_with(plural))
}

fn selected_name<'a>(query: &'a Parameters<'_>) -> Option<&'a str> {
    let name = query.get("fieldSelector")?.strip_prefix("metadata.name=");
    name.filter(|it| !it.contains(','))
}

fn number(query: &Parameters<'_>, name: &str) -> Option<u64> {
    Some(query.get(name)?.parse().unwrap())
}

pub fn status(code: u16) -> Error {
    Error::Status(Status::new(code, "", "scripted"))
}
