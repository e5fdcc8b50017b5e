//! Fills a cache with a consistent list, holding at most an event or a page of it at a time.

use super::decode;
use crate::{
    Cache, Schema, Turn,
    cache::Edit,
    problem::Problem,
    upstream::{Error, Fetched, Stream},
};
use informerd_wire::{Version, list::ListMeta, query::Parameters};
use std::{sync::Arc, time::Duration};
use tokio::time::{Instant, timeout};

const PROGRESS_EVERY: Duration = Duration::from_secs(2);

/// Pages grow towards this many bytes, from a size that is safe for the largest objects.
const PAGE_SIZE: usize = 2 << 20;
const FIRST_PAGE_LIMIT: usize = 20;
const LARGEST_PAGE_LIMIT: usize = 2000;

struct Listing<'a> {
    cache: &'a Cache,
    schema: &'a Schema,
    objects: usize,
    reported: Instant,
}

/// Returns the watch that a streaming list goes on as.
pub(super) async fn list(cache: &Cache, schema: &Arc<Schema>) -> Result<Option<Stream>, Problem> {
    let started = Instant::now();
    let mut listing = Listing {
        cache,
        schema,
        objects: 0,
        reported: started,
    };
    let began = cache.begin_list(schema.clone());
    let (version, stream) = match listing.streamed().await {
        Ok((version, stream)) => (version, Some(stream)),
        // An older apiserver rejects the option, and one on an older etcd fails the watch.
        Err(Problem::Upstream(error))
            if matches!(error.code(), Some(400 | 422 | 500)) && listing.objects == 0 =>
        {
            (listing.paged().await?, None)
        }
        Err(problem) => return Err(problem),
    };
    cache.finish_list(began, version)?;
    let elapsed = format_args!("{:.1?}", started.elapsed());
    tracing::info!(objects = listing.objects, %version, %elapsed, "synced");
    Ok(stream)
}

pub(super) async fn page(
    cache: &Cache,
    schema: &Schema,
    query: &Parameters<'_>,
) -> Result<Fetched, Problem> {
    let url = query.url(&cache.id.path());
    match cache.upstream.fetch(&url, decode::accept(schema)).await {
        Err(Error::Status(status)) if status.code == 400 && schema.is_narrowed() => {
            Err(Problem::Selector(status))
        }
        page => Ok(page?),
    }
}

impl Listing<'_> {
    async fn streamed(&mut self) -> Result<(Version, Stream), Problem> {
        let Self { cache, schema, .. } = *self;
        let mut query = decode::query(schema);
        query.set("sendInitialEvents", true);
        query.set("resourceVersionMatch", "NotOlderThan");
        let mut stream = cache
            .upstream
            .watch(
                &cache.id.path(),
                query,
                decode::accept(schema),
                Stream::long(),
            )
            .await?;
        loop {
            let event = timeout(Stream::MAX_SILENCE, stream.next())
                .await
                .map_err(Error::from)??;
            let event = event.ok_or(Error::Broken("the list was cut short".into()))?;
            let decoded = decode::event(cache, schema, &event)?;
            match decoded.edit {
                Some(edit) => self.add(edit)?,
                None if decoded.ends_initial_events => return Ok((decoded.version, stream)),
                None => {}
            }
        }
    }

    async fn paged(&mut self) -> Result<Version, Problem> {
        let Self { cache, schema, .. } = *self;
        let (mut query, mut limit) = (decode::query(schema), FIRST_PAGE_LIMIT);
        loop {
            query.set("limit", limit);
            let page = match page(cache, schema, &query).await {
                Err(problem) if problem == Fetched::TOO_LARGE.into() && limit > 1 => {
                    limit = limit.div_ceil(8);
                    continue;
                }
                page => page?,
            };
            let (mut turn, document) = (Turn::default(), page.document()?);
            let entries = decode::entries(schema, &document)?;
            for entry in entries {
                turn.share().await;
                self.add(Edit::Put(decode::object(cache, schema, entry)?))?;
            }
            let meta = ListMeta::read(&document);
            if meta.token.is_empty() {
                return Ok(meta.required_version()?);
            }
            query.set("continue", meta.token);
            limit = (limit * PAGE_SIZE / page.body.len()).clamp(1, LARGEST_PAGE_LIMIT);
        }
    }

    fn add(&mut self, edit: Edit) -> Result<(), Problem> {
        self.objects = self.cache.add_to_list(edit)?;
        if self.reported.elapsed() >= PROGRESS_EVERY {
            self.reported = Instant::now();
            tracing::info!(objects = self.objects, "syncing");
        }
        Ok(())
    }
}
