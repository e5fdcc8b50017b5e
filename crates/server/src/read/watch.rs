//! A watch, as a stream of encoded events.

use super::{
    ReadError, Selected,
    chunk::{self, CHUNK},
    gzip,
    hand_over::HandOver,
    list_query::{self, WatchFilter},
    render::Renderer,
};
use crate::{
    counted::counted,
    query_pool::QueryShare,
    request::{Bypass, RestOfWatch, Successor, WatchEnd},
};
use bytes::Bytes;
use futures_util::{
    FutureExt, Stream, StreamExt,
    future::{self, BoxFuture, Either},
    stream::{self, BoxStream},
};
use informerd_cacher::{CacheWatcher, Memory, Miss, PendingItems, Resumed, Revoked, WatchUpdate};
use informerd_store::{Change, Object, Reservation, Selection};
use informerd_task::YieldBudget;
use informerd_wire::{
    ResourceVersion, Status,
    accept::Representation,
    event::{self, EventType},
    list_query::ListQuery,
    options::{Start, Watch},
    table::Timestamp,
};
use std::{mem, pin::Pin, sync::Arc, time::Duration, vec};
use tokio::time::{Instant, Sleep, sleep_until, timeout_at};

const BOOKMARK_INTERVAL: Duration = Duration::from_secs(60);
/// The last bookmark comes this long before the timeout, as by `nextBookmarkTime` in the
/// apiserver's `pkg/storage/cacher/cache_watcher.go`.
const BOOKMARK_LEAD: Duration = Duration::from_secs(2);

struct Watcher {
    renderer: Renderer,
    subscription: CacheWatcher,
    /// The conditions of `where`. The subscription only sifts by one of them, as far as that is
    /// quick enough to do under the cacher's lock.
    filter: Option<WatchFilter>,
    memory: Arc<Memory>,
    /// The objects of the initial state that are left, and the memory for sending them.
    initial: Option<(PendingItems, Reservation)>,
    /// Whether several events of the initial state may share one chunk.
    batches: bool,
    is_gzip: bool,
    budget: YieldBudget,
    /// Whether the initial state ends in a bookmark.
    marked: bool,
    changes: vec::IntoIter<Arc<Change>>,
    /// The version that the watch began at.
    start: ResourceVersion,
    bookmarks: bool,
    /// Whether the next Table carries the column definitions.
    columns: bool,
    deadline: Instant,
    /// Fires at the next bookmark, or else at the deadline.
    timer: Pin<Box<Sleep>>,
    ended: BoxFuture<'static, ()>,
    failed: bool,
    hand_over: Option<Box<HandOver>>,
    /// Resolves to the successor when that is to take over.
    succession: BoxFuture<'static, Arc<dyn Successor>>,
    /// The successor's events, once it has. The subscription then only keeps the cache warm.
    rest: Option<BoxStream<'static, Bytes>>,
}

/// Whether a watch over HTTP is compressed. As from Kubernetes 1.37, only a streaming list is.
pub(super) fn is_gzip(selected: &Selected<'_>, watch: &Watch) -> bool {
    selected.encoder.gzip.is_some()
        && watch.needs_streaming
        && matches!(watch.start, Start::State { marked: true, .. })
}

/// The events of a watch, and the warnings about its `list_query`. If the client is another
/// instance that is to get the proofs, `hands_on` is when its request arrived.
pub(super) async fn events(
    selected: &Selected<'_>,
    watch: &Watch,
    list_query: Option<(&ListQuery, QueryShare)>,
    batches: bool,
    hands_on: Option<informerd_task::Instant>,
    end: WatchEnd,
) -> Result<(impl Stream<Item = Bytes> + use<>, Vec<String>), ReadError> {
    let Selected {
        cache,
        cached,
        renderer,
        recency,
        ..
    } = selected;
    let (snapshot, type_info) = (&cached.snapshot, renderer.type_info());
    let can_stream = type_info.end_bookmark().is_some();
    if watch.needs_streaming && !can_stream {
        return Err(Bypass::Malformed.into());
    }
    let marked = can_stream && matches!(watch.start, Start::State { marked: true, .. });
    if marked && !renderer.can_mark_end_of_list() {
        return Err(Bypass::MediaType.into());
    }
    let query =
        Selection::new(type_info, selected.namespace, &watch.selectors).map_err(Miss::from)?;
    let filter = list_query
        .map(|(query, share)| list_query::for_watch(selected, query, share))
        .transpose()?;
    let (initial, warnings) = match watch.start {
        Start::State { .. } => {
            let scan = || async {
                Ok(match &filter {
                    Some(filter) => list_query::initial_state(selected, &query, filter).await?,
                    None => (cache.select(snapshot, &query).await, Vec::new()),
                })
            };
            let (objects, warnings, buffers) = selected.select(usize::MAX, scan).await?;
            (Some((cache.track(objects), buffers)), warnings)
        }
        _ => (None, Vec::new()),
    };
    if let Start::After(version) = watch.start
        && cached.stale.is_none()
    {
        cache.look_before_history(version).await;
    }
    let (start, mut subscription) = match watch.start {
        Start::After(version) => {
            match cache.resume(snapshot, query, version, recency.is_strict())? {
                Resumed::Watching(subscription) => (version, subscription),
                Resumed::Expired(status) => {
                    let expired = stream::once(future::ready(failure(renderer, &status)));
                    return Ok((Either::Left(expired), warnings));
                }
            }
        }
        _ => (
            snapshot.version(),
            cache.subscribe(snapshot, query, recency.is_strict()),
        ),
    };
    if let Some(filter) = &filter {
        subscription.sift(filter.sieves());
    }
    let deadline = Instant::now()
        + watch
            .timeout
            .unwrap_or_else(|| Duration::from_secs(fastrand::u64(1800..3600)));
    let mut watcher = Watcher {
        is_gzip: batches && is_gzip(selected, watch),
        renderer: renderer.clone(),
        subscription,
        filter,
        memory: selected.memory.clone(),
        initial,
        batches,
        budget: YieldBudget::default(),
        marked,
        changes: Vec::new().into_iter(),
        start,
        bookmarks: watch.bookmarks && !type_info.lacks_watch_cache(),
        columns: matches!(renderer.representation(), Representation::Table(_)),
        deadline,
        timer: Box::pin(sleep_until(deadline)),
        succession: match end.successor.clone() {
            Some(next) => Box::pin(next.clone().due().map(|()| next)),
            None => Box::pin(future::pending()),
        },
        rest: None,
        ended: Box::pin(async move { end.wait().await }),
        failed: false,
        hand_over: hands_on.map(|arrived| Box::new(HandOver::new(arrived, cache.proofs()))),
    };
    watcher.set_timer();
    let events = stream::unfold(Box::new(watcher), async |mut it| {
        Some((it.next().await?, it))
    });
    Ok((Either::Right(events.fuse()), warnings))
}

impl Watcher {
    /// Nothing but a failure ends a watch within its initial state. Versions aren't in order
    /// there, so a client that resumed from the last one would have a gap.
    async fn next(&mut self) -> Option<Bytes> {
        if self.initial.is_some()
            && let Some(events) = Box::pin(self.next_initial()).await
        {
            return Some(events);
        }
        while !self.failed {
            if let Some(rest) = &mut self.rest {
                let event = tokio::select! {
                    biased;
                    () = &mut self.ended => None,
                    event = rest.next() => event,
                };
                return Some(self.packed(event?));
            }
            while let Some(change) = self.changes.next() {
                // The client resumes, and is then forwarded.
                if matches!(self.renderer.representation(), Representation::Table(_))
                    && !self.renderer.type_info().has_sure_table()
                {
                    return None;
                }
                let selectors = self.subscription.query();
                let seen = match &self.filter {
                    Some(filter) => {
                        // A run of changes that don't match sends nothing, and so would never pause.
                        Box::pin(self.budget.maybe_yield()).await;
                        let event =
                            Box::pin(timeout_at(self.deadline, filter.event(&change, selectors)));
                        tokio::select! {
                            biased;
                            seen = event => seen.ok()?,
                            () = &mut self.ended => return None,
                        }
                    }
                    None => change.seen_by(selectors),
                };
                if let Some(event) = seen.and_then(|(event, it)| self.change(&change, event, it)) {
                    return Some(event);
                }
            }
            if let Some(hand_over) = &mut self.hand_over
                && let Some(event) = hand_over.event(&self.subscription, self.renderer.encoding())
            {
                return Some(self.packed(event));
            }
            tokio::select! {
                biased;
                () = &mut self.ended => break,
                successor = &mut self.succession => {
                    // Another instance resumes by itself, and so learns that no proofs will follow.
                    if self.hand_over.is_some() {
                        break;
                    }
                    self.rest = Some(successor.events(RestOfWatch {
                        after: self.subscription.position(),
                        representation: self.renderer.representation(),
                        timeout: self.deadline.saturating_duration_since(Instant::now()),
                    }));
                }
                () = &mut self.timer => {
                    if self.timer.deadline() >= self.deadline {
                        break;
                    }
                    self.set_timer();
                    if let Some(event) = self.bookmark() {
                        return Some(event);
                    }
                }
                next = self.subscription.next() => match next {
                    WatchUpdate::Changes(changes) => self.changes = changes.into_iter(),
                    WatchUpdate::Expired(status) => return Some(self.fail(&status)),
                    WatchUpdate::Closed => break,
                },
                () = HandOver::changed(self.hand_over.as_deref_mut()) => {}
            }
        }
        None
    }

    async fn next_initial(&mut self) -> Option<Bytes> {
        let ((initial, _), mut events) = (self.initial.as_ref()?, Vec::new());
        initial.note_progress();
        let next = loop {
            self.budget.maybe_yield().await;
            let next = initial.pop();
            let Ok(Some(object)) = &next else { break next };
            if self.batches && events.is_empty() {
                events = chunk::buffer(CHUNK);
            }
            write_event(
                &self.renderer,
                EventType::Added,
                object,
                mem::take(&mut self.columns),
                &mut events,
            );
            if !self.batches || events.len() >= CHUNK {
                break next;
            }
        };
        if !events.is_empty() {
            return Some(self.packed(events));
        }
        self.initial = None;
        if let Err(Revoked) = next {
            return Some(self.fail(&Status::new(410, "Expired", Revoked.to_string())));
        }
        let marker = self
            .renderer
            .type_info()
            .end_bookmark()
            .filter(|_| self.marked)?;
        let marker = marker.with_resource_version(self.start);
        Some(self.bookmark_event(&marker, true))
    }

    fn change(&mut self, change: &Change, event: EventType, object: &Object) -> Option<Bytes> {
        let (form, has_columns) = (self.renderer.form(event, self.is_gzip), self.columns);
        let second = match form.representation {
            Representation::Table(_) => Timestamp::now().as_second(),
            _ => 0,
        };
        let mut encode = || match (event, &change.before) {
            (EventType::Modified, Some(before)) if self.renderer.hides_change(before, object) => {
                Bytes::new()
            }
            (EventType::Deleted, _) => {
                self.event(event, &object.with_resource_version(change.version))
            }
            _ => self.event(event, object),
        };
        let frame = match has_columns {
            true => encode(),
            false => change.frame(form, second, encode),
        };
        // An empty frame tells the projection's other watchers that the change is hidden.
        Some(frame).filter(|frame| !frame.is_empty())
    }

    fn bookmark(&mut self) -> Option<Bytes> {
        let position = self.subscription.position();
        let template = self
            .renderer
            .type_info()
            .bookmark()
            .filter(|_| position > self.start)?;
        Some(self.bookmark_event(&template.with_resource_version(position), false))
    }

    fn bookmark_event(&mut self, object: &Object, ends_list: bool) -> Bytes {
        let renderer = self.renderer.for_bookmark(ends_list);
        let columns = mem::take(&mut self.columns);
        self.packed(encode(&renderer, EventType::Bookmark, object, columns))
    }

    fn set_timer(&mut self) {
        let now = Instant::now();
        let last = self
            .deadline
            .checked_sub(BOOKMARK_LEAD)
            .filter(|it| self.bookmarks && *it > now);
        self.timer
            .as_mut()
            .reset(last.map_or(self.deadline, |last| last.min(now + BOOKMARK_INTERVAL)));
    }

    fn event(&mut self, event: EventType, object: &Object) -> Bytes {
        let frame = encode(&self.renderer, event, object, mem::take(&mut self.columns));
        let mut frame: Vec<u8> = self.packed(frame);
        frame.shrink_to_fit();
        counted(frame, &self.memory)
    }

    fn fail(&mut self, status: &Status) -> Bytes {
        self.failed = true;
        self.packed(failure(&self.renderer, status))
    }

    /// Whole events, as they are sent.
    fn packed<T: From<Vec<u8>>>(&self, events: impl AsRef<[u8]> + Into<T>) -> T {
        match self.is_gzip {
            true => gzip::member(events.as_ref()).into(),
            false => events.into(),
        }
    }
}

fn encode(renderer: &Renderer, event: EventType, object: &Object, columns: bool) -> Vec<u8> {
    let mut frame = Vec::new();
    write_event(renderer, event, object, columns, &mut frame);
    frame
}

fn write_event(
    renderer: &Renderer,
    event: EventType,
    object: &Object,
    columns: bool,
    out: &mut Vec<u8>,
) {
    event::encode(renderer.encoding(), event, out, |out| {
        renderer.write_object(object, columns, out)
    });
}

fn failure(renderer: &Renderer, status: &Status) -> Bytes {
    let (encoding, mut frame) = (renderer.encoding(), Vec::new());
    event::encode(encoding, EventType::Error, &mut frame, |out| {
        status.encode(encoding, out)
    });
    frame.into()
}
