//! A question about the objects that have one type and name.

use super::{
    listing::{Collection, Listing},
    object::{self, name_selector},
    scope::Scope,
    url::Url,
};
use crate::{instance::Client, terminal::remark};
use anyhow::Result;
use http::Method;
use informerd_cacher::ResourceArg;
use informerd_server::answer::Answer;
use informerd_wire::table;
use serde::de::DeserializeOwned;
use std::process::ExitCode;

pub(super) struct Named {
    resource: ResourceArg,
    name: String,
}

impl Named {
    /// Reads `TYPE NAME` or `TYPE/NAME`, and gives `None` for a type alone.
    pub(super) fn parse(first: &str, second: Option<&str>) -> Result<Option<Self>> {
        let (resource, name) = object::parse(first, second)?;
        Ok(name.map(|name| Self { resource, name }))
    }

    /// Asks `route` about each such object. A cluster that has none has answered all the same.
    pub(super) async fn ask<T: DeserializeOwned>(
        &self,
        client: &Client,
        scope: &Scope,
        route: impl Fn() -> Url,
    ) -> Result<Vec<Answer<T>>> {
        let collection = Collection::find(client, &self.resource, scope).await?;
        let url = Url::new(&collection.path()).with("fieldSelector", [name_selector(&self.name)]);
        let objects: Listing = client.list(url.as_str(), table::ACCEPT, false).await?;
        let mut answers = Vec::new();
        for object in objects.rows {
            let url = route()
                .with("type", [&self.resource])
                .with("namespace", object.metadata()?.namespace)
                .with("name", [&self.name]);
            answers.push(client.page(Method::GET, url.as_str()).await?);
        }
        Ok(answers)
    }

    /// Says that there is none, and gives the exit code.
    pub(super) fn not_found(&self, scope: &Scope) -> ExitCode {
        let what = format!("{} {:?}", self.resource, self.name);
        remark(format_args!("error: {}", scope.found_no(&what)));
        ExitCode::FAILURE
    }
}
