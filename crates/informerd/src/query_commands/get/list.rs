//! One list from the lists of all clusters.

use super::{
    document::{self, Item},
    flags::{Checked, Get},
    output::Output,
    printer::{Printer, type_at},
    request::{Listed, Request},
};
use crate::{
    instance::{Client, report_unanswered},
    terminal::{print, remark},
};
use anyhow::Result;
use futures_util::future::try_join_all;
use informerd_wire::{
    json::UNPACED,
    list_query::{QueryPath, SortBy},
};
use itertools::Itertools;
use std::process::ExitCode;

/// What all clusters have of one type.
struct OfType<'a> {
    lists: Vec<&'a Listed>,
    items: Vec<Item<'a>>,
}

/// Takes a request for each type.
pub(super) async fn run(flags: &Get, requests: &[Request<'_>]) -> Result<ExitCode> {
    let list = async |client: Client| {
        try_join_all(requests.iter().map(|it| it.list(client.clone()))).await
    };
    let answers = flags.scope.ask(list).await?;
    let mut types = Vec::new();
    for index in 0..requests.len() {
        let lists = Vec::from_iter(answers.answered.iter().map(|it| &it.value[index]));
        let mut items = merge(flags, &lists)?;
        flags.apply_limit(&mut items);
        types.push(OfType { lists, items });
    }
    let items = Vec::from_iter(types.iter().flat_map(|it| it.items.iter().copied()));
    let is_one_object = matches!(requests, [only] if only.name.is_some())
        && !flags.scope.all_namespaces
        && !flags.scope.names_clusters();
    warn_of_blank_columns(flags, &items);
    print(match (&flags.output, &items[..]) {
        (output, _) if !output.is_document() => tables(flags, &types)?,
        (_, []) if is_one_object => String::new(),
        (output, [only]) if is_one_object => document::of(output, only)?,
        (output, _) => document::of_list(output, &items, &answers.unanswered)?,
    })?;
    let mut code = report_unanswered(&answers.unanswered);
    if answers.answered.is_empty() {
        return Ok(code);
    }
    for (request, found) in requests.iter().zip(&types) {
        if let (Some(name), []) = (&request.name, &found.items[..]) {
            code = request.not_found(name, &place(&found.lists));
        }
    }
    if items.is_empty() && requests[0].name.is_none() && !flags.output.is_document() {
        let lists = Vec::from_iter(types.into_iter().flat_map(|it| it.lists));
        remark(format_args!("No resources found{}.", place(&lists)));
    }
    Ok(code)
}

/// A table for each type, unless all have the same columns.
fn tables(flags: &Get, types: &[OfType<'_>]) -> Result<String> {
    let share_columns = matches!(flags.output, Output::Name | Output::CustomColumns(_));
    let mut tables = Vec::new();
    for group in types.chunks(if share_columns { types.len() } else { 1 }) {
        let mut printer = Printer::new(flags, group.iter().flat_map(|it| &it.lists).copied());
        printer.shows_type = types.len() > 1;
        for Item { from, row, .. } in group.iter().flat_map(|it| &it.items) {
            printer.push(from, None, row)?;
        }
        tables.push(printer.take_text());
    }
    tables.retain(|it| !it.is_empty());
    Ok(tables.join(if flags.no_headers { "" } else { "\n" }))
}

/// Names the namespace of the lists, if they have one.
fn place(lists: &[&Listed]) -> String {
    match lists
        .iter()
        .map(|it| &it.collection.namespace)
        .dedup()
        .exactly_one()
    {
        Ok(Some(namespace)) => format!(" in {namespace} namespace"),
        _ => String::new(),
    }
}

/// An instance warns of the paths that it is sent, and those of custom columns stay here.
fn warn_of_blank_columns(flags: &Get, items: &[Item<'_>]) {
    let Output::CustomColumns(columns) = &flags.output else {
        return;
    };
    for (_, path) in columns.iter().filter(|_| !items.is_empty()) {
        if !items.iter().any(|it| {
            type_at(path, &it.from.collection.api).is_some() || path.is_in(it.row.object(), UNPACED)
        }) {
            remark(format_args!("warning: no object has a value at {path}"));
        }
    }
}

/// Each cluster's rows keep their order, and the first cluster wins a tie.
fn merge<'a>(flags: &'a Get, lists: &[&'a Listed]) -> Result<Vec<Item<'a>>> {
    let items = |from: &'a Listed| {
        from.listing
            .rows
            .iter()
            .map(move |row| Item { flags, from, row })
    };
    let all = lists.iter().copied();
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
