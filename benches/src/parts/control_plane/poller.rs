//! A script that lists all pods once a minute, in JSON and without gzip.

use super::{
    route::{self, Needs, Route},
    trial::{Spent, Trial},
};
use crate::fixture::ALL_PODS;
use anyhow::{Result, ensure};
use memchr::memmem;
use std::time::Duration;
use tokio::time::{Instant, sleep_until};

const PERIOD: Duration = Duration::from_secs(60);

pub(super) async fn run(trial: Trial<'_>, steady_for: Duration) -> Result<Spent> {
    let warm = trial.first_use(Needs::Nothing, poll).await?;
    let polls = async |route: &Route| {
        let now = Instant::now();
        // Not at once, when the cache would still be fresh from its first use.
        let (mut next, end) = (now + PERIOD / 2, now + steady_for);
        while next < end {
            sleep_until(next).await;
            poll(route).await?;
            next += PERIOD;
        }
        sleep_until(end).await;
        Ok(())
    };
    Ok(warm.measure(polls).await?.0)
}

async fn poll(route: &Route<'_>) -> Result<()> {
    let client = route::connect(&route.shared()?)?;
    let list = client.get(ALL_PODS).await?.success()?;
    let pods = memmem::find_iter(&list.body, r#""podIP":"#).count();
    ensure!(pods == route.plane.pods.len(), "it listed {pods} pods");
    Ok(())
}
