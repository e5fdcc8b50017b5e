//! Each part starts a control plane of its own, so that it can be run alone.

mod cold;
mod control_plane;
mod hit_rate;
mod kubectl;
mod largest;
mod limit;
mod memory;
mod queries;
mod query_costs;
mod record;
mod requests;
mod scale;
mod scheduler;
mod stalls;
mod sync;
mod topology;
mod triage;
mod users;
mod watches;

pub(crate) use self::{
    control_plane::ControlPlaneOptions, queries::QueryOptions, record::RecordOptions,
    requests::RequestOptions,
};
use crate::report::Report;
use anyhow::Result;
use clap::ValueEnum;

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub(crate) enum Part {
    /// CPU for each GET and LIST, in each form
    Requests,
    /// Streaming lists, many watchers, and the delay of an event
    Watches,
    /// After a sync, after churn and after a relist, with and without --compact
    Memory,
    /// Peak memory against --memory-limit, under loads that would exceed it
    Limit,
    /// The same, for 300 caches that each get a burst of writes
    ManyCaches,
    /// The same, for 300 custom types
    ManyTypes,
    /// 150,000 pods and 5,000 watchers within 512 MiB, from a mock upstream
    Largest,
    /// An idle instance with five small types
    Sidecar,
    /// GETs beside big lists, gzip and a relist
    Stalls,
    /// The share of hits beside writes and under faults, and memory under faults
    HitRate,
    /// kubectl through an instance and within `informerd run`, against going direct
    Kubectl,
    /// 200 informers that start at once
    Users,
    /// The CPU that kube-scheduler takes to start, against going direct
    Scheduler,
    /// What clients cost the control plane, against going direct, which takes 18 GB of memory
    ControlPlane,
    /// The first command and the sync over a slow link, against going direct
    Cold,
    /// The time and the CPU of a sync, also against --baseline
    Sync,
    /// A restart from --cache-dir with 100,000 pods, which takes 10 GB of memory
    Restart,
    /// GETs and CPU while Services opt in to service topology and out of it
    Topology,
    /// 100,000 and 150,000 pods, which takes 20 GB of memory
    Scale,
    /// Selectors on 300,000 ConfigMaps
    Selectors,
    /// sortBy and countBy on 100,000 pods, against kubectl with jq, which takes 17 GB of memory
    Queries,
    /// The CPU of repeated queries, of search, tree and changes, and of watchers with `where`
    QueryCosts,
    /// The bytes of `problems` against another MCP server's lists, which needs root, and its time on 100,000 pods
    Triage,
    /// The disk, CPU and reads of --record, with a million changes from a mock upstream
    Record,
}

impl Part {
    pub(crate) async fn measure(
        self,
        report: &mut Report,
        options: &RequestOptions,
        query_options: &QueryOptions,
        control_plane_options: &ControlPlaneOptions,
        record_options: &RecordOptions,
    ) -> Result<()> {
        match self {
            Self::Requests => requests::measure(report, options).await,
            Self::Watches => watches::measure(report).await,
            Self::Memory => memory::under_churn(report).await,
            Self::Limit => limit::measure(report).await,
            Self::ManyCaches => limit::many_caches(report).await,
            Self::ManyTypes => limit::many_types(report).await,
            Self::Largest => largest::measure(report).await,
            Self::Sidecar => memory::of_a_sidecar(report).await,
            Self::Stalls => stalls::measure(report).await,
            Self::HitRate => hit_rate::measure(report).await,
            Self::Kubectl => kubectl::measure(report).await,
            Self::Users => users::measure(report).await,
            Self::Scheduler => scheduler::measure(report).await,
            Self::ControlPlane => control_plane::measure(report, control_plane_options).await,
            Self::Cold => cold::measure(report).await,
            Self::Sync => sync::from_a_list(report, options.baseline.as_deref()).await,
            Self::Restart => sync::from_a_file(report).await,
            Self::Topology => topology::measure(report).await,
            Self::Scale => scale::pods(report).await,
            Self::Selectors => scale::config_maps(report).await,
            Self::Queries => queries::measure(report, query_options).await,
            Self::QueryCosts => query_costs::measure(report).await,
            Self::Triage => triage::measure(report, query_options.query_pods).await,
            Self::Record => record::measure(report, record_options).await,
        }
    }
}
