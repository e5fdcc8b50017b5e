use super::output::Output;
use crate::{query_commands::scope::Scope, terminal::remark};
use clap::Args;
use informerd_wire::list_query::{Condition, QueryPath, SortBy};
use std::{num::NonZeroUsize, str::FromStr};

const EXAMPLES: &str = "\
A PATH is a field, such as spec.containers[*].image, or a column, such as column:Restarts.

Examples:
  informerd get pods -A --sort-by -column:Restarts --limit 10
  informerd get pods -A --count-by spec.nodeName
  informerd get deployments --where 'status.readyReplicas<spec.replicas' --contexts '*'
  informerd get pods --where 'column:Status!=Running' --watch";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Get {
    /// A type as kubectl takes it, several as in pods,deploy, or TYPE/NAME
    #[arg(value_name = "TYPE")]
    pub(super) resource: String,

    /// Only the objects of this name
    pub(super) name: Option<String>,

    /// Only the objects that match. OP is =, !=, <, <=, >, >=, ~ for "contains", or !~. VALUE may be a
    /// path, now-20m, or A,B for "or". PATH or !PATH alone asks whether it exists. Repeat it for "and"
    #[arg(long = "where", value_name = "PATH OP VALUE")]
    pub(super) conditions: Vec<Checked<Condition>>,

    /// A label selector
    #[arg(short = 'l', long, value_name = "SELECTOR")]
    pub(super) selector: Option<String>,

    /// A field selector, which may name an index
    #[arg(long, value_name = "SELECTOR")]
    pub(super) field_selector: Option<String>,

    /// Sort by the values at this path: rising, or with a minus before it falling
    #[arg(long, value_name = "PATH", allow_hyphen_values = true)]
    pub(super) sort_by: Option<Checked<SortBy>>,

    /// Print how many objects have each value at this path, the largest count first
    #[arg(long, value_name = "PATH", conflicts_with_all = ["sort_by", "show_labels"])]
    pub(super) count_by: Option<Checked<QueryPath>>,

    /// Print only this many counts, or objects of each type, of all clusters together
    #[arg(long, value_name = "COUNT")]
    pub(super) limit: Option<NonZeroUsize>,

    /// Go on to print each change. An object that stops matching is DELETED
    #[arg(short, long, conflicts_with_all = ["sort_by", "count_by", "limit", "at"])]
    pub(super) watch: bool,

    /// table, wide, name, json, yaml, jsonpath=TEMPLATE or custom-columns=HEADER:PATH,...
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    pub(super) output: Output,

    /// Leave out the table's first line
    #[arg(long)]
    pub(super) no_headers: bool,

    /// Add a column with the labels
    #[arg(long)]
    pub(super) show_labels: bool,

    /// Keep metadata.managedFields in JSON and YAML
    #[arg(long)]
    pub(super) show_managed_fields: bool,

    #[command(flatten)]
    pub(in crate::query_commands) scope: Scope,
}

impl Get {
    /// One more than the limit shows whether there are more.
    pub(super) fn asked_limit(&self) -> Option<NonZeroUsize> {
        let more = self.scope.is_for_assistant.into();
        self.limit.map(|it| it.saturating_add(more))
    }

    pub(super) fn apply_limit<T>(&self, items: &mut Vec<T>) {
        let limit = self.limit.map_or(usize::MAX, NonZeroUsize::get);
        if self.scope.is_for_assistant && items.len() > limit {
            remark(format_args!(
                "warning: there are more than these {limit}; narrow the question, or raise --limit"
            ));
        }
        items.truncate(limit);
    }
}

/// A parameter for the instance. It is parsed here too, so that a mistake is reported once, and not
/// by each cluster.
#[derive(Clone)]
pub(super) struct Checked<T> {
    pub(super) text: String,
    pub(super) parsed: T,
}

impl<T: FromStr> FromStr for Checked<T> {
    type Err = T::Err;

    fn from_str(text: &str) -> Result<Self, T::Err> {
        Ok(Self {
            parsed: text.parse()?,
            text: text.to_owned(),
        })
    }
}
