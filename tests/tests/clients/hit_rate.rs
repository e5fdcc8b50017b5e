//! Hit rates by the apiserver's audit log, which owes nothing to informerd's own account.
//!
//! The direct run shows how many reads a program sends. Each read of the same work through
//! informerd that reaches the apiserver is a miss. The reads that `--consistency auto` leaves to
//! the apiserver count in neither run.
//!
//! A read waits only 100 ms for the event of a write, which a busy machine may miss. So as many
//! misses are excused as informerd counts for that reason. The benchmark measures their share.

use crate::target::Target;
use anyhow::{Result, ensure};
use informerd_tests::{AuditEvent, ControlPlane, Informerd};
use std::io::{self, Write};

const REQUIRED_PERCENT: usize = 95;

pub(crate) struct HitRate {
    sent: usize,
    missed: Vec<String>,
    /// The reads that were forwarded since a write's event was late.
    late: usize,
}

impl HitRate {
    /// For the program whose `User-Agent` starts with `agent`.
    pub(crate) async fn count(
        control_plane: &ControlPlane,
        agent: &str,
        direct: &Target,
        cached: &Target,
    ) -> Result<Self> {
        let sent = requests(control_plane, agent, direct)?;
        let reached = requests(control_plane, agent, cached)?;
        let writes = |requests: &[AuditEvent]| requests.iter().any(|request| !is_read(request));
        ensure!(
            writes(&sent) == writes(&reached),
            "the audit log has lost track of {agent}: only one run shows its writes"
        );
        let not_found = control_plane.audit().mentioning(r#""reason":"NotFound""#)?;
        let is_strict = |request: &AuditEvent| {
            let asks_for_latest =
                request.verb != "watch" && !request.uri.contains("resourceVersion=");
            let is_missing = || not_found.iter().any(|it| it.id == request.id);
            // Of the programs here, all but kubectl count as controllers.
            cached.is_auto && asks_for_latest && (!agent.starts_with("kubectl") || is_missing())
        };
        let should_hit = |request: &AuditEvent| is_cacheable(request) && !is_strict(request);
        let sent = sent.iter().filter(|request| should_hit(request)).count();
        ensure!(sent > 0, "the audit log has no read by {agent}");
        let missed = reached.into_iter().filter(should_hit);
        let missed = missed.map(|request| request.uri).collect();
        let late = forwarded_for_a_pending_write(cached).await?;
        Ok(Self { sent, missed, late })
    }

    /// Prints the figure, past the test runner's capture.
    pub(crate) fn print(&self, work: &str) -> Result<()> {
        let (hits, sent) = (self.hits(), self.sent);
        let percent = 100.0 * hits as f64 / sent as f64;
        let line = format!("hit rate: {percent:5.1}% ({hits} of {sent} reads) {work}\n");
        Ok(io::stderr().write_all(line.as_bytes())?)
    }

    /// Prints the figure, and fails if it is too low.
    pub(crate) fn require(&self, work: &str) -> Result<()> {
        self.print(work)?;
        ensure!(self.is_enough(), "{work} missed on {:#?}", self.missed);
        Ok(())
    }

    fn hits(&self) -> usize {
        self.sent.saturating_sub(self.missed.len())
    }

    fn is_enough(&self) -> bool {
        self.hits() > 0 && 100 * (self.hits() + self.late) >= REQUIRED_PERCENT * self.sent
    }
}

async fn forwarded_for_a_pending_write(target: &Target) -> Result<usize> {
    let metrics = target.client.get("/informerd/metrics").await?.success()?;
    let text = metrics.text();
    let counts = text.lines().filter_map(|line| {
        let (labels, count) = line
            .strip_prefix("informerd_forwarded_total")?
            .rsplit_once(' ')?;
        labels
            .contains(r#"reason="pending-write""#)
            .then_some(count)
    });
    counts.map(|count| Ok(count.parse::<usize>()?)).sum()
}

/// The requests of a program that reached the apiserver by `target`.
pub(crate) fn requests(
    control_plane: &ControlPlane,
    agent: &str,
    target: &Target,
) -> Result<Vec<AuditEvent>> {
    let mut requests = control_plane.audit().by_user(&target.user)?;
    requests.retain(|request| request.user_agent.starts_with(agent));
    Ok(requests)
}

fn is_read(request: &AuditEvent) -> bool {
    matches!(&*request.verb, "get" | "list" | "watch")
}

/// Whether this reads objects, and not discovery or a subresource.
fn is_cacheable(request: &AuditEvent) -> bool {
    let path = request.uri.split('?').next().unwrap_or_default();
    let segments: Vec<_> = path.split('/').filter(|part| !part.is_empty()).collect();
    let (["api", _, rest @ ..] | ["apis", _, _, rest @ ..]) = &segments[..] else {
        return false;
    };
    let names_objects = matches!(
        rest,
        [_] | [_, _] | ["namespaces", _, _] | ["namespaces", _, _, _]
    );
    names_objects && is_read(request)
}

#[tokio::test]
async fn a_forwarded_read_counts_as_a_miss() -> Result<()> {
    let control_plane = ControlPlane::shared().await?;
    let direct = Target::direct(control_plane)?;
    let cached = Target::shared(Informerd::builder(control_plane).arg("--resource=pods")).await?;
    for target in [&direct, &cached] {
        target.run("kubectl get pods,configmaps -o name").await?;
    }

    let rate = HitRate::count(control_plane, "kubectl/", &direct, &cached).await?;
    assert_eq!((rate.sent, rate.late), (2, 0));
    assert_eq!(rate.missed, [cached.core("configmaps?limit=500")]);
    assert!(!rate.is_enough());
    Ok(())
}
