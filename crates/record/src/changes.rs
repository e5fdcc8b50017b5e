//! Reads the changes of one segment.

use crate::{
    Error, payload,
    segment::{FIRST_SEEN, Segment, StoredType, class_number},
    time::Time,
};
use foldhash::HashMap;
use informerd_cacher::past::{
    ChangeFilter, ChangePage, Names, OwnerName, Ownership, RecordedChange,
};
use informerd_store::{Arrival, key};
use itertools::Itertools;
use rusqlite::params;

const MAX_PAGE_CHANGES: usize = 512;
const MAX_PAGE_BYTES: usize = 8 << 20;

/// An object that a filter selects.
struct Selected {
    scope: usize,
    /// The position of its type among the segment's.
    stored_type: usize,
    namespace: String,
    name: String,
}

/// The time and the scope of a change that is only counted.
type Folded = (Time, usize);

struct Found {
    time: Time,
    object: i64,
    is_delayed: bool,
    author: Option<(String, String)>,
}

fn select(
    segment: &Segment,
    types: &[StoredType],
    filter: &ChangeFilter,
) -> Result<HashMap<i64, Selected>, Error> {
    let mut selected = HashMap::default();
    for (index, (scope, names)) in filter.scopes.iter().enumerate() {
        let Some(stored_type) = types.iter().position(|it| it.resource == scope.resource) else {
            continue;
        };
        for object in segment.objects(types[stored_type].id, scope.namespace.as_deref())? {
            if matches!(names, Names::All) || names.has(&key(Some(&object.namespace), &object.name))
            {
                let (namespace, name) = (object.namespace, object.name);
                selected.insert(
                    object.id,
                    Selected {
                        scope: index,
                        stored_type,
                        namespace,
                        name,
                    },
                );
            }
        }
    }
    Ok(selected)
}

/// Adds to `page`, and sets its `next` if it becomes full. Returns the first damage, if some changes
/// could not be read.
pub(crate) fn read(
    segment: &mut Segment,
    filter: &ChangeFilter,
    page: &mut ChangePage,
) -> Result<Option<Error>, Error> {
    let types = segment.types()?;
    let selected = select(segment, &types, filter)?;
    let mut damage = None;
    let mut bytes: usize = page.changes.iter().map(size).sum();
    let (found, folded) = find(
        segment,
        filter,
        &selected,
        MAX_PAGE_CHANGES - page.changes.len(),
    )?;
    let is_cut = page.changes.len() + found.len() >= MAX_PAGE_CHANGES;
    page.next = found.last().filter(|_| is_cut).map(|it| it.time.into());
    for change in found {
        let (time, object) = (change.time, &selected[&change.object]);
        match load(
            segment,
            &types[object.stored_type].sample,
            object.scope,
            change,
        ) {
            Ok(change) => {
                bytes += size(&change);
                page.changes.push(change);
            }
            Err(error) if error.is_damage() => {
                page.damaged.push((time.previous().into(), time.into()));
                damage.get_or_insert(error);
            }
            Err(error) => return Err(error),
        }
        if bytes >= MAX_PAGE_BYTES {
            page.next = Some(time.into());
            break;
        }
    }
    for (time, scope) in folded {
        let is_on_page = page
            .next
            .is_none_or(|next| (time < next.into()) == filter.oldest_first);
        page.folded[scope] += usize::from(is_on_page);
    }
    Ok(damage)
}

fn size(change: &RecordedChange) -> usize {
    change
        .before
        .iter()
        .chain(&change.after)
        .map(String::len)
        .sum()
}

/// The first `limit` changes that are shown, and those among them that aren't.
fn find(
    segment: &Segment,
    filter: &ChangeFilter,
    selected: &HashMap<i64, Selected>,
    limit: usize,
) -> Result<(Vec<Found>, Vec<Folded>), Error> {
    let (mut found, mut folded) = (Vec::new(), Vec::new());
    if selected.is_empty() {
        return Ok((found, folded));
    }
    // The index finds the changes of a few objects without a look at all the others.
    let objects = match filter
        .scopes
        .iter()
        .any(|(_, names)| matches!(names, Names::All))
    {
        true => String::new(),
        false => format!("AND object IN ({})", selected.keys().join(",")),
    };
    let order = if filter.oldest_first { "ASC" } else { "DESC" };
    let mut statement = segment.db.prepare(&format!(
        "SELECT time, object, class, is_delayed, user, manager
         FROM states LEFT JOIN authors ON authors.id = author
         WHERE time > ? AND time <= ? AND class != {FIRST_SEEN} {objects} ORDER BY time {order}"
    ))?;
    let mut rows = statement.query(params![Time::from(filter.after), Time::from(filter.until)])?;
    while found.len() < limit
        && let Some(row) = rows.next()?
    {
        let (time, object) = (row.get(0)?, row.get(1)?);
        match selected.get(&object) {
            None => {}
            Some(it) if row.get::<_, i64>(2)? > class_number(filter.shown) => {
                folded.push((time, it.scope))
            }
            Some(_) => found.push(Found {
                time,
                object,
                is_delayed: row.get(3)?,
                author: Option::zip(row.get(4)?, row.get(5)?),
            }),
        }
    }
    Ok((found, folded))
}

fn load(
    segment: &mut Segment,
    sample: &[u8],
    scope: usize,
    found: Found,
) -> Result<RecordedChange, Error> {
    let state = segment
        .state(found.object, found.time)?
        .filter(|it| it.time == found.time);
    let state = state.ok_or(Error::Damaged("a state is missing from the index"))?;
    let before = segment.state(found.object, found.time.previous())?;
    let mut json = |state| {
        let payload = segment.payload(sample, found.object, &state)?;
        Ok::<_, Error>(payload.map(|it| payload::json(&it).to_owned()))
    };
    Ok(RecordedChange {
        scope,
        arrival: Arrival {
            time: found.time.into(),
            is_delayed: found.is_delayed,
        },
        version: state.version,
        before: before.map(&mut json).transpose()?.flatten(),
        after: json(state)?,
        author: found.author,
    })
}

pub(crate) fn owners(segment: &Segment, filter: &ChangeFilter) -> Result<Vec<Ownership>, Error> {
    let mut all = Vec::new();
    for (id, object) in select(segment, &segment.types()?, filter)? {
        let sql = "SELECT api_group, kind, name FROM owners WHERE object = ?";
        all.extend(segment.all(sql, [id], |row| {
            Ok(Ownership {
                scope: object.scope,
                namespace: object.namespace.clone(),
                name: object.name.clone(),
                owner: OwnerName {
                    group: row.get(0)?,
                    kind: row.get(1)?,
                    name: row.get(2)?,
                },
            })
        })?);
    }
    Ok(all)
}
