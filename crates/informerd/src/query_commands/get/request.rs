//! What `informerd get` asks of each cluster.

use super::{flags::Get, output::Output};
use crate::{
    instance::Client,
    query_commands::{
        listing::{Collection, Listing},
        object::name_selector,
        url::Url,
    },
    terminal::remark,
};
use anyhow::{Result, ensure};
use informerd_cacher::ResourceArg;
use informerd_wire::{
    Encoding,
    list_query::{SORT_BY, WHERE},
    table,
};
use std::process::ExitCode;

pub(super) struct Request<'a> {
    pub(super) flags: &'a Get,
    pub(super) resource: ResourceArg,
    pub(super) name: Option<String>,
}

/// One cluster's answer.
pub(super) struct Listed {
    pub(super) client: Client,
    pub(super) collection: Collection,
    pub(super) listing: Listing,
}

impl Request<'_> {
    pub(super) async fn collection(&self, client: &Client) -> Result<Collection> {
        let collection = Collection::find(client, &self.resource, &self.flags.scope).await?;
        // A filter, an order or a count would give a value away too.
        ensure!(
            !(self.flags.scope.is_for_assistant && collection.api.resource.holds_secrets()),
            "Secrets are never read for an assistant. `inspect` says what uses one"
        );
        Ok(collection)
    }

    pub(super) async fn list(&self, client: Client) -> Result<Listed> {
        let (sort_by, limit) = (&self.flags.sort_by, self.flags.asked_limit());
        let collection = self.collection(&client).await?;
        let url = self
            .rows_url(&collection)
            .with(SORT_BY, sort_by.as_ref().map(|it| &it.text))
            .with("limit", limit);
        let listing = client.list(url.as_str(), self.accept(), self.is_query());
        Ok(Listed {
            listing: listing.await?,
            client,
            collection,
        })
    }

    /// The collection with the selectors and the conditions.
    pub(super) fn url(&self, collection: &Collection) -> Url {
        let name = self.name.as_deref().map(name_selector);
        let fields = Vec::from_iter(self.flags.field_selector.clone().into_iter().chain(name));
        Url::new(&collection.path())
            .with("labelSelector", &self.flags.selector)
            .with_list("fieldSelector", &fields)
            .with(WHERE, self.flags.conditions.iter().map(|it| &it.text))
    }

    /// That URL, for as much of each object as is needed.
    pub(super) fn rows_url(&self, collection: &Collection) -> Url {
        let needs_object =
            self.flags.output.needs_objects() || self.merges_by_column() == Some(false);
        let needs_metadata = matches!(self.flags.output, Output::Name)
            || self.flags.show_labels
            || self.flags.scope.all_namespaces
            || self.merges_by_column().is_some();
        let part = match (needs_object, needs_metadata) {
            (true, _) => "Object",
            (false, true) => "Metadata",
            (false, false) => "None",
        };
        let part = self.needs_table().then_some(part);
        self.url(collection).with("includeObject", part)
    }

    pub(super) fn accept(&self) -> &'static str {
        match self.needs_table() {
            true => table::ACCEPT,
            false => Encoding::Json.media_type(),
        }
    }

    /// Whether the request has a parameter that an apiserver would ignore.
    pub(super) fn is_query(&self) -> bool {
        !self.flags.conditions.is_empty() || self.flags.sort_by.is_some()
    }

    /// Says that no object has the `name` that was asked for, and gives the exit code.
    pub(super) fn not_found(&self, name: &str, place: &str) -> ExitCode {
        let or_else = match self.flags.conditions.is_empty() {
            true => "",
            false => ", or it doesn't match",
        };
        remark(format_args!(
            "error: {} {name:?} not found{place}{or_else}",
            self.resource
        ));
        ExitCode::FAILURE
    }

    fn needs_table(&self) -> bool {
        !self.flags.output.needs_objects() || self.merges_by_column() == Some(true)
    }

    /// `None` unless sorted lists will be merged.
    fn merges_by_column(&self) -> Option<bool> {
        let sort_by = self.flags.sort_by.as_ref();
        let sort_by = sort_by.filter(|_| self.flags.scope.names_clusters())?;
        Some(sort_by.parsed.is_column())
    }
}
