//! Picks the cache for a client that prefers protobuf and also takes JSON, as Go clients do.
//!
//! Decoding JSON costs such a client several times the CPU, and a second cache costs upstream a
//! second list and watch. So each is avoided where it would be the greater cost.

use super::Registry;
use crate::{
    CacheId, Cacher, Miss, ReadOptions, ReadResult, cacher::FEW_OBJECTS, sync_error::SyncError,
};
use informerd_wire::{Encoding, GroupVersionResource, options::Read};
use std::{sync::Arc, time::Duration};

/// A list of one in this many of a type's objects is worth a list of them all.
const SHARE: usize = 4;
/// So are this many watches or large lists within a minute.
const READS_FOR_A_CACHE: usize = 3;

/// How long such a list waits for the cache in protobuf.
const MAX_SYNC_WAIT: Duration = Duration::from_secs(10);

/// What a read is worth, beside a cache in JSON that could answer it.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Worth {
    /// Only a cache in protobuf that is there already.
    Nothing,
    Starting,
    Waiting,
}

impl Registry {
    /// Like [`Self::read`], in protobuf if that pays and otherwise in JSON.
    pub async fn read_in_either(
        &self,
        resource: &GroupVersionResource,
        namespace: Option<&str>,
        options: &ReadOptions<'_>,
    ) -> Result<(Arc<Cacher>, ReadResult), Miss> {
        let find = |encoding| self.find(resource, namespace, encoding);
        let read = |encoding, options| self.read(resource, namespace, encoding, options);
        let (in_json, in_protobuf) = (find(Encoding::Json), find(Encoding::Protobuf));
        let worth = match (&in_json, &in_protobuf) {
            (Some(json), protobuf) if !protobuf.as_ref().is_some_and(|it| it.is_warm()) => {
                Box::pin(self.worth(json, namespace, options)).await
            }
            _ => Worth::Starting,
        };
        if worth == Worth::Nothing {
            return read(Encoding::Json, options).await;
        }
        if worth == Worth::Waiting {
            Box::pin(self.await_protobuf(resource, namespace, options)).await;
        }
        let first = read(Encoding::Protobuf, options).await;
        let Err(
            miss @ (Miss::NotCached
            | Miss::Syncing
            | Miss::Stale
            | Miss::Memory
            | Miss::PastVersion),
        ) = first
        else {
            return first;
        };
        // A cache in JSON starts for such a client only where one in protobuf can't.
        let has_no_protobuf = find(Encoding::Protobuf)
            .is_some_and(|it| it.sync_error() == Some(SyncError::NoProtobuf));
        match in_json.is_some() || has_no_protobuf || self.upstream.is_offline() {
            true => Box::pin(read(Encoding::Json, options)).await,
            false => Err(miss),
        }
    }

    async fn worth(
        &self,
        json: &Cacher,
        namespace: Option<&str>,
        options: &ReadOptions<'_>,
    ) -> Worth {
        let snapshot = json.snapshot().filter(|it| it.len() > FEW_OBJECTS);
        let (Some(snapshot), Some(read)) = (snapshot, options.request) else {
            return Worth::Starting;
        };
        let is_large = read.at().is_some() && json.is_large(&snapshot, namespace, read).await;
        // On a slow link or in an outage, JSON from memory comes sooner than any list.
        if is_large
            && !json.is_remote()
            && json.status().answers == Ok(None)
            && json
                .selects_at_least(snapshot.len() / SHARE, &snapshot, namespace, read)
                .await
        {
            return Worth::Waiting;
        }
        let id = CacheId {
            encoding: Encoding::Protobuf,
            ..json.id.clone()
        };
        match is_large || matches!(read, Read::Watch(_)) {
            true if self.recent_reads.add(&id) >= READS_FOR_A_CACHE => Worth::Starting,
            _ => Worth::Nothing,
        }
    }

    /// Starts the cache in protobuf, and waits until it has synced or failed.
    async fn await_protobuf(
        &self,
        resource: &GroupVersionResource,
        namespace: Option<&str>,
        options: &ReadOptions<'_>,
    ) {
        let cacher = match self.find(resource, namespace, Encoding::Protobuf) {
            Some(cacher) => Ok(cacher),
            None => {
                self.start_on_demand(resource, namespace, Encoding::Protobuf, options)
                    .await
            }
        };
        if let Ok(cacher) = cacher {
            cacher.await_sync(MAX_SYNC_WAIT).await;
        }
    }
}
