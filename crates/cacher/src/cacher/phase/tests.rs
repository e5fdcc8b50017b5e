//! The table in the comment of [`Phase`].

use super::{EvictedSize, Phase, Remaining};
use crate::{
    CacheLimits, Cacher, ReadOptions, Recency, cacher::Fallback, sync_error::SyncError, testing::*,
};
use informerd_task::Instant;
use std::{sync::Arc, time::Duration};
use tokio::time::sleep;

#[derive(Clone, Copy, Debug)]
enum Holds {
    Nothing,
    Objects,
    /// Upstream was last heard longer ago than `max_staleness`.
    SilentObjects,
    File(Fallback),
}

fn phase(name: &str, server: &Apiserver) -> Phase {
    let failed = |code| Phase::Failed(SyncError::from(status(code)));
    match name {
        "loading" => Phase::Loading { is_awaited: true },
        "listing" => Phase::Listing {
            remaining: Remaining::Many,
        },
        "catching up" => Phase::CatchingUp,
        "live" => Phase::Live(Arc::new(server.clone())),
        "resuming" => Phase::Resuming,
        "outage" => failed(503),
        "forbidden" => failed(403),
        "absent" => failed(404),
        "evicted" => Phase::Evicted(EvictedSize::default()),
        "stopped" => Phase::Stopped,
        _ => panic!("{name} is no phase"),
    }
}

async fn answer(cacher: &Arc<Cacher>, options: ReadOptions<'_>) -> String {
    match cacher.read(&options).await.map(|read| read.stale) {
        Ok(None) => "hit".into(),
        Ok(Some(_)) => "stale hit".into(),
        Err(miss) => format!("{miss:?}"),
    }
}

/// Describes what a read gets, and what becomes of a watch that was open before.
async fn answers(name: &str, holds: Holds, serve_stale: Duration) -> String {
    let limits = CacheLimits {
        serve_stale,
        ..CacheLimits::default()
    };
    let (cacher, server) = (synced(context(limits), true), Apiserver::default());
    let mut watcher = subscribe(&cacher);
    cacher.enter(phase(name, &server));
    match holds {
        Holds::Nothing => cacher.update(|state| state.clear()),
        Holds::Objects => {}
        Holds::SilentObjects => {
            server.script().silent_since = Some(Instant::now());
            sleep(limits.max_staleness + SECOND).await;
        }
        Holds::File(fallback) => {
            cacher.update(|state| state.generation.as_mut().unwrap().from_file = Some(fallback));
        }
    }
    cacher.tick();
    let read = answer(&cacher, latest()).await;
    if read == "stale hit" {
        let strict = answer(
            &cacher,
            ReadOptions {
                recency: Recency::Latest,
                ..latest()
            },
        )
        .await;
        assert!(["Syncing", "Stale"].contains(&&*strict), "{name}: {strict}");
    }
    match drain(&mut watcher).await {
        watch if watch.is_empty() => format!("{read}, open"),
        watch => format!("{read}, {watch}"),
    }
}

#[tokio::test(start_paused = true)]
async fn what_each_phase_answers() {
    use {Fallback::*, Holds::*};
    #[rustfmt::skip]
    let table = [
        // Phase        Holds            By default           Under --serve-stale
        ("loading",     Nothing,         "Syncing, expired",  "Syncing, expired"),
        ("listing",     Nothing,         "Syncing, expired",  "Syncing, expired"),
        ("listing",     Objects,         "Syncing, open",     "stale hit, open"),
        ("listing",     SilentObjects,   "Syncing, expired",  "stale hit, open"),
        ("catching up", Objects,         "Syncing, open",     "stale hit, open"),
        ("catching up", File(InReserve), "Syncing, open",     "Syncing, open"),
        ("catching up", File(InUse),     "Syncing, open",     "stale hit, open"),
        ("live",        Objects,         "hit, open",         "hit, open"),
        ("live",        SilentObjects,   "Stale, closed",     "stale hit, open"),
        ("resuming",    Objects,         "hit, open",         "hit, open"),
        ("resuming",    SilentObjects,   "Stale, closed",     "stale hit, open"),
        ("outage",      Nothing,         "Syncing, closed",   "Syncing, closed"),
        ("outage",      Objects,         "Stale, open",       "stale hit, open"),
        ("outage",      SilentObjects,   "Stale, closed",     "stale hit, open"),
        ("outage",      File(InReserve), "Stale, open",       "stale hit, open"),
        ("outage",      File(Never),     "Stale, open",       "Stale, open"),
        ("forbidden",   Nothing,         "NotCached, closed", "NotCached, closed"),
        ("forbidden",   Objects,         "Stale, open",       "Stale, open"),
        ("forbidden",   SilentObjects,   "Stale, closed",     "Stale, closed"),
        ("absent",      Objects,         "NotCached, closed", "NotCached, closed"),
        ("evicted",     Objects,         "Memory, closed",    "Memory, closed"),
        ("stopped",     Objects,         "NotCached, closed", "NotCached, closed"),
    ];
    for (name, holds, by_default, serving_stale) in table {
        let found = [
            answers(name, holds, Duration::ZERO).await,
            answers(name, holds, 3600 * SECOND).await,
        ];
        assert_eq!(found, [by_default, serving_stale], "{name} with {holds:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn no_phase_follows_a_stop() {
    let cacher = synced(context(Default::default()), true);
    cacher.retire();
    cacher.enter(phase("listing", &Apiserver::default()));
    assert_eq!(answer(&cacher, latest()).await, "NotCached");
}
