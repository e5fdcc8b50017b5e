//! Reading the repository's files, and what programs make of them.

use anyhow::{Context, Result};
use serde_json::Value;
use std::fs;

pub const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

pub fn read(path: &str) -> Result<String> {
    fs::read_to_string(format!("{ROOT}/{path}")).with_context(|| format!("reading {path}"))
}

/// The code blocks in `language` under a heading of a page.
pub fn blocks(page: &str, heading: &str, language: &str) -> Result<Vec<String>> {
    let (page, title) = (read(page)?, format!("{heading}\n"));
    let section = page.split("\n## ").find(|it| it.starts_with(&title));
    let fenced = section.context(title)?.split("```").skip(1).step_by(2);
    let code = fenced.filter_map(|it| it.strip_prefix(language)?.strip_prefix('\n'));
    Ok(code.map(str::to_owned).collect())
}

pub fn documents(yaml: &str) -> Result<Vec<Value>> {
    Ok(serde_saphyr::from_multiple(yaml)?)
}

/// Shorthands for JSON in which anything empty is left out.
pub trait Json {
    fn text(&self) -> &str;
    fn items(&self) -> &[Value];
    fn entries(&self) -> impl Iterator<Item = (&String, &Value)>;

    fn texts(&self) -> Vec<String> {
        self.items().iter().map(|it| it.text().to_owned()).collect()
    }

    /// The item that has this `name`.
    fn named(&self, name: &str) -> Result<&Value> {
        let found = self.items().iter().find(|it| it["name"] == name);
        found.with_context(|| format!("nothing is called {name}"))
    }
}

impl Json for Value {
    fn text(&self) -> &str {
        self.as_str().unwrap_or_default()
    }

    fn items(&self) -> &[Value] {
        self.as_array().map_or(&[], Vec::as_slice)
    }

    fn entries(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.as_object().into_iter().flatten()
    }
}
