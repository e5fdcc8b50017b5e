//! `informerd get --count-by`.

use super::{
    document,
    flags::{Checked, Get},
    output::Output,
    printer::NONE,
    request::Request,
};
use crate::{
    instance::report_unanswered,
    terminal::{Table, print, remark},
};
use anyhow::{Result, bail};
use informerd_server::answer::{Sum, Unanswered};
use informerd_wire::{
    Encoding,
    list_query::{COUNT_BY, Count, QueryPath},
};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use std::process::ExitCode;

/// One cluster's answer.
#[derive(Deserialize)]
struct Counts {
    counts: Vec<Count>,
}

#[derive(Serialize)]
struct Sums {
    counts: Vec<Sum>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    unanswered: Vec<Unanswered>,
}

pub(super) async fn run(request: &Request<'_>, path: &Checked<QueryPath>) -> Result<ExitCode> {
    let flags = request.flags;
    if matches!(
        flags.output,
        Output::Name | Output::JsonPath(_) | Output::CustomColumns(_)
    ) {
        bail!("--count-by prints a table, JSON or YAML, and no objects");
    }
    // The largest sum need not be among any one cluster's largest counts.
    let limit = flags
        .asked_limit()
        .filter(|_| !flags.scope.names_clusters());
    let answers = flags.scope.ask(async |client| {
        let url = request.url(&request.collection(&client).await?);
        let url = url.with(COUNT_BY, [&path.text]).with("limit", limit);
        client
            .list::<Counts>(url.as_str(), Encoding::Json.media_type(), true)
            .await
    });
    let answers = answers.await?;
    let has_answer = !answers.answered.is_empty();
    let counts = answers.answered.into_iter().flat_map(|answer| {
        let cluster = answer.with(());
        answer
            .value
            .counts
            .into_iter()
            .map(move |it| cluster.with(it))
    });
    let mut sums = Sums {
        counts: Sum::of(counts, &path.parsed),
        unanswered: answers.unanswered,
    };
    flags.apply_limit(&mut sums.counts);
    match flags.output {
        Output::Json | Output::Yaml => print(document::of(&flags.output, &sums)?)?,
        _ if !sums.counts.is_empty() => print(table(flags, &path.parsed, &sums.counts))?,
        _ if has_answer && request.name.is_none() => remark("No resources found."),
        _ => {}
    }
    let code = report_unanswered(&sums.unanswered);
    Ok(match &request.name {
        Some(name) if has_answer && sums.counts.is_empty() => request.not_found(name, ""),
        _ => code,
    })
}

fn table(flags: &Get, path: &QueryPath, counts: &[Sum]) -> String {
    let mut table = Table::default();
    let has_clusters = flags.scope.names_clusters();
    if !flags.no_headers {
        let name = match path {
            QueryPath::Column(name) => name.to_uppercase(),
            QueryPath::Field(_) => "VALUE".into(),
        };
        table.push(
            [&name, "COUNT"]
                .into_iter()
                .chain(has_clusters.then_some("CLUSTERS")),
        );
    }
    for Sum {
        total: Count { value, count },
        clusters,
    } in counts
    {
        let shares = clusters
            .iter()
            .map(|(name, count)| format!("{name}={count}"));
        let cells = [
            value.as_deref().unwrap_or(NONE).to_owned(),
            count.to_string(),
        ];
        table.push(
            cells
                .into_iter()
                .chain(has_clusters.then(|| shares.format(",").to_string())),
        );
    }
    table.take_text()
}
