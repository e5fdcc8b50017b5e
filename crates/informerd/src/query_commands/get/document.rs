//! Whole objects as one document, for `-o json`, `-o yaml` and `-o jsonpath`.

use super::{flags::Get, output::Output, request::Listed};
use crate::{
    query_commands::listing::Row,
    terminal::{exact, json, yaml},
};
use anyhow::Result;
use informerd_server::answer::Unanswered;
use informerd_upstream::discovery::ApiResource;
use serde::{Serialize, Serializer, ser::Error};
use serde_json::{Map, Value, json, to_value};

/// An object that is parsed only while it is written, since parsed JSON is many times larger.
#[derive(Clone, Copy)]
pub(super) struct Item<'a> {
    pub(super) flags: &'a Get,
    pub(super) from: &'a Listed,
    pub(super) row: &'a Row,
}

/// kubectl's `List`.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct List<'a> {
    api_version: &'static str,
    items: &'a [Item<'a>],
    kind: &'static str,
    metadata: Value,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    unanswered: &'a [Unanswered],
}

pub(super) fn of(output: &Output, value: &impl Serialize) -> Result<String> {
    match output {
        Output::Yaml => Ok(exact(yaml(&to_value(value)?))),
        Output::JsonPath(template) => template.render(&serde_json::to_string(value)?).map(exact),
        _ => json(value),
    }
}

pub(super) fn of_list(
    output: &Output,
    items: &[Item<'_>],
    unanswered: &[Unanswered],
) -> Result<String> {
    let list = |items| List {
        api_version: "v1",
        items,
        kind: "List",
        metadata: json!({"resourceVersion": ""}),
        unanswered,
    };
    if items.is_empty() || !matches!(output, Output::Yaml) {
        return of(output, &list(items));
    }
    // In YAML, the items have the indentation of a list of their own.
    let items = items.iter().map(|it| of(output, &[it]));
    let items = format!("items:\n{}", items.collect::<Result<String>>()?);
    Ok(of(output, &list(&[]))?.replacen("items: []\n", &items, 1))
}

/// The whole object, with the type that the items of a built-in list leave out.
pub(super) fn object(
    flags: &Get,
    from: &Listed,
    row: &Row,
) -> serde_json::Result<Map<String, Value>> {
    let mut object: Map<_, _> = serde_json::from_str(row.object())?;
    let ApiResource { resource, kind, .. } = &from.collection.api;
    object.insert("apiVersion".into(), resource.api_version().into());
    object.insert("kind".into(), kind.as_str().into());
    if let Some(Value::Object(metadata)) = object.get_mut("metadata")
        && !flags.show_managed_fields
        && !matches!(flags.output, Output::JsonPath(_))
    {
        metadata.remove("managedFields");
    }
    Ok(object)
}

impl Serialize for Item<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let object = object(self.flags, self.from, self.row).map_err(S::Error::custom)?;
        self.from.client.with(object).serialize(serializer)
    }
}
