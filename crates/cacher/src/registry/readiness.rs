//! Says whether the configured caches are warm, and what is wrong with those that aren't.

use super::Registry;
use crate::sync_error::SyncError;
use std::sync::atomic::Ordering::Relaxed;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Readiness {
    /// Each configured type that can be cached has synced, now or earlier.
    pub ready: bool,
    /// A line for each type that is not being served from its cache.
    pub notes: Vec<String>,
}

/// Why a registry is not ready. No message names a type, so anyone may read it.
#[derive(Debug, thiserror::Error)]
enum NotReady {
    #[error("waiting for the apiserver")]
    Discovery,
    #[error("{syncing} of {configured} configured caches have yet to sync")]
    Syncing { syncing: usize, configured: usize },
    #[error("informerd may not list any of its configured types")]
    Forbidden,
}

impl Registry {
    pub fn readiness(&self) -> Readiness {
        let ready = self.check_ready().is_ok();
        let discovery = self.catalog.discovery();
        let mut notes = discovery.warnings.clone();
        notes.extend(self.missing_namespaces.notes());
        match &discovery.error {
            Some(error) => notes.push(format!("discovery: {error}")),
            None if discovery.is_loaded() || self.catalog.is_lazy => {}
            None => notes.push(format!("discovery: {}", NotReady::Discovery)),
        }
        for cacher in self.caches.all() {
            match cacher.sync_error() {
                Some(SyncError::NoProtobuf) => {}
                Some(_) if cacher.is_beyond_rights() => {}
                Some(sync_error) => notes.push(format!("{}: {sync_error}", cacher.id)),
                None if cacher.is_warm() => {}
                None => notes.push(format!("{}: syncing", cacher.id)),
            }
        }
        notes.sort();
        Readiness { ready, notes }
    }

    /// For a caller who may not know which types are cached. Its only note says why it isn't ready.
    pub fn unnamed_readiness(&self) -> Readiness {
        let cause = self.check_ready().err();
        Readiness {
            ready: cause.is_none(),
            notes: Vec::from_iter(cause.map(|it| it.to_string())),
        }
    }

    /// Success lasts: a type that is added later must not take a serving instance out of its Service.
    fn check_ready(&self) -> Result<(), NotReady> {
        let discovery = self.catalog.discovery();
        if self.ready.load(Relaxed) || self.catalog.is_lazy {
            return Ok(());
        }
        if !discovery.is_loaded() {
            return Err(NotReady::Discovery);
        }
        let mut cachers = self.caches.all();
        cachers.retain(|cacher| cacher.is_configured());
        let (mut warm, mut forbidden, mut syncing) = (0, 0, 0);
        // In an outage, a type that has no file must not keep the others from being served.
        let is_offline = self.falls_back_on_files() && self.upstream.is_offline();
        let has_files = cachers.iter().any(|cacher| cacher.is_warm());
        for cacher in &cachers {
            let is_excused = is_offline
                && (cacher.disk().is_none()
                    || (has_files && !cacher.is_loading() && !cacher.has_synced()));
            match cacher.sync_error() {
                _ if cacher.is_warm() => warm += 1,
                Some(SyncError::Forbidden(_)) => forbidden += 1,
                Some(sync_error) if sync_error.is_permanent() => {}
                _ if is_excused => {}
                _ => syncing += 1,
            }
        }
        if syncing > 0 {
            return Err(NotReady::Syncing {
                syncing,
                configured: cachers.len(),
            });
        }
        // A rollout that has lost its whole role must not replace the instances that work.
        if forbidden > 0 && warm == 0 {
            return Err(NotReady::Forbidden);
        }
        self.ready.store(true, Relaxed);
        Ok(())
    }
}
