//! Compares a snapshot with upstream's list at an exact version.

use crate::{ListWatch, pages::Pages};
use informerd_store::{MemoryPool, Object, Snapshot, key};
use informerd_task::YieldBudget;
use informerd_upstream::Error;
use informerd_wire::{
    Document, Malformed, ResourceVersion,
    list::{self},
    partial,
};
use std::fmt;

/// How much of each object a comparison reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Depth {
    /// The name, the uid and the resourceVersion.
    Metadata,
    Bytes,
}

/// How a cache differs from upstream.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Difference {
    /// The objects that only upstream has.
    pub missing: usize,
    /// The objects that upstream has in another version.
    pub outdated: usize,
    /// The objects that only the cache has.
    pub extra: usize,
    /// The key of one missing or outdated object.
    pub(crate) example: Option<String>,
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            missing,
            outdated,
            extra,
            ..
        } = self;
        write!(f, "{missing} missing, {outdated} outdated, {extra} extra")
    }
}

/// Returns `None` if the collection at `path` had exactly the objects of `snapshot` at `version`.
pub(crate) async fn compare(
    upstream: &impl ListWatch,
    path: String,
    snapshot: &Snapshot,
    version: ResourceVersion,
    depth: Depth,
) -> Result<Option<Difference>, Error> {
    let type_info = snapshot.type_info();
    let mut query = type_info.selectors.query();
    query.set("resourceVersion", version);
    query.set("resourceVersionMatch", "Exact");
    let accept = match depth {
        Depth::Metadata => partial::ACCEPT_LIST,
        Depth::Bytes => type_info.encoding.media_type(),
    };
    let usual_size = snapshot.size() / snapshot.len().max(1);
    let mut pages = Pages::sized_for(upstream, path, query, accept, usual_size);
    let mut difference = Difference {
        extra: snapshot.len(),
        ..Difference::default()
    };
    while let Some(page) = pages.next().await? {
        let mut budget = YieldBudget::default();
        for item in list::items(page.fetched.document()?)? {
            budget.maybe_yield().await;
            difference.add(snapshot, &item, depth)?;
        }
    }
    Ok(Some(difference).filter(|difference| *difference != Difference::default()))
}

impl Difference {
    fn add(
        &mut self,
        snapshot: &Snapshot,
        item: &Document<'_>,
        depth: Depth,
    ) -> Result<(), Malformed> {
        let metadata = item.metadata()?;
        let key = key(Some(&metadata.namespace), &metadata.name);
        let Some(held) = snapshot.by_key(&key) else {
            self.missing += 1;
            self.example = Some(key);
            return Ok(());
        };
        self.extra = self.extra.saturating_sub(1);
        let held = held.original().unwrap_or_else(|| held.clone());
        let is_same = match depth {
            Depth::Metadata => {
                Some(held.version()) == metadata.version && held.uid() == metadata.uid
            }
            Depth::Bytes => {
                let listed = Object::new(snapshot.type_info(), item, None, &MemoryPool::default())?;
                bytes(&listed) == bytes(&held)
            }
        };
        if !is_same {
            self.outdated += 1;
            self.example = Some(key);
        }
        Ok(())
    }
}

fn bytes(object: &Object) -> Vec<u8> {
    let mut bytes = Vec::new();
    object.write_item(&mut bytes);
    bytes
}
