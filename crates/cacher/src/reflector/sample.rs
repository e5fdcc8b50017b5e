//! Compares a few of a cache's objects with what upstream gives for them now.
//!
//! The apiserver applies defaults and prints cells when it reads. So another apiserver, if only by a
//! feature gate, may give other bytes for the same resourceVersion, and no event says so. Such a
//! change concerns all objects of some shape, so the sample has as many shapes as it can.

use crate::{ListWatch, collection::Collection, difference::is_same};
use futures_util::future::try_join_all;
use informerd_store::{MemoryPool, Object, Snapshot};
use informerd_task::run_blocking;
use informerd_upstream::Error;
use informerd_wire::{Document, ResourceVersion, shape::shape};
use std::{collections::HashSet, sync::Arc};

/// Each object takes a request.
const MAX_OBJECTS: usize = 12;
const MAX_FETCHED_BYTES: usize = 1 << 20;

/// How much of a cache is read for its shapes. Each sample reads another part of a larger one.
const MAX_READ_BYTES: usize = 4 << 20;

/// The objects after `renewed_at` may have come from another apiserver than those before.
pub(super) async fn differs(
    collection: &Collection<impl ListWatch>,
    snapshot: Snapshot,
    renewed_at: ResourceVersion,
) -> Result<bool, Error> {
    let (type_info, pool) = (snapshot.type_info().clone(), MemoryPool::default());
    let sample = run_blocking(move || choose(&snapshot, renewed_at)).await;
    let differs = async |held: &Arc<Object>| {
        let key = (held.namespace(), held.name());
        let listed = match collection.listed(&type_info, key, None, &pool).await {
            // A webhook may allow the collection and still deny a name in it.
            Err(error) if error.code() == Some(403) => None,
            listed => listed?,
        };
        // The watch will bring an object that has been written since.
        let listed = listed.filter(|it| it.version() == held.version());
        Ok::<_, Error>(listed.is_some_and(|listed| !is_same(held, &listed)))
    };
    match try_join_all(sample.iter().map(differs)).await {
        Err(Error::OtherColumns) => Ok(true),
        found => Ok(found?.contains(&true)),
    }
}

/// Takes the object that adds most to the shapes so far, until none adds anything.
fn choose(snapshot: &Snapshot, renewed_at: ResourceVersion) -> Vec<Arc<Object>> {
    let shaped = |object: &Arc<Object>| {
        let object = object.original().unwrap_or_else(|| object.clone());
        let (type_info, mut bytes) = (snapshot.type_info(), Vec::new());
        object.write(type_info, &mut bytes);
        let document = Document::parse(type_info.encoding, &bytes).ok()?;
        let shape = shape(&document, (object.version() > renewed_at).into());
        Some((object, shape))
    };
    let mut candidates = Vec::from_iter(candidates(snapshot).filter_map(shaped));
    let (mut sample, mut bytes) = (Vec::new(), 0);
    while sample.len() < MAX_OBJECTS
        && bytes < MAX_FETCHED_BYTES
        && let Some((object, covered)) = candidates.iter().max_by_key(|it| it.1.len()).cloned()
    {
        bytes += object.item_length();
        sample.push(object);
        candidates.retain_mut(|(_, shape)| {
            shape.retain(|part| !covered.contains(part));
            !shape.is_empty()
        });
    }
    sample
}

/// Objects in a random order, but first one of each length: a rare shape mostly has a rare length.
fn candidates(snapshot: &Snapshot) -> impl Iterator<Item = &Arc<Object>> {
    let mut objects = Vec::from_iter(snapshot.iter());
    fastrand::shuffle(&mut objects);
    let (mut lengths, mut bytes) = (HashSet::new(), 0);
    let (distinct, others): (Vec<_>, Vec<_>) = objects
        .into_iter()
        .partition(|object| lengths.insert(object.item_length()));
    distinct
        .into_iter()
        .chain(others)
        .take_while(move |object| {
            let has_room = bytes < MAX_READ_BYTES;
            bytes += object.size();
            has_room
        })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::*;
    use serde_json::json;

    #[test]
    fn one_odd_object_among_many_is_chosen_and_so_is_one_from_each_watch() {
        let mut snapshot = Snapshot::new(type_info());
        for number in 1..=5000 {
            let mut pod = pod_json(&format!("p{number}"), number);
            pod["spec"] = json!({"filler": "x".repeat(1000)});
            if number == 4321 {
                pod["spec"]["rare"] = json!({});
            }
            snapshot.insert(object(&pod, &MemoryPool::default()).into());
        }
        let chosen = |renewed_at| {
            let sample = choose(&snapshot, ResourceVersion(renewed_at));
            Vec::from_iter(sample.iter().map(|it| it.version().0))
        };
        assert_eq!(chosen(5000), [4321]);
        assert!(matches!(chosen(2000)[..], [4321, ..=2000]));
    }
}
