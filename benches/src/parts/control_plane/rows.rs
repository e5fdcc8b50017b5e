//! A workload's figures and targets.

use super::{plane::Size, trial::Spent, window::Usage, workload::Workload};
use crate::report::{Figure, Report, number};
use std::time::Duration;

/// The most that a workload which lists may cost on the large cluster, as a share of going direct.
const LARGE_LIST_SHARE: f64 = 0.2;

pub(super) struct Comparison {
    workload: Workload,
    direct: Spent,
    through: Spent,
    idle_in_first_use: Idle,
    idle: Idle,
}

/// The CPU of the idle control planes in one window, in milliseconds.
#[derive(Clone, Copy)]
struct Idle {
    mean: f64,
    /// Twice their range. With four of them, two planes that do the same work differ by more than
    /// this, to the same side, in about 3 runs of 100.
    noise: f64,
}

impl Idle {
    fn of(cpu: &[f64]) -> Self {
        let least = cpu.iter().copied().fold(f64::INFINITY, f64::min);
        let most = cpu.iter().copied().fold(0.0, f64::max);
        Self {
            mean: cpu.iter().sum::<f64>() / cpu.len() as f64,
            noise: 2.0 * (most - least),
        }
    }

    fn exceeded_by(self, usage: &Usage) -> f64 {
        usage.cpu - self.mean
    }

    fn note(self, direct: &Usage) -> String {
        let [direct, noise, idle] = [self.exceeded_by(direct), self.noise, self.mean].map(number);
        format!("Directly: {direct} ms. Noise: {noise} ms. Subtracted for idling: {idle} ms")
    }
}

impl Comparison {
    pub(super) fn new(workload: Workload, direct: Spent, through: Spent, idle: &[Spent]) -> Self {
        let idle = |cpu: fn(&Spent) -> f64| Idle::of(&Vec::from_iter(idle.iter().map(cpu)));
        Self {
            workload,
            direct,
            through,
            idle_in_first_use: idle(|it| it.first_use.cpu),
            idle: idle(|it| it.workload.cpu),
        }
    }

    pub(super) fn add_to(&self, report: &mut Report, size: Size, steady_for: Duration) {
        let mut work = format!(
            "{}, {} pods",
            self.workload.title(),
            number(size.pods() as f64)
        );
        if self.workload.is_steady() {
            work += &format!(", {} s", steady_for.as_secs());
        }

        let (direct, through) = (&self.direct.workload, &self.through.workload);
        report.add(
            format!("{work}: the control plane's CPU"),
            Figure::new(self.idle.exceeded_by(through), " ms").promised_at_most(self.bound(size)),
            self.idle.note(direct),
        );
        let (direct, through) = (&direct.requests, &through.requests);
        report.add(
            format!("{work}: its requests"),
            Figure::new(through.count() as f64, ""),
            format!("{through}. Directly {}: {direct}", direct.count()),
        );

        let (direct, through) = (&self.direct.first_use, &self.through.first_use);
        let (idle, requests) = (
            self.idle_in_first_use,
            [through, direct].map(|it| it.requests.count()),
        );
        report.add(
            format!("{work}: its CPU for the first client, which fills the caches"),
            Figure::new(idle.exceeded_by(through), " ms"),
            format!(
                "{}. Requests: {} against {}",
                idle.note(direct),
                requests[0],
                requests[1]
            ),
        );
    }

    fn bound(&self, size: Size) -> f64 {
        let share = match size {
            Size::Large if self.workload.lists() => LARGE_LIST_SHARE,
            Size::Large | Size::Small => 1.0,
        };
        share * self.idle.exceeded_by(&self.direct.workload) + self.idle.noise
    }
}
