//! The cost that clusters notice: many informers that start at once.

use crate::{
    fixture::{ALL_PODS, Fixture, PODS},
    load::{self, Meter},
    report::{Figure, MB, Report, number},
    server::{Kind, Server},
};
use anyhow::{Result, bail, ensure};
use futures_util::future::try_join_all;
use informerd_tests::accept;
use std::time::Duration;
use tokio::time::sleep;

const INFORMERS: usize = 200;
const MAX_ATTEMPTS: usize = 300;

pub(super) async fn measure(report: &mut Report) -> Result<()> {
    let fixture = Fixture::start().await?;
    let apiserver = fixture.apiserver();

    // informerd's own requests to the apiserver count too.
    let (meter, resident) = (Meter::start(&apiserver)?, apiserver.memory()?.now);
    apiserver.forget_peak()?;
    let instance = fixture
        .informerd(&["--resource=pods", "--protobuf"])
        .await?;
    instance
        .server
        .with_header("accept", accept::PROTOBUF)
        .warm(&fixture.pods[0].path())
        .await?;
    let seconds = start_informers(&instance.server).await?;
    let through = [
        seconds,
        meter.used(0.0)?,
        (apiserver.memory()?.peak - resident) / MB,
    ];

    let (meter, resident) = (Meter::start(&apiserver)?, apiserver.memory()?.now);
    apiserver.forget_peak()?;
    let direct = [
        start_informers(&apiserver).await?,
        meter.used(0.0)?,
        (apiserver.memory()?.peak - resident) / MB,
    ];
    let rows = [
        (
            "200 informers of all pods start at once: until the last has synced",
            " s",
        ),
        ("The CPU of the apiserver and etcd for them", " s"),
        ("The growth of the apiserver's memory", " MB"),
    ];
    for (((work, unit), through), direct) in rows.into_iter().zip(through).zip(direct) {
        report.add(
            work,
            Figure::new(through, unit),
            format!("Directly: {}{unit}", number(direct)),
        );
    }
    Ok(())
}

/// Each takes a streaming list in protobuf, as client-go does. Returns the seconds for all.
async fn start_informers(server: &Server) -> Result<f64> {
    let server = server.with_header("accept", accept::PROTOBUF);
    let informer = async |_| {
        // The apiserver turns some away with 429, and client-go then tries again.
        for _ in 0..MAX_ATTEMPTS {
            let mut length = 0;
            if let Ok(watch) = server.stream(ALL_PODS, |chunk| length += chunk.len()).await {
                ensure!(length > PODS * 6000, "an informer got only {length} bytes");
                return Ok(watch);
            }
            ensure!(
                server.kind == Kind::Apiserver,
                "informerd failed an informer"
            );
            sleep(Duration::from_secs(1)).await;
        }
        bail!("an informer never synced")
    };
    Ok(load::timed(try_join_all((0..INFORMERS).map(&informer))).await? / 1e3)
}
