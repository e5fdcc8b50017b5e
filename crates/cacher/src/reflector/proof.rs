//! Keeps proving that a cache is current, for as long as it is being read.
//!
//! A busy type passes a probe's revision with its next event. A quiet type in a busy cluster
//! doesn't, so a second, short watch has to show that the type had no change up to that revision.

use crate::{
    Cacher, ListWatch,
    cacher::{PROOF_TIMEOUT, RevisionSource},
    collection::Collection,
    difference::Depth,
    past_changes::{End, Replay, SHORT_WATCH, Span},
};
use informerd_store::TypeInfo;
use informerd_task::{Instant, sleep_until};
use informerd_upstream::{Error, Purpose};
use informerd_wire::ResourceVersion;
use std::{sync::Arc, time::Duration};
use tokio::time::timeout;

/// How long a busy type gets to pass the probe's revision by itself.
const EVENT_TIMEOUT: Duration = Duration::from_millis(250);

/// The cache's watch is replaced if it takes longer than this to bring a change that is known to exist.
const LATE_EVENT_TIMEOUT: Duration = Duration::from_secs(2);

/// The length of the second watch for a type without a watch cache, which gets no bookmark.
const SHORTEST_WATCH: Duration = Duration::from_secs(1);

/// A cache of at most this many bytes is cheap to compare with a list of metadata.
const SMALL_CACHE: usize = 512 << 10;

pub(super) async fn run(cacher: &Arc<Cacher>, collection: &Collection<impl ListWatch>) {
    let limits = cacher.context.limits();
    let mut failures = 0;
    loop {
        cacher.wants_proofs().await;
        let (last, mut started) = (cacher.proved().sent, Instant::now());
        let due = last + limits.proof_interval();
        if started < due {
            // At random, so that the caches which began together don't stay together.
            let due = due + Duration::from_millis(fastrand::u64(..250));
            failures = 0;
            tokio::select! {
                () = sleep_until(due) => continue,
                () = cacher.proof_wanted() => started = Instant::now(),
            }
        }
        match timeout(
            limits.max_staleness + PROOF_TIMEOUT,
            attempt(cacher, collection),
        )
        .await
        {
            Ok(Ok(())) => {}
            Ok(Err(error)) => tracing::debug!(%error, "a proof of freshness failed"),
            Err(_) => tracing::debug!("a proof of freshness timed out"),
        }
        failures = if cacher.proved().sent > last {
            0
        } else {
            failures + 1
        };
        // One quick retry keeps the hits going. More would only add to upstream's trouble.
        let pause = match failures {
            0 | 1 => SHORTEST_WATCH,
            _ => limits.proof_interval() / 2,
        };
        sleep_until(started + pause).await;
    }
}

async fn attempt(
    cacher: &Arc<Cacher>,
    collection: &Collection<impl ListWatch>,
) -> Result<(), Error> {
    let revision = match cacher.wanted_revision() {
        Some(revision) => revision,
        None => cacher.revision().await.ok_or(Error::Timeout)?,
    };
    let has_waiting_reads = cacher.has_waiting_reads();
    let patience = if has_waiting_reads {
        Duration::ZERO
    } else {
        EVENT_TIMEOUT
    };
    if cacher.reaches(revision, patience).await {
        return Ok(());
    }
    let Some(snapshot) = cacher.snapshot() else {
        return Ok(());
    };
    // A list takes one round trip, and a bookmark up to two seconds. With selectors, though, the
    // apiserver would read the whole type for the list.
    let is_small = snapshot.size() <= SMALL_CACHE && !snapshot.type_info().is_narrowed();
    if has_waiting_reads
        && is_small
        && prove_by_list(cacher, collection, revision).await == Ok(true)
    {
        return Ok(());
    }
    let from = snapshot.version.max(cacher.proved().revision);
    let type_info = snapshot.type_info().clone();
    drop(snapshot);
    let next = tokio::select! {
        true = cacher.reaches(revision, PROOF_TIMEOUT) => return Ok(()),
        next = next_change(cacher, collection, &type_info, from, revision) => next,
    };
    match next {
        Ok(Next::NoneUntil(version)) => cacher.note_complete(version),
        Ok(Next::At(version)) => {
            if !cacher.reaches(version, LATE_EVENT_TIMEOUT).await
                && !cacher
                    .reaches(ResourceVersion(from.0.saturating_add(1)), Duration::ZERO)
                    .await
            {
                tracing::info!(%version, "the watch is late, so opening another");
                cacher.reopen.notify_one();
            }
        }
        // Without bookmarks, a quiet type's version expires while all is well. With them, the
        // cache's own watch should have ended too, as after an edit of the CRD.
        Err(error) if error.code() == Some(410) => {
            if type_info.has_periodic_bookmarks()
                || !prove_by_list(cacher, collection, revision).await?
            {
                cacher.reopen.notify_one();
            }
        }
        Err(error) => return Err(error),
    }
    Ok(())
}

/// Returns false if the cache differs from upstream's list of metadata at `revision`.
async fn prove_by_list(
    cacher: &Cacher,
    collection: &Collection<impl ListWatch>,
    revision: ResourceVersion,
) -> Result<bool, Error> {
    let Some(snapshot) = cacher.snapshot() else {
        return Ok(false);
    };
    let difference = collection.compare(&snapshot, revision, Depth::Metadata);
    let is_same = difference.await?.is_none();
    if is_same {
        cacher.note_complete(revision);
    }
    Ok(is_same)
}

/// What a second watch has found after the cache's version.
enum Next {
    NoneUntil(ResourceVersion),
    /// A change that is no later than the probe's revision.
    At(ResourceVersion),
}

async fn next_change(
    cacher: &Cacher,
    collection: &Collection<impl ListWatch>,
    type_info: &TypeInfo,
    from: ResourceVersion,
    revision: ResourceVersion,
) -> Result<Next, Error> {
    let span = Span {
        after: from,
        until: revision,
        limit: 1,
        duration: match type_info.lacks_watch_cache() {
            true => SHORTEST_WATCH,
            false => SHORT_WATCH,
        },
    };
    let Replay {
        changes,
        bookmark,
        end,
    } = collection.changes_between(Purpose::Proof, span).await?;
    if bookmark.is_some() {
        type_info.watch_cache.set(true);
    }
    let bookmark = bookmark.unwrap_or(from);
    if let Some(change) = changes.first() {
        return Ok(Next::At(change.version));
    }
    if end == End::Complete {
        return Ok(Next::NoneUntil(revision.max(bookmark)));
    }
    // An apiserver that has streaming lists brings its watch cache up to each probe, so a missing
    // bookmark means that this lags, or that there is none. From any other apiserver, a timely end
    // is the best evidence there is.
    let owes_bookmark = || type_info.end_bookmark().is_some() && !type_info.lacks_watch_cache();
    let is_timely = end == End::Timeout;
    if is_timely
        && owes_bookmark()
        && bookmark == from
        && let Some(snapshot) = cacher.snapshot()
    {
        cacher.ask_for_watch_cache(&snapshot, Some(revision)).await;
    }
    Ok(Next::NoneUntil(if is_timely && !owes_bookmark() {
        revision
    } else {
        bookmark
    }))
}

#[cfg(test)]
mod tests;
