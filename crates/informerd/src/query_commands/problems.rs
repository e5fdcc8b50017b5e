//! `informerd problems`.

use super::{
    report::{DEFAULT_LIMIT, report},
    scope::Scope,
    url::Url,
};
use crate::terminal::{Table, json, print, remark};
use anyhow::Result;
use clap::{Args, ValueEnum, value_parser};
use http::Method;
use informerd_server::answer::Merged;
use informerd_triage::answer::{Finding, PROBLEMS_PATH, Problem};
use informerd_wire::table::age;
use jiff::Timestamp;
use std::{cmp::Reverse, process::ExitCode};

#[derive(Args)]
pub(crate) struct Problems {
    /// Only the problems of these types [default: workloads, nodes, claims, Services and all that are cached]
    #[arg(long, value_name = "TYPE,...")]
    types: Vec<String>,

    /// Print only this many problems, of all clusters together [default: 500]
    #[arg(long, value_name = "COUNT", value_parser = value_parser!(u16).range(1..))]
    limit: Option<u16>,

    /// How to print the problems. A wide table also has the affected objects
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Output,

    #[command(flatten)]
    pub(super) scope: Scope,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Output {
    Table,
    Wide,
    Json,
}

impl Problems {
    pub(crate) async fn run(self) -> Result<ExitCode> {
        let limit = self.limit.unwrap_or(DEFAULT_LIMIT);
        let answers = self.scope.ask_dated(async |client| {
            let url = Url::new(PROBLEMS_PATH)
                .with("namespace", self.scope.namespace(client))
                .with_list("types", &self.types)
                .with("limit", [limit]);
            Ok([client.page(Method::GET, url.as_str()).await?])
        });
        let (answers, now) = answers.await?;
        let mut problems: Merged<Problem> = answers.merge();
        problems.items.sort_by_key(|it| rank(&it.value));
        problems.truncate(limit.into());
        let lacks_objects = problems.lacks_objects(true);
        match self.output {
            Output::Json => print(json(&problems)?)?,
            _ if !problems.found_nothing() => print(self.table(&problems, now))?,
            // What was not seen must not pass for healthy.
            _ if lacks_objects || !problems.unanswered.is_empty() => {}
            _ => remark(self.scope.found_no("problems")),
        }
        Ok(report(
            &problems,
            "there are more problems; narrow the question, or raise --limit",
            lacks_objects || problems.is_cut_short(self.limit),
        ))
    }

    fn table(&self, problems: &Merged<Problem>, now: Timestamp) -> String {
        let header = ["NAME", "STATE", "REASON", "AFFECTED", "SINCE", "MESSAGE"];
        let mut table = Table::with_header(self.scope.header(&header));
        for item in &problems.items {
            let row = |indent: &str, Finding { object, health, .. }: &Finding, count: usize| {
                let own = [
                    format!("{indent}{}/{}", object.kind, object.name),
                    format!("{:?}", health.state),
                    health.reason.clone(),
                    if count > 0 {
                        count.to_string()
                    } else {
                        String::new()
                    },
                    health.since.map(|it| age(it, now)).unwrap_or_default(),
                    health.message.clone(),
                ];
                let cells = self.scope.cells(item.cluster.as_deref(), &object.namespace);
                let cells = cells.into_iter().chain(own);
                cells.map(|it| if it.is_empty() { "-".into() } else { it })
            };
            let problem = &item.value;
            table.push(row("", &problem.finding, problem.affected_count));
            if self.output == Output::Wide {
                for affected in &problem.affected {
                    table.push(row("  ", affected, 0));
                }
                if let more @ 1.. = problem
                    .affected_count
                    .saturating_sub(problem.affected.len())
                {
                    table.push_line(&format!("  ... and {more} more"));
                }
            }
        }
        table.take_text()
    }
}

/// The order in which one cluster gives its problems.
fn rank(problem: &Problem) -> impl Ord + use<> {
    let Finding { object, health, .. } = &problem.finding;
    let is_node = object.group_and_kind() == ("", "Node");
    (health.state, !is_node, Reverse(problem.affected_count))
}
