//! Writes the small tables of a segment.

use super::{Appender, Head, Mark, TypeHeads};
use crate::{
    Error,
    codec::checksum,
    documents::OnDemand,
    payload,
    segment::{FIRST_SEEN, Segment, class_number},
    time::Time,
};
use foldhash::HashMap;
use informerd_cacher::{
    CacheId,
    past::{Author, ChangeClass},
};
use informerd_store::ListSelectors;
use informerd_wire::{ResourceVersion, json::Node};
use rusqlite::{ToSql, params};

impl Appender {
    pub(super) fn set_fact(&self, name: &str, value: impl ToSql) -> Result<(), Error> {
        let sql = "INSERT INTO facts VALUES (?, ?)
                   ON CONFLICT DO UPDATE SET value = excluded.value WHERE value != excluded.value";
        self.run(sql, params![name, value]).map(drop)
    }

    pub(super) fn save_marks(
        &self,
        type_id: i64,
        marks: HashMap<String, Mark>,
    ) -> Result<(), Error> {
        self.run("DELETE FROM marks WHERE type = ?", params![type_id])?;
        for (namespace, Mark { selectors, version }) in marks {
            let mark = params![type_id, namespace, selectors, version.0.cast_signed()];
            self.run("INSERT INTO marks VALUES (?, ?, ?, ?)", mark)?;
        }
        Ok(())
    }

    pub(crate) fn set_on_demand(&self, caches: &[OnDemand]) -> Result<(), Error> {
        self.set_fact(
            "on_demand",
            serde_json::to_string(caches).expect("they are strings"),
        )
    }

    /// Returns the id of the document, which is stored only once.
    fn add_document(&mut self, text: &[u8]) -> Result<i64, Error> {
        let (checksum, body) = (checksum(text), self.segment.codec.compress(text, &[]));
        let sql = "SELECT id FROM documents WHERE checksum = ? AND body = ?";
        if let Some(id) = self.segment.value(sql, params![checksum, body])? {
            return Ok(id);
        }
        self.run(
            "INSERT INTO documents VALUES (NULL, ?, ?)",
            params![checksum, body],
        )?;
        self.unchecked_bytes += body.len() as u64;
        Ok(self.segment.db.last_insert_rowid())
    }

    pub(crate) fn set_discovery(&mut self, text: &[u8]) -> Result<(), Error> {
        let document = self.add_document(text)?;
        if self.segment.discovery(Time::MAX)? != Some(document) {
            let sql = "INSERT OR REPLACE INTO discovery VALUES (?, ?)";
            self.run(sql, params![self.clock, document])?;
        }
        Ok(())
    }

    /// Begins a span after the latest state, and returns its id.
    pub(crate) fn begin_span(
        &mut self,
        cache: &CacheId,
        selectors: &ListSelectors,
        description: &[u8],
        version: ResourceVersion,
    ) -> Result<i64, Error> {
        let description = self.add_document(description)?;
        let type_id = self.heads_mut(&cache.resource)?.id;
        self.run(
            "INSERT INTO spans VALUES (NULL, ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?7)",
            params![
                type_id,
                cache.namespace.as_deref().unwrap_or(""),
                selectors.labels(),
                selectors.fields(),
                description,
                version.0.cast_signed(),
                self.clock
            ],
        )?;
        Ok(self.segment.db.last_insert_rowid())
    }

    /// A span that ends before it begins is void.
    pub(crate) fn end_span(&self, id: i64, until: Time) -> Result<(), Error> {
        self.run(
            "UPDATE spans SET until = ? WHERE id = ?",
            params![until, id],
        )
        .map(drop)
    }

    /// Names the author of a change. Returns false if there is no such change yet.
    pub(crate) fn credit(&mut self, author: &Author) -> Result<bool, Error> {
        let mut is_found = false;
        let types = self
            .types
            .iter()
            .filter(|(it, _)| it.shares_storage(&author.resource));
        for (_, heads) in types {
            let Some(time) = change_by(&mut self.segment, heads, author)? else {
                continue;
            };
            let name = params![author.user, author.manager];
            self.run("INSERT OR IGNORE INTO authors VALUES (NULL, ?, ?)", name)?;
            let by_hand = ChangeClass::is_by_hand(&author.manager);
            let class = by_hand.then(|| class_number(ChangeClass::Direct));
            let sql = "UPDATE states SET class = coalesce(?, class),
                       author = (SELECT id FROM authors WHERE user = ? AND manager = ?)
                       WHERE time = ? AND author IS NULL";
            self.run(sql, params![class, author.user, author.manager, time])?;
            is_found = true;
        }
        Ok(is_found)
    }
}

/// The time of the change that `author` has made to an object of this type.
fn change_by(
    segment: &mut Segment,
    heads: &TypeHeads,
    author: &Author,
) -> Result<Option<Time>, Error> {
    let Some(&Head { object, .. }) = heads.objects.get(&*author.key) else {
        return Ok(None);
    };
    let sql = "SELECT time FROM states WHERE object = ?1 AND time >= ?2 AND class != ?3
               AND iif(?4 IS NULL, body IS NULL, version = ?4) ORDER BY time";
    let version = author.version.map(|it| it.0.cast_signed());
    let change = params![object, Time::from(author.sent), FIRST_SEEN, version];
    let times: Vec<Time> = segment.all(sql, change, |row| row.get(0))?;
    if version.is_some() {
        return Ok(times.first().copied());
    }
    // An earlier object of that name may have been deleted by someone else, and its event be late.
    for time in times {
        if let Some(state) = segment.state(object, time.previous())?
            && let Some(before) = segment.payload(&heads.sample, object, &state)?
            && let Some(metadata) = Node::find(payload::json(&before), "metadata")
            && metadata.text("uid").is_some_and(|it| it == author.uid)
        {
            return Ok(Some(time));
        }
    }
    Ok(None)
}
