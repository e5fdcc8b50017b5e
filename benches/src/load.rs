//! Sends requests and counts the servers' CPU.

use crate::server::{Kind, Server};
use anyhow::Result;
use futures_util::future::try_join_all;
use std::{
    cell::Cell,
    time::{Duration, Instant},
};

/// The servers take turns, so that a slow spell of the machine falls on them all.
pub(crate) const ROUNDS: usize = 6;

const IDLE_SAMPLES: usize = 5;
const IDLE_SAMPLE: Duration = Duration::from_secs(1);

/// A server, and the share of a core that it uses with no readers.
#[derive(Clone)]
pub(crate) struct Rested {
    pub(crate) server: Server,
    pub(crate) idle: f64,
}

/// Counts a server's CPU from one moment on.
pub(crate) struct Meter<'a> {
    server: &'a Server,
    before: Duration,
    started: Instant,
}

impl<'a> Meter<'a> {
    pub(crate) fn start(server: &'a Server) -> Result<Self> {
        Ok(Self {
            server,
            before: server.cpu()?,
            started: Instant::now(),
        })
    }

    /// The seconds of CPU beyond `idle`, a share of a core.
    pub(crate) fn used(&self, idle: f64) -> Result<f64> {
        let used = self.server.cpu()? - self.before;
        Ok(used.as_secs_f64() - self.started.elapsed().as_secs_f64() * idle)
    }

    pub(crate) fn share(&self) -> Result<f64> {
        Ok(self.used(0.0)? / self.started.elapsed().as_secs_f64())
    }
}

/// Measures idle CPU as a median, because a garbage collection left from earlier work is not
/// idling.
pub(crate) async fn rest(servers: &[Server]) -> Result<Vec<Rested>> {
    let mut samples = vec![Vec::new(); servers.len()];
    for _ in 0..IDLE_SAMPLES {
        let meters = servers
            .iter()
            .map(Meter::start)
            .collect::<Result<Vec<_>>>()?;
        tokio::time::sleep(IDLE_SAMPLE).await;
        for (samples, meter) in samples.iter_mut().zip(meters) {
            samples.push(meter.share()?);
        }
    }
    let rested = |(server, samples): (&Server, _)| Rested {
        server: server.clone(),
        idle: quantile(samples, 0.5),
    };
    Ok(servers.iter().zip(samples).map(rested).collect())
}

/// The microseconds of CPU that each server takes for `request`, which gets a rising number. The
/// meters run through the others' turns too, so a server also pays for work that it puts off.
pub(crate) async fn measure(
    servers: &[Rested],
    connections: usize,
    rounds: usize,
    request: impl AsyncFn(&Server, usize) -> Result<()>,
) -> Result<Vec<f64>> {
    let meters = servers
        .iter()
        .map(|it| Meter::start(&it.server))
        .collect::<Result<Vec<_>>>()?;
    let sent = vec![Cell::new(0); servers.len()];
    let mut order = Vec::from_iter(servers.iter().zip(&sent));
    let position = |kind| servers.iter().position(|it| it.server.kind == kind);
    let builds = position(Kind::Informerd).zip(position(Kind::Baseline));
    for _ in 0..rounds {
        // The two builds change places, so that neither is always the one after the apiserver.
        if let Some((this, baseline)) = builds {
            order.swap(this, baseline);
        }
        for &(Rested { server, .. }, sent) in &order {
            let turn = Duration::from_millis(match server.kind {
                // Long enough for the rounds to span several garbage collections.
                Kind::Apiserver => 500,
                Kind::Informerd | Kind::Baseline | Kind::Nginx => 250,
            });
            let deadline = Instant::now() + turn;
            let connection = async |_| {
                while Instant::now() < deadline {
                    request(server, sent.replace(sent.get() + 1)).await?;
                }
                anyhow::Ok(())
            };
            try_join_all((0..connections).map(&connection)).await?;
        }
    }
    let each = servers.iter().zip(meters).zip(sent);
    each.map(|((it, meter), sent)| Ok(meter.used(it.idle)? * 1e6 / sent.get() as f64))
        .collect()
}

/// The milliseconds that `work` takes.
pub(crate) async fn timed<T>(work: impl Future<Output = Result<T>>) -> Result<f64> {
    let started = Instant::now();
    work.await?;
    Ok(started.elapsed().as_secs_f64() * 1e3)
}

/// Not a number if there are no samples, which meets no target.
pub(crate) fn quantile(mut samples: Vec<f64>, share: f64) -> f64 {
    samples.sort_by(f64::total_cmp);
    let rank = (samples.len() as f64 * share).ceil() as usize;
    samples
        .get(rank.saturating_sub(1))
        .copied()
        .unwrap_or(f64::NAN)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quantile_is_the_nearest_rank() {
        let samples = Vec::from_iter((1..=200).rev().map(f64::from));
        assert_eq!(
            [0.5, 0.99].map(|it| quantile(samples.clone(), it)),
            [100.0, 198.0]
        );
        assert!(quantile(Vec::new(), 0.5).is_nan());
    }
}
