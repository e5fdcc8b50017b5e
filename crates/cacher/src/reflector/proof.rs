//! Proves that a cache is current, whenever its readers or watchers need that.
//!
//! A busy type passes a probe's revision with its next event. A quiet type in a busy cluster
//! doesn't, so a second, short watch has to show that the type had no change up to that revision.

use crate::{
    Cacher, ListWatch,
    cacher::{Need, PROOF_TIMEOUT, RevisionSource},
    collection::Collection,
    difference::{Depth, lists_the_same},
    past_changes::{End, Replay, SHORT_WATCH, Span},
};
use informerd_store::TypeInfo;
use informerd_task::{Instant, sleep_until};
use informerd_upstream::{Error, Purpose};
use informerd_wire::{ResourceVersion, list::ListMeta};
use std::{sync::Arc, time::Duration};
use tokio::time::timeout;

/// How long a type gets to pass the probe's revision by itself, and how long if it has just changed.
const EVENT_TIMEOUT: Duration = Duration::from_millis(250);
const BUSY_EVENT_TIMEOUT: Duration = Duration::from_secs(1);

/// The cache's watch is replaced if it takes longer than this to bring a change that is known to exist.
const LATE_EVENT_TIMEOUT: Duration = Duration::from_secs(2);

/// The length of the second watch for a type without a watch cache, which gets no bookmark.
const SHORTEST_WATCH: Duration = Duration::from_secs(1);

pub(super) async fn run(cacher: &Arc<Cacher>, collection: &Collection<impl ListWatch>) {
    let limits = cacher.context.limits();
    let mut failures = 0;
    loop {
        let need = cacher.proof_needed().await;
        let (last, started) = (cacher.proved().sent, Instant::now());
        match timeout(
            limits.max_staleness + PROOF_TIMEOUT,
            attempt(cacher, collection, need),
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
    need: Need,
) -> Result<(), Error> {
    // A list takes one round trip, and a bookmark up to two seconds.
    let by_list = need == Need::Urgent && cacher.is_provable_by_list();
    let revision = match cacher.wanted_revision() {
        _ if by_list && let Some(revision) = prove_by_list(cacher, collection).await? => revision,
        Some(revision) => revision,
        None => cacher.revision().await.ok_or(Error::Timeout)?,
    };
    let patience = match need {
        _ if cacher.proved().revision >= revision => return Ok(()),
        _ if cacher.is_busy() => BUSY_EVENT_TIMEOUT,
        Need::Urgent if !cacher.is_handed_proofs() => Duration::ZERO,
        Need::Urgent | Need::Due => EVENT_TIMEOUT,
    };
    if cacher.settles(revision, patience).await {
        return Ok(());
    }
    let Some(snapshot) = cacher.snapshot() else {
        return Ok(());
    };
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
                || !prove_by_comparison(cacher, collection, revision).await?
            {
                cacher.reopen.notify_one();
            }
        }
        Err(error) => return Err(error),
    }
    Ok(())
}

/// Compares the cache with one list of metadata, which is also the probe. Returns the list's
/// revision, unless that is lower than the cache's version and so takes a closer look.
async fn prove_by_list(
    cacher: &Cacher,
    collection: &Collection<impl ListWatch>,
) -> Result<Option<ResourceVersion>, Error> {
    let (held, sent) = (cacher.snapshot().map(|it| it.version), Instant::now());
    let list = collection.list_metadata().await?;
    let meta = ListMeta::read(&list.document()?);
    let revision = meta.required_version()?;
    let Some(snapshot) = cacher.snapshot().filter(|_| Some(revision) >= held) else {
        return Ok(None);
    };
    cacher.note_probe(sent, revision);
    if meta.token.is_empty() && lists_the_same(&snapshot, &list)? {
        cacher.note_complete(revision);
    }
    Ok(Some(revision))
}

/// Returns false if the cache differs from upstream's list of metadata at `revision`.
async fn prove_by_comparison(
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
mod cost_tests;
#[cfg(test)]
mod tests;
