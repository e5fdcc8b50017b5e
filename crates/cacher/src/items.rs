//! How a type's objects are asked for, and how the items or rows of a list become what the store holds.

use informerd_store::{MemoryPool, Object, TypeInfo};
use informerd_upstream::{Error, Fetched};
use informerd_wire::{Document, Malformed, json::Node, list, parameters::Parameters, table};

/// The levels of an object that are read for each one: its sections, such as `spec`, and their fields.
pub(crate) const OBJECT_LEVELS: usize = 2;
/// The levels around an object in a list, and in a Table, where it is also within a row.
const LIST_LEVELS: usize = 2;
pub(crate) const TABLE_LEVELS: usize = 3;

/// The parameters of every list and watch.
pub(crate) fn query(type_info: &TypeInfo) -> Parameters<'static> {
    let mut query = type_info.selectors.query();
    include_objects(type_info, &mut query);
    query
}

/// A Table brings each object's exact bytes beside its row.
pub(crate) fn include_objects(type_info: &TypeInfo, query: &mut Parameters<'_>) {
    if type_info.table.is_some() {
        query.set("includeObject", "Object");
    }
}

pub(crate) fn accept(type_info: &TypeInfo) -> &'static str {
    match type_info.table {
        Some(_) => table::ACCEPT,
        None => type_info.encoding.media_type(),
    }
}

/// The objects of one page of a list. This takes milliseconds, and can run on any thread.
pub(crate) fn page(
    type_info: &TypeInfo,
    page: &Fetched,
    pool: &MemoryPool,
) -> Result<Vec<Object>, Error> {
    let document = page.document()?;
    let around = type_info
        .table
        .as_ref()
        .map_or(LIST_LEVELS, |_| TABLE_LEVELS);
    document.read_ahead(around + OBJECT_LEVELS);
    let entries = entries(type_info, document)?.into_iter();
    let objects = entries.map(|entry| object(type_info, entry, pool));
    let objects = objects.collect::<Result<Vec<_>, _>>()?;
    if let Some(layout) = &type_info.table
        && !objects.is_sorted_by_key(Object::key)
    {
        layout.note_other_order();
    }
    Ok(objects)
}

/// The items or rows of a list or a Table, each for [`object`].
pub(crate) fn entries<'a>(
    type_info: &TypeInfo,
    page: Document<'a>,
) -> Result<Vec<Document<'a>>, Error> {
    match (&type_info.table, page) {
        (None, page) => Ok(list::items(page)?),
        (Some(layout), Document::Json(table))
            if table::is_table(&table) && layout.describes(&table) =>
        {
            let rows = table
                .into_member("rows")
                .into_iter()
                .flat_map(Node::into_items);
            Ok(rows.map(Document::Json).collect())
        }
        (Some(_), _) => Err(Error::OtherColumns),
    }
}

pub(crate) fn object(
    type_info: &TypeInfo,
    entry: Document<'_>,
    pool: &MemoryPool,
) -> Result<Object, Malformed> {
    const NO_OBJECT: Malformed = Malformed("a row without its object");
    let (layout, row) = match (&type_info.table, entry) {
        (Some(layout), Document::Json(row)) => (layout, row),
        (_, item) => return Object::new(type_info, &item, None, pool),
    };
    let cells = layout.row(&row, row.get("object").ok_or(NO_OBJECT)?)?;
    let object = Document::Json(row.into_member("object").ok_or(NO_OBJECT)?);
    Object::new(type_info, &object, Some(cells), pool)
}
