//! Whether a manager's `fieldsV1` has the fields that changed. The format is that of
//! `fieldpath/serialize-pe.go` in structured-merge-diff.

use crate::query::diff::{Field, Step};
use foldhash::HashMap;
use informerd_wire::json::{Members, Pace};
use std::{borrow::Cow, collections::BTreeMap, rc::Rc};

/// Whether each of `fields` has a new value, all of which is in `set`. They share their first `depth`
/// steps, which have led to `set`. Each level of the set is read once, however many they are.
pub(super) fn has_all(set: &str, fields: &[Field<'_>], depth: usize, pace: Pace<'_>) -> bool {
    let level = Level::read(set, pace);
    let share_step = |a: &Field<'_>, b: &Field<'_>| {
        let steps = a.path.get(depth).zip(b.path.get(depth));
        steps.is_some_and(|(a, b)| Rc::ptr_eq(a, b))
    };
    fields.chunk_by(share_step).all(|fields| {
        let Field { path, new, .. } = &fields[0];
        let member = match path.get(depth).map(|step| &**step) {
            Some(Step::Key(key)) => level.fields.get(&*format!("f:{key}")).copied(),
            Some(Step::Item(_, item)) => level.item(item, pace),
            None => {
                let is_item = path.last().is_some_and(|it| matches!(**it, Step::Item(..)));
                return new.is_some() && is_item && level.fields.contains_key(".");
            }
        };
        match member {
            // The value is owned as a whole.
            Some(member) if Members::of(member, pace).next().is_none() => {
                fields.iter().all(|it| it.new.is_some())
            }
            Some(member) => has_all(member, fields, depth + 1, pace),
            None => false,
        }
    })
}

/// The members of one object in a set.
#[derive(Default)]
struct Level<'a> {
    fields: HashMap<Cow<'a, str>, &'a str>,
    /// Members such as `k:{"name":"main"}`, by the names in their key and then by the JSON of those
    /// values. The items of one list have the same names, apart from optional ones.
    items: BTreeMap<Vec<String>, HashMap<Vec<String>, &'a str>>,
}

impl<'a> Level<'a> {
    fn read(set: &'a str, pace: Pace<'_>) -> Self {
        let mut level = Self::default();
        for (name, member) in Members::of(set, pace) {
            if let Some(key) = name.strip_prefix("k:") {
                let key =
                    Members::of(key, pace).map(|(name, it)| (name.into_owned(), it.to_owned()));
                let (names, values) = key.unzip();
                level.items.entry(names).or_default().insert(values, member);
            } else {
                level.fields.insert(name, member);
            }
        }
        level
    }

    fn item(&self, item: &str, pace: Pace<'_>) -> Option<&'a str> {
        let item: HashMap<_, _> = Members::of(item, pace).collect();
        self.items.iter().find_map(|(names, members)| {
            pace(size_of_val(&names[..]));
            let values = names
                .iter()
                .map(|name| Some((*item.get(&**name)?).to_owned()));
            members.get(&values.collect::<Option<Vec<_>>>()?).copied()
        })
    }
}
