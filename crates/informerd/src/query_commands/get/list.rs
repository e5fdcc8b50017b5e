//! One list from the lists of all clusters.

use super::{
    flags::{Checked, Get},
    output::Output,
    printer::{self, Printer},
    request::{Listed, Request},
};
use crate::{
    instance::{Answers, report_unanswered},
    query_commands::listing::Row,
    terminal::{json, print, remark},
};
use anyhow::Result;
use informerd_server::answer::Unanswered;
use informerd_wire::{
    json::UNPACED,
    list_query::{QueryPath, SortBy},
};
use itertools::Itertools;
use serde::{Serialize, Serializer, ser::Error};
use std::{num::NonZeroUsize, process::ExitCode};

/// kubectl's `List`.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct List<'a> {
    api_version: &'static str,
    items: Vec<Item<'a>>,
    kind: &'static str,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    unanswered: &'a [Unanswered],
}

/// An object that is parsed only while it is written, since parsed JSON is many times larger.
struct Item<'a> {
    flags: &'a Get,
    from: &'a Listed,
    row: &'a Row,
}

pub(super) async fn run(request: &Request<'_>) -> Result<ExitCode> {
    let flags = request.flags;
    let answers = flags
        .scope
        .ask(async |client| request.list(client).await)
        .await?;
    let mut items = merge(flags, &answers)?;
    items.truncate(flags.limit.map_or(usize::MAX, NonZeroUsize::get));
    let is_one_object =
        request.name.is_some() && !flags.scope.all_namespaces && !flags.scope.names_clusters();
    let is_empty = items.is_empty();
    warn_of_blank_columns(flags, &items);
    match (&flags.output, &items[..]) {
        (Output::Json, []) if is_one_object => {}
        (Output::Json, [only]) if is_one_object => print(json(only)?)?,
        (Output::Json, _) => print(json(&List {
            api_version: "v1",
            items,
            kind: "List",
            unanswered: &answers.unanswered,
        })?)?,
        _ => {
            let mut printer = Printer::new(flags, answers.answered.iter().map(|it| &it.value));
            for Item { from, row, .. } in items {
                printer.push(from, None, row)?;
            }
            print(printer.take_text())?;
        }
    }
    let code = report_unanswered(&answers.unanswered);
    if !is_empty || answers.answered.is_empty() {
        return Ok(code);
    }
    let namespaces = answers
        .answered
        .iter()
        .map(|it| &it.value.collection.namespace);
    let place = match namespaces.dedup().exactly_one() {
        Ok(Some(namespace)) => format!(" in {namespace} namespace"),
        _ => String::new(),
    };
    match (&request.name, &flags.output) {
        (Some(name), _) => return Ok(request.not_found(name, &place)),
        (None, Output::Json) => {}
        (None, _) => remark(format_args!("No resources found{place}.")),
    }
    Ok(code)
}

/// An instance warns of the paths that it is sent, and those of custom columns stay here.
fn warn_of_blank_columns(flags: &Get, items: &[Item<'_>]) {
    let Output::CustomColumns(columns) = &flags.output else {
        return;
    };
    for (_, path) in columns.iter().filter(|_| !items.is_empty()) {
        if !items
            .iter()
            .any(|item| path.is_in(item.row.object(), UNPACED))
        {
            remark(format_args!("warning: no object has a value at {path}"));
        }
    }
}

/// Each cluster's rows keep their order, and the first cluster wins a tie.
fn merge<'a>(flags: &'a Get, answers: &'a Answers<Listed>) -> Result<Vec<Item<'a>>> {
    let items = |from: &'a Listed| {
        from.listing
            .rows
            .iter()
            .map(move |row| Item { flags, from, row })
    };
    let all = answers.answered.iter().map(|it| &it.value);
    let Some(sort_by) = flags.sort_by.as_ref().filter(|_| all.len() > 1) else {
        return Ok(all.flat_map(items).collect());
    };
    let sort_by = match all.clone().all(age_is_since_creation) {
        true => across_clusters(sort_by)?,
        false => sort_by.parsed.clone(),
    };
    let mut lists = Vec::new();
    for (index, from) in all.enumerate() {
        let columns = serde_json::to_string(&from.listing.columns)?;
        let keyed = items(from).map(|item| {
            let key = match sort_by.is_column() {
                true => sort_by.key_of_row(&columns, &serde_json::to_string(item.row)?),
                false => sort_by.key_of_object(item.row.object()),
            };
            anyhow::Ok(((key, index), item))
        });
        lists.push(keyed.collect::<Result<Vec<_>>>()?);
    }
    let merged = lists.into_iter().kmerge_by(|a, b| a.0 < b.0);
    Ok(merged.map(|(_, item)| item).collect())
}

/// A CRD can base its column Age on any time. The apiserver then describes the column by that path.
fn age_is_since_creation(from: &Listed) -> bool {
    let mut columns = from.listing.columns.iter();
    let age = columns.find(|it| it.name.eq_ignore_ascii_case("age"));
    from.collection.api.resource.is_built_in()
        || age.is_none_or(|it| it.description.to_lowercase().contains("creationtimestamp"))
}

/// An age is rounded, and each cluster tells it as of another moment. So the times are compared.
fn across_clusters(Checked { text, parsed }: &Checked<SortBy>) -> Result<SortBy> {
    Ok(match &parsed.path {
        QueryPath::Column(name) if name.eq_ignore_ascii_case("age") => {
            let sign = if text.starts_with('-') { "" } else { "-" };
            format!("{sign}metadata.creationTimestamp").parse()?
        }
        _ => parsed.clone(),
    })
}

impl Serialize for Item<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let object = printer::object(self.flags, self.from, self.row).map_err(S::Error::custom)?;
        self.from.client.with(object).serialize(serializer)
    }
}
