//! The workloads, and what is expected of each.

use super::{
    controllers, informers, jobs,
    plane::Size,
    poller, prometheus, sidecars,
    trial::{Spent, Trial},
};
use anyhow::Result;
use clap::ValueEnum;
use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub(super) enum Workload {
    /// An idle kube-controller-manager and kube-scheduler
    Controllers,
    /// Prometheus starts, discovers its targets, and keeps watching
    Prometheus,
    /// A list of all pods once a minute
    Poller,
    /// Ten CI jobs with new tokens
    Jobs,
    /// 100 programs start their informers at once
    Informers,
    /// 100 idle sidecars behind one shared instance, on the small cluster only
    Sidecars,
}

impl Workload {
    pub(super) async fn run(self, trial: Trial<'_>, steady_for: Duration) -> Result<Spent> {
        match self {
            Self::Controllers => controllers::run(trial, steady_for).await,
            Self::Prometheus => prometheus::run(trial, steady_for).await,
            Self::Poller => poller::run(trial, steady_for).await,
            Self::Sidecars => sidecars::run(trial, steady_for).await,
            Self::Jobs => jobs::run(trial).await,
            Self::Informers => informers::run(trial).await,
        }
    }

    pub(super) fn title(self) -> &'static str {
        match self {
            Self::Controllers => "An idle controller manager and scheduler",
            Self::Prometheus => "Prometheus starts and discovers",
            Self::Poller => "A list of all pods each minute",
            Self::Sidecars => "100 idle sidecars",
            Self::Jobs => "Ten CI jobs with new tokens",
            Self::Informers => "100 programs start their informers at once",
        }
    }

    /// Whether it runs for a set time, and not until its work is done.
    pub(super) fn is_steady(self) -> bool {
        !matches!(self, Self::Jobs | Self::Informers)
    }

    /// These take minutes and little CPU. A burst runs alone because noise grows with time, and the
    /// sidecars because their hundred processes would disturb the others.
    pub(super) fn shares_a_window(self) -> bool {
        matches!(self, Self::Controllers | Self::Prometheus | Self::Poller)
    }

    /// Whether its clients list while they are measured.
    pub(super) fn lists(self) -> bool {
        !matches!(self, Self::Controllers | Self::Sidecars)
    }

    /// A hundred copies of the large cluster would not fit in memory.
    pub(super) fn runs_on(self, size: Size) -> bool {
        self != Self::Sidecars || size == Size::Small
    }
}
