//! The flags that `changes` and `diff` share.

use crate::{
    instance::Client,
    query_commands::{object, report::DEFAULT_LIMIT, scope::Scope, url::Url},
};
use anyhow::{Result, ensure};
use clap::{Args, ValueEnum, value_parser};
use informerd_server::answer::{ChangeItem, Merged};

#[derive(Args)]
pub(in crate::query_commands) struct Selection {
    /// Only this object, and all that it owns or has owned. A TYPE alone is as in --types
    #[arg(value_name = "TYPE/NAME", conflicts_with_all = ["types", "name"])]
    object: Option<String>,

    #[arg(hide = true)]
    object_name: Option<String>,

    /// The types to look in [default: those that are cached or recorded]
    #[arg(long, value_name = "TYPE,...")]
    types: Vec<String>,

    /// Only the objects of this name
    #[arg(long)]
    name: Option<String>,

    /// Also list what a table only counts: status, Events, and what controllers do to the objects they own
    #[arg(long)]
    all: bool,

    /// Print only this many changes, of all clusters together [default: 500]
    #[arg(long, value_name = "COUNT", value_parser = value_parser!(u16).range(1..))]
    limit: Option<u16>,

    /// How to print the changes. A table cuts long values short, unless it is wide. JSON implies --all
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    pub(super) output: Output,

    #[command(flatten)]
    pub(in crate::query_commands) scope: Scope,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum Output {
    Table,
    Wide,
    Json,
}

impl Selection {
    pub(super) fn url(&self, path: &str, client: &Client) -> Result<Url> {
        let url = Url::new(path)
            .with("namespace", self.scope.namespace(client))
            .with("fold", self.folds().then_some(true));
        Ok(match &self.object {
            Some(types) if self.names_types() => url.with("types", [types]),
            Some(first) => {
                let (resource, name) = object::parse(first, self.object_name.as_deref())?;
                ensure!(name.as_deref() != Some(""), "name one object, as TYPE/NAME");
                url.with("type", [resource]).with("name", name)
            }
            None => url.with_list("types", &self.types).with("name", &self.name),
        })
    }

    pub(super) fn folds(&self) -> bool {
        !self.all && self.output != Output::Json
    }

    pub(super) fn limit(&self) -> u16 {
        self.limit.unwrap_or(DEFAULT_LIMIT)
    }

    pub(super) fn falls_short(&self, changes: &Merged<ChangeItem>) -> bool {
        changes.is_cut_short(self.limit) || changes.lacks_objects(self.names_types())
    }

    fn names_types(&self) -> bool {
        match &self.object {
            Some(first) => !first.contains('/') && self.object_name.is_none(),
            None => !self.types.is_empty(),
        }
    }
}
