//! Fills a cache from its file, and checks that upstream is still what the file was saved from.

use super::{
    describe::{DiscoveredType, describe},
    reuse::has_same_bytes,
    sample,
};
use crate::{
    Cacher, Disk, ListWatch,
    cacher::{Fallback, Phase, RevisionSource},
    collection::Collection,
    difference::Depth,
    disk::{FileError, SavedCache, Tables, decode_block},
    past_changes::PastChange,
    sync_error::SyncError,
};
use futures_util::{StreamExt, stream};
use informerd_store::{Object, Snapshot, key};
use informerd_task::{YieldBudget, run_blocking};
use informerd_upstream::Error;
use parking_lot::Mutex;
use std::sync::Arc;
use tokio::time::Instant;

/// How many blocks are being read and decoded while the reflector indexes the one before.
const BLOCKS_AHEAD: usize = 4;

/// A read waits for a file of up to this many objects, which loads in a fraction of a second.
/// Under `--serve-stale` it waits for any file, since there may be no upstream to forward it to.
const MAX_AWAITED_OBJECTS: usize = 10_000;

/// A file of up to this many objects is checked by a list of metadata. That is quicker than asking
/// for past changes, which ends with a bookmark only after a second or two.
const MAX_LISTED_OBJECTS: usize = 2000;

#[derive(Debug, thiserror::Error)]
enum LoadError {
    #[error(transparent)]
    File(#[from] FileError),
    #[error(transparent)]
    Sync(#[from] SyncError),
}

/// What upstream's answers say about the objects that were loaded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    /// Upstream had exactly these at their version, so a watch from there brings them up to date.
    Resumable,
    /// Only those are right that a list shows with the same uid and version.
    Doubtful,
    /// Even objects with the same version may have other bytes now.
    Outdated,
}

/// Returns `None`, and leaves the cache empty, if it has no file that can be used.
pub(super) async fn load(cacher: &Cacher, upstream: &impl ListWatch) -> Option<DiscoveredType> {
    // After a panic, the file may be older than what the cache has already answered with.
    let disk = cacher.disk().filter(|_| cacher.is_loading())?;
    let loaded = match try_load(cacher, upstream, disk, Tables::Keep).await {
        // The objects are whole. Once upstream describes the type with its Table, it is listed.
        Err(LoadError::File(error @ FileError::LostCell)) => {
            tracing::warn!("loading its file in --cache-dir without Tables: {error}");
            try_load(cacher, upstream, disk, Tables::Omit).await
        }
        loaded => loaded,
    };
    let loaded = loaded.inspect_err(|error| {
        cacher.abandon_list();
        tracing::warn!("ignoring its file in --cache-dir: {error}");
    });
    cacher.end_loading();
    loaded.ok()?
}

async fn try_load(
    cacher: &Cacher,
    upstream: &impl ListWatch,
    disk: &Arc<Disk>,
    tables: Tables,
) -> Result<Option<DiscoveredType>, LoadError> {
    let started = Instant::now();
    let Some(saved) = disk.open_cache(&cacher.id, &cacher.options, tables).await? else {
        return Ok(None);
    };
    let SavedCache {
        contents,
        ref type_info,
        version,
        objects,
        ..
    } = saved;
    let serves_stale = !cacher.context.limits().serve_stale.is_zero();
    if objects > MAX_AWAITED_OBJECTS && !serves_stale {
        cacher.enter(Phase::Loading { is_awaited: false });
    }
    cacher.begin_list(type_info.clone());
    let blocks = Arc::new(Mutex::new(saved.blocks));
    // The order of the blocks doesn't matter, so each task takes whichever is next.
    let next_block = || {
        let (blocks, type_info) = (blocks.clone(), type_info.clone());
        let pool = cacher.context.memory.pool.clone();
        run_blocking(move || {
            let block = blocks.lock().next()?;
            Some(block.and_then(|block| decode_block(&block, &type_info, &pool)))
        })
    };
    let count = blocks.lock().len();
    let mut decoded = stream::repeat_with(next_block)
        .take(count)
        .buffered(BLOCKS_AHEAD);
    let (mut loaded, mut budget) = (0, YieldBudget::default());
    while let Some(Some(block)) = decoded.next().await {
        for object in block? {
            loaded = cacher.put_in_list(object.into())?;
            budget.maybe_yield().await;
        }
    }
    if loaded != objects {
        return Err(FileError::Damaged.into());
    }
    let description = contents.description.clone();
    let fallback = if saved.is_doubted {
        Fallback::Never
    } else if serves_stale && !upstream.is_reachable().await {
        Fallback::InUse
    } else {
        Fallback::InReserve
    };
    cacher.finish_load(contents, saved.unchanged_since, version, fallback)?;
    if let Some((snapshot, file)) = cacher.snapshot().zip(saved.file) {
        disk.note_written(&cacher.id, &snapshot, Some(file));
    }
    let elapsed = started.elapsed();
    tracing::info!(objects, %version, elapsed = %format_args!("{elapsed:.1?}"), "loaded from --cache-dir");
    Ok(Some(DiscoveredType {
        description,
        type_info: type_info.clone(),
    }))
}

/// A restore of etcd gives versions out again, and a watch resumes from those without complaint. So
/// no loaded object counts until upstream is shown to have had it.
pub(super) async fn check(
    cacher: &Cacher,
    collection: &Collection<impl ListWatch>,
    loaded: &DiscoveredType,
) -> Result<Verdict, SyncError> {
    cacher.note_upstream_answers();
    let description = describe(cacher, collection).await?;
    if description != *loaded.description || description.has_unreadable_crd() {
        return Ok(Verdict::Outdated);
    }
    let snapshot = cacher.snapshot().ok_or(SyncError::Dropped)?;
    let version = snapshot.version;
    let verdict = match find_mismatch(collection, &snapshot, MAX_LISTED_OBJECTS).await {
        Ok(None) => Verdict::Resumable,
        Ok(Some(mismatch)) => {
            tracing::warn!("{mismatch}");
            cacher.note_restore(version);
            return Ok(Verdict::Outdated);
        }
        // A version has expired, or a gateway takes no list at an exact one.
        Err(error) if matches!(error.code(), Some(400 | 410 | 422)) => Verdict::Doubtful,
        Err(error) => return Err(error.into()),
    };
    Ok(
        match sample::differs(collection, snapshot, version).await? {
            true => Verdict::Outdated,
            false => verdict,
        },
    )
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
enum Mismatch {
    /// Nothing tells the two causes apart, so this is handled as a restore.
    #[error(
        "upstream had the newest object of its file otherwise, as after a change of feature gates or an etcd restore"
    )]
    Newest,
    #[error("upstream had other objects than its file, as after an etcd restore")]
    Others,
}

/// How upstream differed from `snapshot` at its version. One of more than `max_listed` objects is
/// compared with a list only if nothing cheaper confirms it.
async fn find_mismatch(
    collection: &Collection<impl ListWatch>,
    snapshot: &Snapshot,
    max_listed: usize,
) -> Result<Option<Mismatch>, Error> {
    let version = snapshot.version;
    if let Some(newest) = snapshot.iter().max_by_key(|object| object.version()) {
        if !has_same_bytes(collection, snapshot.type_info(), newest, version).await? {
            return Ok(Some(Mismatch::Newest));
        }
        if snapshot.len() > max_listed && is_same_since(collection, snapshot, newest).await? {
            return Ok(None);
        }
    }
    let difference = collection.compare(snapshot, version, Depth::Metadata);
    Ok(difference.await?.map(|_| Mismatch::Others))
}

/// Whether upstream is shown to have had exactly the objects of `snapshot`, given that it has the
/// write of `newest`, and so every write before that.
///
/// It then had each of the objects at that write. If no change up to the snapshot's version has
/// touched one, it still had them all, and an equal count leaves no room for another.
async fn is_same_since(
    collection: &Collection<impl ListWatch>,
    snapshot: &Snapshot,
    newest: &Object,
) -> Result<bool, Error> {
    let (written, version) = (newest.version(), snapshot.version);
    let changes = match written < version {
        true => collection.past_changes(written, version).await?,
        false => Some(Vec::new()),
    };
    let is_held = |it: &PastChange| {
        snapshot
            .by_key(&key(Some(&it.namespace), &it.name))
            .is_some()
    };
    Ok(changes.is_some_and(|changes| !changes.iter().any(is_held))
        && collection.count(Some(version)).await? == Some(snapshot.len()))
}

#[cfg(test)]
mod tests;
