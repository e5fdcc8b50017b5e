//! Makes the requests with which a reflector starts, but holds no cache. So `informerd check` can
//! run within the memory limit of a container whose instance is serving.

use super::{
    decode,
    describe::{DiscoveredType, describe},
};
use crate::{
    CacheContext, CacheId, Cacher, ListWatch, ResourceOptions,
    collection::Collection,
    pages::{Pages, first_page_limit, retry_throttled},
    past_changes::SHORT_WATCH,
    sync_error::SyncError,
};
use informerd_store::{Compressor, MemoryPool, Snapshot, TypeInfo};
use informerd_upstream::{Error, Purpose};
use informerd_wire::ResourceVersion;
use std::{iter::Sum, sync::Arc};
use tokio::sync::Mutex;

/// A type with more pages than this is judged by those.
const MAX_PAGES: usize = 25;
/// This much of a type is held, to see how well it compresses.
const SAMPLE_BYTES: usize = 2 << 20;

/// The memory that one or more caches would take.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Footprint {
    pub plain: usize,
    /// Once memory is short.
    pub compressed: usize,
    pub certainty: Certainty,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Certainty {
    /// Every object was read.
    #[default]
    Measured,
    /// The other objects are taken to be like the first.
    Estimated,
    /// Upstream didn't say how many others there are, as it doesn't under selectors.
    AtLeast,
}

impl Sum for Footprint {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), |sum, it| Self {
            plain: sum.plain.saturating_add(it.plain),
            compressed: sum.compressed.saturating_add(it.compressed),
            certainty: sum.certainty.max(it.certainty),
        })
    }
}

/// Describes the type, reads its first pages and opens a watch. Trials that run at once share
/// `reading`, so that only one of them holds a page.
pub(crate) async fn try_out(
    upstream: impl ListWatch,
    id: CacheId,
    options: Arc<ResourceOptions>,
    context: Arc<CacheContext>,
    reading: &Mutex<()>,
) -> Result<Footprint, SyncError> {
    let collection = Arc::new(Collection {
        upstream,
        id: id.clone(),
        selectors: options.selectors.clone(),
    });
    let cacher = Cacher::new(id, true, options, context, collection.clone());
    let description = describe(&cacher, &collection).await?;
    let DiscoveredType { type_info, .. } = DiscoveredType::new(description, &cacher);
    let (footprint, version) = {
        let _turn = reading.lock().await;
        measure(&collection, &type_info, &cacher.context.memory.pool).await?
    };
    let (path, accept) = (cacher.id.path(), decode::accept(&type_info));
    let mut query = decode::query(&type_info);
    query.set("resourceVersion", version);
    let upstream = &collection.upstream;
    let watch = || upstream.watch(Purpose::Check, &path, query.clone(), accept, SHORT_WATCH);
    retry_throttled(watch).await?;
    Ok(footprint)
}

/// Also returns the list's version.
async fn measure(
    collection: &Collection<impl ListWatch>,
    type_info: &Arc<TypeInfo>,
    pool: &MemoryPool,
) -> Result<(Footprint, ResourceVersion), Error> {
    let mut pages = Pages::new(
        &collection.upstream,
        Purpose::Check,
        collection.id.path(),
        decode::query(type_info),
        decode::accept(type_info),
        1,
    );
    let mut sample = Snapshot::new(type_info.clone());
    let (mut count, mut size, mut largest, mut last) = (0, 0, 0, None);
    for _ in 0..MAX_PAGES {
        let Some(page) = pages.next().await? else {
            break;
        };
        for object in decode::page(type_info, &page.fetched, pool)? {
            (count, size) = (count + 1, size + object.size());
            largest = largest.max(object.item_length());
            if sample.size() < SAMPLE_BYTES {
                sample.insert(object.into());
            }
        }
        // Large objects may follow small ones, so no page is longer than a first one.
        pages.set_limit(first_page_limit(largest));
        last = Some(page.meta);
    }
    let last = last.expect("a list has a page");
    let (certainty, others) = match last.remaining {
        _ if last.token.is_empty() => (Certainty::Measured, 0),
        Some(others) => (Certainty::Estimated, others),
        None => (Certainty::AtLeast, 0),
    };
    let plain = size.saturating_add(others.saturating_mul(size / count.max(1)));
    let footprint = Footprint {
        plain,
        compressed: (plain as f64 * compression(&sample, pool)) as usize,
        certainty,
    };
    Ok((footprint, last.required_version()?))
}

/// The part of its size that compression leaves of `sample`.
fn compression(sample: &Snapshot, pool: &MemoryPool) -> f64 {
    let compressor = Compressor::default();
    sample.iter().for_each(|it| compressor.compress(it, pool));
    compressor.flush(pool);
    match compressor.is_trained() {
        true => sample.resident_size() as f64 / sample.size() as f64,
        false => 1.0,
    }
}
