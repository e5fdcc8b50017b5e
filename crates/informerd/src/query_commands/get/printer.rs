//! Rows and objects as kubectl prints them.

use super::{document, flags::Get, output::Output, request::Listed};
use crate::{
    query_commands::listing::{Column, Metadata, Row},
    terminal::Table,
};
use anyhow::Result;
use informerd_upstream::discovery::ApiResource;
use informerd_wire::{json::Node, json_path::JsonPath};
use itertools::Itertools;
use serde_json::{Value, json};
use std::mem;

pub(super) const NONE: &str = "<none>";

/// The cell of a column that only other clusters have.
const UNKNOWN: &str = "<unknown>";

/// One table for the rows of all clusters.
pub(super) struct Printer<'a> {
    flags: &'a Get,
    shows_namespace: bool,
    /// A name is written with its type, as it is when several types are printed.
    pub(super) shows_type: bool,
    /// The columns of any cluster. A name is there twice if one cluster has it twice.
    columns: Vec<(String, usize)>,
    table: Table,
    /// The events of a watch that prints documents.
    events: String,
}

impl<'a> Printer<'a> {
    pub(super) fn new<'l>(flags: &'a Get, all: impl Iterator<Item = &'l Listed> + Clone) -> Self {
        let is_wide = matches!(flags.output, Output::Wide);
        let columns = all.clone().flat_map(|listed| {
            let columns = &listed.listing.columns;
            let numbered = numbered(columns).zip(columns);
            numbered.filter(|(_, column)| is_wide || column.priority == 0)
        });
        let mut columns = columns
            .map(|((name, nth), _)| (name.to_owned(), nth))
            .unique()
            .collect_vec();
        // An aggregated API may have no Tables.
        if columns.is_empty() {
            columns.push(("Name".into(), 0));
        }
        let mut printer = Self {
            shows_namespace: flags.scope.all_namespaces
                && matches!(flags.output, Output::Table | Output::Wide)
                && all.clone().any(|it| it.collection.api.namespaced),
            shows_type: false,
            table: Table::default(),
            events: String::new(),
            columns,
            flags,
        };
        if !flags.no_headers && !matches!(flags.output, Output::Name) {
            printer.table = Table::with_header(printer.header());
        }
        printer
    }

    /// `event` is the type of a watch's event.
    pub(super) fn push(&mut self, from: &Listed, event: Option<&str>, row: &Row) -> Result<()> {
        let output = &self.flags.output;
        if output.is_document() {
            let object = document::object(self.flags, from, row)?;
            let (separator, event) = match output {
                Output::JsonPath(_) => ("", object.into()),
                Output::Yaml => ("---\n", json!({"type": event, "object": object})),
                _ => ("", json!({"type": event, "object": object})),
            };
            self.events += separator;
            self.events += &document::of(output, &from.client.with(event))?;
            return Ok(());
        }
        let metadata = row.metadata()?;
        // The first rows make room for the longest type of event.
        let mut cells = Vec::from_iter(event.map(|it| format!("{it:8}")));
        cells.extend(from.client.cluster.clone());
        if self.shows_namespace {
            cells.push(metadata.namespace.clone().unwrap_or_default());
        }
        match &self.flags.output {
            Output::Name => cells.push(qualified_name(&from.collection.api, &metadata.name)),
            Output::CustomColumns(columns) => {
                let object = Node::new(row.object());
                cells.extend(columns.iter().map(|(_, path)| {
                    type_at(path, &from.collection.api)
                        .unwrap_or_else(|| custom_cell(path, &object))
                }));
            }
            _ => cells.extend(self.cells(from, row, &metadata)),
        }
        if self.flags.show_labels {
            let labels = metadata.labels.iter().flatten();
            cells.push(or_none(
                labels
                    .map(|(key, value)| format!("{key}={value}"))
                    .join(","),
            ));
        }
        self.table.push(cells);
        Ok(())
    }

    pub(super) fn take_text(&mut self) -> String {
        self.table.take_text() + &mem::take(&mut self.events)
    }

    fn header(&self) -> Vec<String> {
        let first = [
            ("EVENT", self.flags.watch),
            ("CLUSTER", self.flags.scope.names_clusters()),
            ("NAMESPACE", self.shows_namespace),
        ];
        let first = first.into_iter().filter(|(_, is_shown)| *is_shown);
        let mut header = Vec::from_iter(first.map(|(name, _)| name.to_owned()));
        match &self.flags.output {
            Output::CustomColumns(columns) => header.extend(columns.iter().map(|it| it.0.clone())),
            _ => header.extend(self.columns.iter().map(|(name, _)| name.to_uppercase())),
        }
        header.extend(self.flags.show_labels.then(|| "LABELS".to_owned()));
        header
    }

    fn cells(&self, from: &Listed, row: &Row, metadata: &Metadata) -> Vec<String> {
        let columns = &from.listing.columns;
        let own = numbered(columns)
            .zip(columns.iter().zip(&row.cells))
            .collect_vec();
        let named = |name: &str| match self.shows_type {
            true => qualified_name(&from.collection.api, name),
            false => name.to_owned(),
        };
        let cell = |(name, nth): &(String, usize)| match own
            .iter()
            .find(|(column, _)| *column == (name.as_str(), *nth))
        {
            Some((_, (column, cell))) if column.format == "name" => named(&text(cell)),
            Some((_, (_, cell))) => text(cell),
            None if name == "Name" && row.cells.is_empty() => named(&metadata.name),
            None => UNKNOWN.into(),
        };
        self.columns.iter().map(cell).collect()
    }
}

/// Each column's name, and how many before it have that name.
fn numbered(columns: &[Column]) -> impl Iterator<Item = (&str, usize)> {
    columns
        .iter()
        .enumerate()
        .map(|(index, Column { name, .. })| {
            let earlier = columns[..index].iter().filter(|it| it.name == *name);
            (name.as_str(), earlier.count())
        })
}

/// As Go prints a cell.
fn text(cell: &Value) -> String {
    match cell {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(items) => format!("[{}]", items.iter().map(text).join(" ")),
        other => other.to_string(),
    }
}

/// The value at `path`, if that is one which the items of a built-in list leave out.
pub(super) fn type_at(path: &JsonPath, api: &ApiResource) -> Option<String> {
    match path.first_key()? {
        "kind" => Some(api.kind.clone()),
        "apiVersion" => Some(api.resource.api_version()),
        _ => None,
    }
}

/// An object or an array is printed as JSON.
fn custom_cell(path: &JsonPath, object: &Node<'_>) -> String {
    let found = path.all(object).into_iter().filter(|it| it.raw() != "null");
    or_none(
        found
            .map(|it| it.string().unwrap_or(it.raw().into()))
            .join(","),
    )
}

fn or_none(text: String) -> String {
    if text.is_empty() { NONE.into() } else { text }
}

/// `pod/web-0` or `deployment.apps/web`.
fn qualified_name(api: &ApiResource, name: &str) -> String {
    match (api.kind.to_lowercase(), &*api.resource.group) {
        (kind, "") => format!("{kind}/{name}"),
        (kind, group) => format!("{kind}.{group}/{name}"),
    }
}
