//! `informerd tree`.

use super::{
    listing::{Collection, Listing},
    object::{self, name_selector},
    report::report,
    scope::Scope,
    url::Url,
};
use crate::{
    instance::Client,
    terminal::{Format, Table, json, print, remark},
};
use anyhow::{Context, Result};
use clap::Args;
use http::Method;
use informerd_cacher::ResourceArg;
use informerd_server::answer::{Answer, ObjectRef, TREE_PATH, TreeItem};
use informerd_wire::table;
use std::process::ExitCode;

#[derive(Args)]
pub(crate) struct Tree {
    /// The owner's type as kubectl takes it, or TYPE/NAME
    #[arg(value_name = "TYPE")]
    resource: String,

    /// The owner's name
    name: Option<String>,

    /// How to print the tree
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Format,

    #[command(flatten)]
    scope: Scope,
}

impl Tree {
    pub(crate) async fn run(self) -> Result<ExitCode> {
        let (resource, name) = object::parse(&self.resource, self.name.as_deref())?;
        let name = name.context("name the owner, as TYPE NAME or TYPE/NAME")?;
        let trees = self
            .scope
            .ask(async |client| self.trees(&client, &resource, &name).await);
        let trees = trees.await?.merge();
        match self.output {
            Format::Json => print(json(&trees)?)?,
            Format::Table => {
                let mut table = Table::with_header(self.scope.header(&["NAME"]));
                for tree in &trees.items {
                    self.push(
                        &mut table,
                        tree.cluster.as_deref(),
                        &tree.value,
                        None,
                        "",
                        "",
                    );
                }
                print(table.take_text())?;
            }
        }
        let falls_short = trees.is_cut_short(None) || trees.lacks_objects(true);
        let code = report(
            &trees,
            "the tree is larger than one answer; ask for a part of it",
            falls_short,
        );
        if trees.found_nothing() {
            remark(format_args!(
                "error: {}",
                self.scope.found_no(&format!("{resource} {name:?}"))
            ));
            return Ok(ExitCode::FAILURE);
        }
        Ok(code)
    }

    /// A tree for each object of that name. A cluster that has none has answered all the same.
    async fn trees(
        &self,
        client: &Client,
        resource: &ResourceArg,
        name: &str,
    ) -> Result<Vec<Answer<TreeItem>>> {
        let collection = Collection::find(client, resource, &self.scope).await?;
        let url = Url::new(&collection.path()).with("fieldSelector", [name_selector(name)]);
        let owners: Listing = client.list(url.as_str(), table::ACCEPT, false).await?;
        let mut trees = Vec::new();
        for owner in owners.rows {
            let url = Url::new(TREE_PATH)
                .with("type", [resource])
                .with("namespace", owner.metadata()?.namespace)
                .with("name", [name]);
            trees.push(client.page(Method::GET, url.as_str()).await?);
        }
        Ok(trees)
    }

    /// `branch` comes before the item's name, and `stem` before the branches of its children.
    fn push(
        &self,
        table: &mut Table,
        cluster: Option<&str>,
        item: &TreeItem,
        owner: Option<&ObjectRef>,
        branch: &str,
        stem: &str,
    ) {
        let TreeItem {
            object, children, ..
        } = item;
        let note = match (item.repeated, item.truncated) {
            (true, _) => " (listed twice)",
            (_, true) => " (owns more)",
            _ => "",
        };
        let mut cells = self.scope.cells(cluster, &object.namespace);
        // Under `-A` a column has the namespace.
        let place = match owner.filter(|_| !self.scope.all_namespaces) {
            Some(owner) if owner.namespace != object.namespace => {
                format!(" in {}", object.namespace)
            }
            _ => String::new(),
        };
        cells.push(format!(
            "{branch}{}/{}{place}{note}",
            object.kind, object.name
        ));
        table.push(cells);
        for (index, child) in children.iter().enumerate() {
            let (twig, rest) = match index + 1 == children.len() {
                true => ("└─ ", "   "),
                false => ("├─ ", "│  "),
            };
            self.push(
                table,
                cluster,
                child,
                Some(object),
                &format!("{stem}{twig}"),
                &format!("{stem}{rest}"),
            );
        }
    }
}
