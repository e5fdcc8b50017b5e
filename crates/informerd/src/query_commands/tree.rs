//! `informerd tree`.

use super::{named::Named, report::report, scope::Scope, url::Url};
use crate::terminal::{Format, Table, json, print};
use anyhow::{Context, Result};
use clap::Args;
use informerd_server::answer::{Merged, ObjectRef, TREE_PATH, TreeItem};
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
        let owner = Named::parse(&self.resource, self.name.as_deref())?;
        let owner = owner.context("name the owner, as TYPE NAME or TYPE/NAME")?;
        let trees = self.scope.ask(async |client| {
            owner
                .ask(&client, &self.scope, || Url::new(TREE_PATH))
                .await
        });
        let trees: Merged<TreeItem> = trees.await?.merge();
        match self.output {
            Format::Json => print(json(&trees)?)?,
            Format::Table => {
                let mut table = Table::with_header(self.scope.header(&["NAME", "STATUS"]));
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
            return Ok(owner.not_found(&self.scope));
        }
        Ok(code)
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
        cells.extend(Some(item.status.clone()).filter(|it| !it.is_empty()));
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
