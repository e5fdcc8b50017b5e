//! `where`, `sortBy` and `countBy`.

mod columns;
mod forms;
mod guards;
mod meanings;
mod oracle;
mod paging;
mod random;
mod watches;

use crate::support::{Fixture, array, merged, text};
use anyhow::Result;
use informerd_tests::{Client, Response, query, samples};
use serde_json::{Value, json};

/// `path` with these parameters, each written as `name=value` without escapes.
fn url(path: &str, parameters: &[impl AsRef<str>]) -> String {
    parameters.iter().fold(path.to_owned(), |url, parameter| {
        let (name, value) = parameter.as_ref().split_once('=').expect("name=value");
        query::with(&url, name, value)
    })
}

/// The cache's answer.
async fn ask(client: &Client, path: &str, parameters: &[&str]) -> Result<Response> {
    client.get(&url(path, parameters)).await?.hit()?.success()
}

/// The first cell of each row of a Table.
fn row_names(table: &Value) -> Result<Vec<&str>> {
    let rows = array(&table["rows"])?.iter();
    rows.map(|row| text(&row["cells"][0])).collect()
}

fn size(size: &str) -> Value {
    json!({"data": {"size": size}})
}

/// Creates ConfigMaps with these names and values of `data.size`, and returns their collection.
async fn sized(fixture: &Fixture, sizes: &[(&str, &str)]) -> Result<String> {
    let path = fixture.core("configmaps");
    let object = |(name, value): &(&str, &str)| {
        merged(
            samples::config_map(name, json!({"name": name})),
            size(value),
        )
    };
    fixture.fill(&path, sizes.iter().map(object)).await?;
    Ok(path)
}
