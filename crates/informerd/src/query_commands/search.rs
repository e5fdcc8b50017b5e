//! `informerd search`.

use super::{
    report::{DEFAULT_LIMIT, report},
    scope::Scope,
    url::Url,
};
use crate::terminal::{Format, Table, json, print, remark};
use anyhow::Result;
use clap::{Args, builder::NonEmptyStringValueParser, value_parser};
use http::Method;
use informerd_server::answer::{Match, MatchedField, Merged, SEARCH_PATH, SearchItem};
use itertools::Itertools;
use std::process::ExitCode;

#[derive(Args)]
pub(crate) struct Search {
    /// A part of a name, of a label as KEY=VALUE, or of an image
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    text: String,

    /// The types to look in [default: those that are cached]
    #[arg(long, value_name = "TYPE,...")]
    types: Vec<String>,

    /// Print only this many objects of each cluster [default: 500]
    #[arg(long, value_name = "COUNT", value_parser = value_parser!(u16).range(1..))]
    limit: Option<u16>,

    /// How to print the objects
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Format,

    #[command(flatten)]
    pub(super) scope: Scope,
}

impl Search {
    pub(crate) async fn run(self) -> Result<ExitCode> {
        let answers = self.scope.ask(async |client| {
            let url = Url::new(SEARCH_PATH)
                .with("q", [&self.text])
                .with("namespace", self.scope.namespace(&client))
                .with_list("types", &self.types)
                .with("limit", [self.limit.unwrap_or(DEFAULT_LIMIT)]);
            Ok([client.page(Method::GET, url.as_str()).await?])
        });
        let found = answers.await?.merge();
        match self.output {
            Format::Json => print(json(&found)?)?,
            // An answer that has looked at no type ends in an error, which says what to do.
            Format::Table if found.covered.is_empty() => {}
            Format::Table if found.found_nothing() => remark(self.scope.found_no("resources")),
            Format::Table => print(self.table(&found))?,
        }
        let falls_short =
            found.is_cut_short(self.limit) || found.lacks_objects(!self.types.is_empty());
        Ok(report(
            &found,
            "more objects match; narrow the search, or raise --limit",
            falls_short,
        ))
    }

    fn table(&self, found: &Merged<SearchItem>) -> String {
        let mut table = Table::with_header(self.scope.header(&["KIND", "NAME", "MATCHES"]));
        for item in &found.items {
            let SearchItem { object, matches } = &item.value;
            let mut cells = self.scope.cells(item.cluster.as_deref(), &object.namespace);
            let matches = matches.iter().map(describe).join(", ");
            cells.extend([object.kind.clone(), object.name.clone(), matches]);
            table.push(cells);
        }
        table.take_text()
    }
}

fn describe(Match { field, value }: &Match) -> String {
    match field {
        MatchedField::Name => "name".into(),
        MatchedField::Label => format!("label {value}"),
        MatchedField::Image => format!("image {value}"),
    }
}
