//! A cold instance over a slow link, against kubectl going direct over the same link.

use crate::{
    fixture::{ALL_PODS, Fixture},
    load,
    report::{Figure, MB, Report, number},
};
use anyhow::Result;
use informerd_tests::{Credentials, Informerd, Kubeconfig, TcpFaultProxy, kubectl, unique};

const PODS: usize = 3000;
const RUNS: usize = 3;

pub(super) async fn measure(report: &mut Report) -> Result<()> {
    let fixture = Fixture::with_pods(PODS).await?;
    let (plane, pod) = (fixture.control_plane(), &fixture.pods[0]);
    let link = TcpFaultProxy::slow(plane.port()).await?;
    let direct = Kubeconfig {
        server: link.url(),
        ..plane.kubeconfig(Credentials::Token(fixture.token.clone()))
    };
    let start = async |flags: &[&str]| {
        let mut informerd = Informerd::builder(plane)
            .kubeconfig(direct.clone())
            .args(flags)
            .start()
            .await?;
        informerd.prints_log = false;
        anyhow::Ok(informerd)
    };
    // Each run has a new kubectl, with nothing in its own cache.
    let run = async |kubeconfig: &Kubeconfig, command: &[&str]| {
        let file = plane.scratch().join(unique("kubeconfig"));
        kubeconfig.write(&file)?;
        anyhow::Ok(load::timed(kubectl(&file, command)).await? / 1e3)
    };
    for (name, command) in [
        (
            "get pod NAME",
            &["get", "pod", &pod.name, "-n", &pod.namespace][..],
        ),
        ("get pods", &["get", "pods", "-n", &pod.namespace]),
        ("get pods -A", &["get", "pods", "-A"]),
    ] {
        let (mut cold, mut directly) = (Vec::new(), Vec::new());
        for _ in 0..RUNS {
            directly.push(run(&direct, command).await?);
            let informerd = start(&[]).await?;
            cold.push(run(&Kubeconfig::plain(informerd.url()), command).await?);
        }
        let [cold, directly] = [cold, directly].map(|times| load::quantile(times, 0.5));
        report.add(
            format!("A first `kubectl {name}` over a slow link, against going direct"),
            Figure::ratio(cold, directly).at_most(1.2),
            format!("{} s against {} s", number(cold), number(directly)),
        );
    }

    let gzip = fixture.apiserver().with_header("accept-encoding", "gzip");
    let (list, before) = (gzip.drain(ALL_PODS).await? as f64, link.received());
    let seconds = load::timed(start(&["--resource=pods"])).await? / 1e3;
    let synced = (link.received() - before) as f64;
    report.add(
        "The bytes until 3,000 pods have synced over it, against one LIST with gzip",
        Figure::ratio(synced, list).at_most(1.3),
        format!(
            "{} MB against {} MB. Ready after {} s",
            number(synced / MB),
            number(list / MB),
            number(seconds)
        ),
    );
    Ok(())
}
