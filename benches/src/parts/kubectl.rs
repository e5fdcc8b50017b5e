//! Whole kubectl commands, through an instance and within `informerd run`, against going direct.

use crate::{
    fixture::{Fixture, PODS},
    load,
    report::{Figure, Report, number},
};
use anyhow::{Result, ensure};
use informerd_tests::{Credentials, Informerd, Kubeconfig, TcpFaultProxy, tool, unique};
use std::path::PathBuf;
use tokio::process::Command;

pub(super) async fn measure(report: &mut Report) -> Result<()> {
    let fixture = Fixture::start().await?;
    let (plane, pod) = (fixture.control_plane(), &fixture.pods[0]);
    let near = plane.kubeconfig(Credentials::Token(fixture.token.clone()));
    let way = |server: &str, is_run| {
        let file = plane.scratch().join(unique("kubeconfig"));
        let kubeconfig = Kubeconfig {
            server: server.into(),
            ..near.clone()
        };
        kubeconfig.write(&file).map(|()| Way { file, is_run })
    };

    let instance = fixture.informerd(&["--resource=pods"]).await?;
    let ways = [
        way(instance.server.url(), false)?,
        way(&near.server, false)?,
    ];
    let in_namespace = format!("get pods -n {}", pod.namespace);
    for (name, line, runs, target) in [
        (
            "`kubectl get pods -A` of 10,000 pods",
            "get pods -A",
            3,
            Some(5.0),
        ),
        ("`kubectl get pods` of 200 pods", &in_namespace, 9, None),
    ] {
        let [through, direct] = medians(&ways, line, runs).await?;
        report.add(
            format!("{name}: how many times sooner than directly"),
            Figure::ratio(direct, through).at_least(target),
            format!("{} ms against {} ms", number(through), number(direct)),
        );
    }
    let lines = ways[0]
        .run("get pods -A --no-headers")
        .await?
        .lines()
        .count();
    ensure!(lines == PODS, "kubectl printed {lines} pods");
    drop(instance);

    let link = TcpFaultProxy::slow(plane.port()).await?;
    let one_pod = format!("get pod {} -n {}", pod.name, pod.namespace);
    for (place, server, runs) in [
        ("on loopback", &near.server, 15),
        ("over a slow link", &link.url(), 3),
    ] {
        let ways = [way(server, true)?, way(server, false)?];
        for (name, line) in [("get pod NAME", &one_pod), ("get pods", &in_namespace)] {
            let [within, direct] = medians(&ways, line, runs).await?;
            report.add(
                format!("`informerd run -- kubectl {name}` {place}, against going direct"),
                Figure::ratio(within, direct).at_most(1.1),
                format!("{} ms against {} ms", number(within), number(direct)),
            );
        }
    }
    Ok(())
}

/// A kubeconfig, with kubectl's caches beside it.
struct Way {
    file: PathBuf,
    /// kubectl is the command of `informerd run`.
    is_run: bool,
}

impl Way {
    async fn run(&self, line: &str) -> Result<String> {
        let mut command = Command::new(if self.is_run {
            Informerd::binary()?
        } else {
            tool("kubectl")?
        });
        if self.is_run {
            command.args(["run", "--"]).arg(tool("kubectl")?);
        }
        let output = command
            .args(line.split(' '))
            .env("KUBECONFIG", &self.file)
            .env("KUBECACHEDIR", self.file.with_extension("cache"))
            .output()
            .await?;
        ensure!(output.status.success(), "kubectl {line}: {output:?}");
        Ok(String::from_utf8(output.stdout)?)
    }
}

/// Each way's median in milliseconds. They take turns, after a run that fills kubectl's caches.
async fn medians(ways: &[Way; 2], line: &str, runs: usize) -> Result<[f64; 2]> {
    let (first, second) = (ways[0].run(line).await?, ways[1].run(line).await?);
    // The last column is the age.
    let ageless =
        |it: &str| Vec::from_iter(it.lines().map(|it| Some(it.rsplit_once(' ')?.0.to_owned())));
    ensure!(
        ageless(&first) == ageless(&second),
        "kubectl {line} printed something else"
    );
    let mut times = [Vec::new(), Vec::new()];
    for _ in 0..runs {
        for (way, times) in ways.iter().zip(&mut times) {
            times.push(load::timed(way.run(line)).await?);
        }
    }
    Ok(times.map(|it| load::quantile(it, 0.5)))
}
