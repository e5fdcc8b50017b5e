//! `informerd get --count-by`.

use super::{
    flags::{Checked, Get},
    output::Output,
    printer::NONE,
    request::Request,
};
use crate::{
    instance::{Answers, Unanswered},
    terminal::{Table, json, print, remark},
};
use anyhow::{Result, bail};
use informerd_wire::{
    Encoding,
    list_query::{COUNT_BY, QueryPath},
};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use std::{cmp::Reverse, collections::BTreeMap, num::NonZeroUsize, process::ExitCode};

#[derive(Serialize, Deserialize)]
struct Counts {
    counts: Vec<Count>,
    #[serde(skip_deserializing, skip_serializing_if = "Vec::is_empty")]
    unanswered: Vec<Unanswered>,
}

#[derive(Default, Serialize, Deserialize)]
struct Count {
    /// `None` for the objects that have no value.
    value: Option<String>,
    count: u64,
    /// Each cluster's share, under `--contexts`.
    #[serde(skip_deserializing, skip_serializing_if = "BTreeMap::is_empty")]
    clusters: BTreeMap<String, u64>,
}

pub(super) async fn run(request: &Request<'_>, path: &Checked<QueryPath>) -> Result<ExitCode> {
    let flags = request.flags;
    if matches!(flags.output, Output::Name | Output::CustomColumns(_)) {
        bail!("--count-by prints a table or JSON, and no objects");
    }
    // The largest sum need not be among any one cluster's largest counts.
    let limit = flags.limit.filter(|_| !flags.scope.names_clusters());
    let answers = flags.scope.ask(async |client| {
        let url = request.url(&request.collection(&client).await?);
        let url = url.with(COUNT_BY, [&path.text]).with("limit", limit);
        client
            .list(url.as_str(), Encoding::Json.media_type(), true)
            .await
    });
    let answers = answers.await?;
    let has_answer = !answers.answered.is_empty();
    let mut sums = add_up(&path.parsed, answers);
    sums.counts
        .truncate(flags.limit.map_or(usize::MAX, NonZeroUsize::get));
    match flags.output {
        Output::Json => print(json(&sums)?)?,
        _ if !sums.counts.is_empty() => print(table(flags, &path.parsed, &sums.counts))?,
        _ if has_answer && request.name.is_none() => remark("No resources found."),
        _ => {}
    }
    let code = Unanswered::report(&sums.unanswered);
    Ok(match &request.name {
        Some(name) if has_answer && sums.counts.is_empty() => request.not_found(name, ""),
        _ => code,
    })
}

/// The sums are in the order in which an instance gives its counts.
fn add_up(path: &QueryPath, answers: Answers<Counts>) -> Counts {
    let mut sums = BTreeMap::<_, Count>::new();
    for answer in answers.answered {
        for Count { value, count, .. } in answer.value.counts {
            let sum = sums.entry(value.clone()).or_default();
            (sum.value, sum.count) = (value, sum.count.saturating_add(count));
            sum.clusters
                .extend(answer.cluster.clone().map(|it| (it, count)));
        }
    }
    let mut counts = Vec::from_iter(sums.into_values());
    counts.sort_by_cached_key(|Count { value, count, .. }| {
        (
            Reverse(*count),
            value.is_none(),
            value.as_deref().and_then(|it| path.value(it)),
        )
    });
    let unanswered = answers.unanswered;
    Counts { counts, unanswered }
}

fn table(flags: &Get, path: &QueryPath, counts: &[Count]) -> String {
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
    for Count {
        value,
        count,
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
