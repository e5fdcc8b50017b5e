//! Fills a cache with a consistent list, holding at most an event or a few pages of it at a time.

use super::{decode, describe::DiscoveredType, reuse};
use crate::{
    Cacher, ListWatch, WatchStream,
    cacher::{Edit, FEW_OBJECTS, Remaining},
    collection::Collection,
    pages::{Pages, first_page_limit, retry_throttled},
    sync_error::SyncError,
};
use futures_util::TryStreamExt;
use informerd_store::TypeInfo;
use informerd_task::{YieldBudget, run_blocking};
use informerd_upstream::{Error, Purpose, Stream};
use informerd_wire::{ResourceVersion, parameters::Parameters, table::Layout};
use std::{pin::pin, sync::Arc, time::Duration};
use tokio::time::{Instant, timeout};

/// The apiserver ends an empty streaming list at once. A gateway may drop that bookmark.
const END_OF_EMPTY_LIST_TIMEOUT: Duration = Duration::from_secs(3);

/// How many pages are being decoded, on other threads, while the next is fetched.
const PAGES_AHEAD: usize = 2;

const PROGRESS_INTERVAL: Duration = Duration::from_secs(2);

/// One list in progress.
struct Listing<'a, L> {
    cacher: &'a Cacher,
    collection: &'a Collection<L>,
    type_info: &'a Arc<TypeInfo>,
    objects: usize,
    /// The length of the largest object so far, also of a streaming list that was cut short.
    largest: usize,
    reported: Instant,
    waited_for_memory: Duration,
}

/// Returns the watch that a streaming list goes on as, which upstream ends after `duration`.
/// `may_reuse` says that a held object is right if upstream has it in the same version.
pub(super) async fn list<L: ListWatch>(
    cacher: &Cacher,
    collection: &Collection<L>,
    DiscoveredType {
        type_info,
        description,
    }: &DiscoveredType,
    duration: Duration,
    streamed_before: bool,
    may_reuse: bool,
) -> Result<Option<L::Watch>, SyncError> {
    let started = Instant::now();
    let mut listing = Listing {
        cacher,
        collection,
        type_info,
        objects: 0,
        largest: 0,
        reported: started,
        waited_for_memory: Duration::ZERO,
    };
    let dry_run = || retry_throttled(|| should_stream(cacher, collection, type_info));
    let should_stream = streamed_before || dry_run().await?;
    let mut listed = None;
    if may_reuse {
        let began = cacher.begin_list(type_info.clone());
        listed = reuse::list_changes(cacher, collection, type_info)
            .await?
            .map(|version| (began, version, None));
    }
    if listed.is_none() && should_stream && listing.may_be_small() {
        let began = cacher.begin_list(type_info.clone());
        listed = listing
            .streamed(duration)
            .await?
            .map(|(version, stream)| (began, version, Some(stream)));
    }
    let (began, version, stream) = match listed {
        Some(listed) => listed,
        None => {
            if streamed_before {
                // Clients' streaming lists need the bookmark that ends one.
                dry_run().await?;
            }
            (
                cacher.begin_list(type_info.clone()),
                listing.paged().await?,
                None,
            )
        }
    };
    cacher.finish_list(began, description.clone(), version)?;
    let objects = cacher.snapshot().map_or(0, |snapshot| snapshot.len());
    let elapsed = format_args!("{:.1?}", started.elapsed());
    tracing::info!(objects, %version, %elapsed, "synced");
    Ok(stream)
}

/// Tries a streaming list of nothing, which shows what a full one would do at almost no cost.
/// Over a slow link it has to be compressed, as pages are.
async fn should_stream(
    cacher: &Cacher,
    collection: &Collection<impl ListWatch>,
    type_info: &TypeInfo,
) -> Result<bool, Error> {
    let (path, mut query) = collection.empty_read(type_info.namespaced, "");
    decode::include_objects(type_info, &mut query);
    let attempt = async {
        let mut stream = open_stream(
            collection,
            Purpose::Check,
            type_info,
            &path,
            query,
            2 * END_OF_EMPTY_LIST_TIMEOUT,
        )
        .await?;
        let works = match timeout(END_OF_EMPTY_LIST_TIMEOUT, stream.next()).await {
            Ok(event) => event?.map_or(Ok(false), |it| {
                decode::end_of_empty_list(cacher, type_info, &it)
            })?,
            Err(_) => false,
        };
        Ok::<_, Error>(works && (stream.is_compressed() || !collection.upstream.is_remote()))
    };
    match attempt.await {
        // An older apiserver rejects the option, and one on an older etcd fails the watch.
        Err(error) if matches!(error.code(), Some(400 | 406 | 422 | 500)) => Ok(false),
        result => result,
    }
}

async fn open_stream<L: ListWatch>(
    collection: &Collection<L>,
    purpose: Purpose,
    type_info: &TypeInfo,
    path: &str,
    mut query: Parameters<'_>,
    duration: Duration,
) -> Result<L::Watch, Error> {
    query.set("sendInitialEvents", true);
    query.set("resourceVersionMatch", "NotOlderThan");
    collection
        .upstream
        .watch(purpose, path, query, decode::accept(type_info), duration)
        .await
}

impl<L: ListWatch> Listing<'_, L> {
    /// Whether to begin with a streaming list. That holds one object at a time however large they
    /// are, but costs the apiserver twice as much for each. Only pages show how an unknown kind's
    /// rows are sorted.
    fn may_be_small(&self) -> bool {
        let held = self.cacher.snapshot().map_or(0, |snapshot| snapshot.len());
        held <= FEW_OBJECTS
            && !self
                .type_info
                .table
                .as_ref()
                .is_some_and(Layout::is_learned)
    }

    /// Returns `None` if the type turns out to be large, if only pages have an object's defaults, or
    /// if the list was cut short. The apiserver does that when a busy type's events pile up behind
    /// the initial state, and would do it again.
    async fn streamed(
        &mut self,
        duration: Duration,
    ) -> Result<Option<(ResourceVersion, L::Watch)>, SyncError> {
        let Self {
            cacher,
            collection,
            type_info,
            ..
        } = *self;
        let path = collection.id.path();
        let open = || {
            open_stream(
                collection,
                Purpose::Sync,
                type_info,
                &path,
                decode::query(type_info),
                duration,
            )
        };
        let mut stream = retry_throttled(open).await?;
        loop {
            let event = match timeout(Stream::MAX_SILENCE, stream.next()).await {
                Ok(Ok(Some(event))) => event,
                Ok(Ok(None) | Err(Error::Broken(_))) | Err(_) => {
                    tracing::info!(
                        objects = self.objects,
                        "the list was cut short, so listing in pages"
                    );
                    return Ok(None);
                }
                Ok(Err(error)) => return Err(error.into()),
            };
            let decoded = decode::event(cacher, type_info, &event)?;
            match decoded.edit {
                Some(_) if self.objects >= FEW_OBJECTS => {
                    cacher.note_remaining(Remaining::Many);
                    return Ok(None);
                }
                Some(_) if decoded.may_lack_defaults => return Ok(None),
                Some(edit) => self.add(edit).await?,
                None if decoded.ends_initial_events => return Ok(Some((decoded.version, stream))),
                None => {}
            }
        }
    }

    async fn paged(&mut self) -> Result<ResourceVersion, SyncError> {
        let Self {
            cacher,
            collection,
            type_info,
            ..
        } = *self;
        let pages = Pages::new(
            &collection.upstream,
            Purpose::Sync,
            collection.id.path(),
            decode::query(type_info),
            decode::accept(type_info),
            first_page_limit(self.largest),
        )
        .within(cacher.context.memory.limit());
        let pages = pages.into_stream();
        let decoded = pages.map_ok(|page| {
            let (type_info, pool) = (type_info.clone(), cacher.context.memory.pool.clone());
            run_blocking(move || Ok((decode::page(&type_info, &page.fetched, &pool)?, page.meta)))
        });
        let mut decoded = pin!(decoded.try_buffered(PAGES_AHEAD));
        let (mut version, mut budget) = (None, YieldBudget::default());
        while let Some((objects, meta)) = decoded.try_next().await? {
            for object in objects {
                budget.maybe_yield().await;
                self.add(Edit::Put(object)).await?;
            }
            cacher.note_remaining(Remaining::objects(meta.remaining.unwrap_or(self.objects)));
            cacher.expect_objects(meta.remaining.unwrap_or(0));
            version = meta.version;
        }
        Ok(version.expect("the last page has a version"))
    }

    async fn add(&mut self, edit: Edit) -> Result<(), SyncError> {
        if let Edit::Put(object) = &edit {
            self.largest = self.largest.max(object.item_length());
        }
        self.objects = self.cacher.add_to_list(edit)?;
        self.cacher
            .context
            .memory
            .wait_for_clients(&mut self.waited_for_memory)
            .await;
        if self.reported.elapsed() >= PROGRESS_INTERVAL {
            self.reported = Instant::now();
            tracing::info!(objects = self.objects, "syncing");
        }
        Ok(())
    }
}
