//! The CPU of a real Go client whose informers start: kube-scheduler, which lists every pod.

use crate::{
    fixture::Fixture,
    load,
    report::{Figure, Report, number},
    usage,
};
use anyhow::Result;
use informerd_tests::{Credentials, Process, User, tool, unique, wait_for};
use std::process::Command;

const RUNS: usize = 5;

/// The same work varies by about this much from run to run.
const NOISE: f64 = 1.1;

pub(super) async fn measure(report: &mut Report) -> Result<()> {
    let fixture = Fixture::start().await?;
    let mut direct = Vec::new();
    for _ in 0..RUNS {
        direct.push(start(&fixture, fixture.apiserver().url()).await?);
    }
    let direct = load::quantile(direct, 0.5);
    let mut add = |work: &str, through: f64, bound| {
        let note = format!("{} s, and directly {} s", number(through), number(direct));
        let work = format!("kube-scheduler's CPU until it has synced, {work}");
        report.add(work, Figure::ratio(through, direct).at_most(bound), note);
    };

    let flags = ["--resource=pods", "--on-demand"];
    let instance = fixture.informerd(&flags).await?;
    let mut through = Vec::new();
    for _ in 0..=RUNS {
        through.push(start(&fixture, instance.server.url()).await?);
    }
    add("as the first Go client", through.remove(0), Some(NOISE));
    add("later", load::quantile(through, 0.5), Some(NOISE));

    let flags = [&flags[..], &["--protobuf=false"]].concat();
    let instance = fixture.informerd(&flags).await?;
    let in_json = start(&fixture, instance.server.url()).await?;
    add("with `--protobuf=false`", in_json, None);
    Ok(())
}

/// Returns the scheduler's seconds of CPU. It asks for its lease only once its informers have synced.
async fn start(fixture: &Fixture, server: &str) -> Result<f64> {
    let (plane, name) = (fixture.control_plane(), unique("scheduler"));
    let mut kubeconfig = plane.kubeconfig(Credentials::Token(plane.token(User::Admin)));
    kubeconfig.server = server.into();
    let file = plane.scratch().join(&name);
    kubeconfig.write(&file)?;
    let mut command = Command::new(tool("kube-scheduler")?);
    command.env_clear().arg("--kubeconfig").arg(&file);
    command.args(["--secure-port=0", "--leader-elect-resource-name", &name]);
    let scheduler = Process::spawn(&mut command, file.with_extension("log"))?;
    let has_synced = || async {
        wait_for!(scheduler.log().contains("to acquire leader lease"));
        Ok(())
    };
    scheduler.until("the scheduler to sync", has_synced).await?;
    Ok(usage::cpu(scheduler.pid())?.as_secs_f64())
}
