//! Puts the objects of one moment together again.

use crate::{
    Error, documents, payload,
    segment::{Segment, digest_of, version},
    time::Time,
};
use informerd_cacher::{
    CacheId, Memory, MemoryClass,
    past::{PastError, Scope},
};
use informerd_store::{ListSelectors, Snapshot};
use informerd_wire::table::Timestamp;
use rusqlite::params;

/// Room in memory is asked for after objects of this size.
const BYTES_PER_CHECK: usize = 128 << 10;

/// The inner error is one for which the segment is not at fault.
pub(crate) fn read(
    segment: &mut Segment,
    scope: &Scope,
    time: Time,
    memory: &Memory,
) -> Result<Result<Snapshot, PastError>, Error> {
    let Some(stored) = segment
        .types()?
        .into_iter()
        .find(|it| it.resource == scope.resource)
    else {
        return Ok(Err(PastError::NotRecorded));
    };
    let namespace = scope.namespace.as_deref();
    let sql = "SELECT description, version, label_selector, field_selector FROM spans
               WHERE type = ? AND namespace IN ('', ?) AND ? BETWEEN since AND until ORDER BY id";
    let mut spans = segment.all(sql, params![stored.id, namespace, time], |row| {
        let selectors: [String; 2] = [row.get(2)?, row.get(3)?];
        Ok((row.get(0)?, version(row, 1)?, selectors))
    })?;
    let Some((description, version, [labels, fields])) = spans.pop() else {
        return Ok(Err(PastError::NotRecorded));
    };
    let selectors =
        ListSelectors::new(&labels, &fields).map_err(|_| Error::Damaged("a selector is wrong"))?;
    let id = CacheId::in_json(scope.resource.clone(), scope.namespace.clone());
    let mut type_info = segment
        .document::<documents::Type>(description)?
        .type_info(&id, selectors)?;
    type_info.frozen_at = Timestamp::from_nanosecond(time.0.into()).ok();
    let mut snapshot = Snapshot::new(type_info.into());
    snapshot.version = version;

    let objects = segment.objects(stored.id, namespace)?;
    let mut unchecked_bytes = 0;
    for objects in objects.chunk_by(|a, b| a.namespace == b.namespace) {
        let mut states = Vec::new();
        for object in objects {
            let Some(state) = segment.state(object.id, time)? else {
                continue;
            };
            states.push(state);
            snapshot.version = snapshot.version.max(state.version);
            if let Some(payload) = segment.payload(&stored.sample, object.id, &state)? {
                let object =
                    payload::object(&payload, snapshot.type_info(), memory.lasting_pool())?;
                snapshot.insert(object.into());
                unchecked_bytes += payload.len();
            }
            if unchecked_bytes >= BYTES_PER_CHECK {
                if !has_room(memory) {
                    return Ok(Err(PastError::TooLarge));
                }
                unchecked_bytes = 0;
            }
        }
        digest_of(states.iter())?;
    }
    snapshot.unchanged_since = snapshot.version;
    Ok(has_room(memory)
        .then_some(snapshot)
        .ok_or(PastError::TooLarge))
}

/// The past may take what watches could, which leaves room for the present's connections and answers.
fn has_room(memory: &Memory) -> bool {
    memory.try_reserve(MemoryClass::Watch, 0).is_some()
}
