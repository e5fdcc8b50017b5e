//! The caches' part in `--bypass`.

use super::{CacheService, ReadError, Selected};
use crate::{
    consistency::Freshness,
    request::{Bypass, RequestInfo},
};
use informerd_cacher::{CacheWatcher, ListPermission, Miss, Resumed};
use informerd_store::Selection;
use informerd_wire::options::{List, Read, Start, VersionMatch};
use std::borrow::Cow;

impl CacheService {
    /// Does all that [`Self::answer`] would, short of selecting objects and writing them. So caches
    /// start, stay and get their proofs as if they answered. For a watch that lasts while the
    /// returned watcher does.
    pub(crate) async fn rehearse(
        &self,
        request: &RequestInfo,
        permission: ListPermission,
        freshness: Freshness,
    ) -> Result<Option<CacheWatcher>, ReadError> {
        let read = &*unpinned(request.read.as_ref().map_err(|bypass| *bypass)?);
        let path = request.path.as_ref().ok_or(Bypass::NonResource)?;
        let find = || self.find(request, path, read, permission, freshness);
        let mut selected = find().await?;
        if !selected.meets(freshness) {
            selected.prove(read, freshness).await?;
            let proved = Some(find().await?).filter(|it| it.meets(freshness));
            selected = proved.ok_or(Miss::Unproven)?;
        }
        let (cache, snapshot) = (&selected.cache, &selected.cached.snapshot);
        let select = |selectors| {
            Selection::new(snapshot.type_info(), selected.namespace, selectors).map_err(Miss::from)
        };
        match read {
            Read::Get(get) if snapshot.get(selected.namespace, &get.name).is_some() => {}
            Read::Get(get) => _ = selected.not_found(&get.name, freshness).await?,
            Read::List(list) => _ = select(&list.selectors)?,
            Read::Watch(watch) => {
                let query = select(&watch.selectors)?;
                let Start::After(version) = watch.start else {
                    return Ok(Some(cache.subscribe(snapshot, query, false)));
                };
                cache.look_before_history(version).await;
                return Ok(match cache.resume(snapshot, query, version, false)? {
                    Resumed::Watching(watcher) => Some(watcher),
                    Resumed::Expired(_) => None,
                });
            }
        }
        cache.note_hit();
        Ok(None)
    }

    /// Clients have read upstream's newest state under `--bypass`, so their reads go on to upstream
    /// until the cache is proved to have it too. No read waits for that.
    pub(super) fn check_caught_up(
        &self,
        request: &RequestInfo,
        read: &Read,
        selected: &Selected<'_>,
        freshness: Freshness,
    ) -> Result<(), Bypass> {
        let names_its_state = matches!(read.at(), None | Some(VersionMatch::Exactly(_)));
        match self.switch.last_used() {
            Some(time)
                if selected.cached.proved < time
                    && !names_its_state
                    && request.upstream_can_answer()
                    && freshness != Freshness::Offline =>
            {
                selected.cache.start_proving(time);
                Err(Bypass::Switch)
            }
            _ => Ok(()),
        }
    }
}

/// A later page has the version of upstream's first one, where it would have had the cache's own.
fn unpinned(read: &Read) -> Cow<'_, Read> {
    match read {
        Read::List(list) if list.token.is_some() => Cow::Owned(Read::List(List {
            at: VersionMatch::Any,
            token: None,
            ..list.clone()
        })),
        _ => Cow::Borrowed(read),
    }
}
