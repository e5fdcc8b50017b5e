//! Sends requests and counts the servers' CPU.

use crate::{
    answers::Answer,
    server::{Kind, Server},
};
use anyhow::Result;
use futures_util::future::try_join_all;
use std::{
    cell::Cell,
    time::{Duration, Instant},
};

/// The servers take turns, so that a slow spell of the machine falls on them all.
pub(crate) const ROUNDS: usize = 4;

/// A server gets more turns until it has used this much, which makes a clock tick 1% at most.
const LEAST_CPU: Duration = Duration::from_secs(1);

const IDLE_SAMPLES: usize = 5;
const IDLE_SAMPLE: Duration = Duration::from_secs(1);

/// What one kind of request cost one server.
#[derive(Clone, Copy, Default)]
pub(crate) struct Cost {
    pub(crate) requests: usize,
    /// For all the requests, less what the server would have used idle.
    pub(crate) cpu: Duration,
}

impl Cost {
    pub(crate) fn micros_per_request(self) -> f64 {
        self.cpu.as_secs_f64() * 1e6 / self.requests as f64
    }
}

/// The share of a core that each server uses with no requests. It is a median, because a garbage
/// collection left over from earlier work is not idling.
pub(crate) async fn idle<const N: usize>(servers: &[Server; N]) -> Result<[f64; N]> {
    let mut samples = [const { Vec::new() }; N];
    for _ in 0..IDLE_SAMPLES {
        let meters = Meter::start_all(servers)?;
        tokio::time::sleep(IDLE_SAMPLE).await;
        for (samples, meter) in samples.iter_mut().zip(meters) {
            samples.push(meter.used(0.0)?.div_duration_f64(meter.started.elapsed()));
        }
    }
    Ok(samples.map(|mut samples| {
        samples.sort_by(f64::total_cmp);
        samples[IDLE_SAMPLES / 2]
    }))
}

/// Has each server repeat `answers` in rotation. The meters run through the others' turns too,
/// so a server also pays for work that it puts off.
pub(crate) async fn measure<const N: usize>(
    servers: &[Server; N],
    idle: [f64; N],
    answers: &[Answer],
    connections: usize,
    rounds: usize,
) -> Result<[Cost; N]> {
    let meters = Meter::start_all(servers)?;
    let mut costs = [Cost::default(); N];
    for round in 0.. {
        let due = costs.map(|cost| round < rounds || cost.cpu < LEAST_CPU);
        if !due.contains(&true) {
            break;
        }
        for ((server, cost), due) in servers.iter().zip(&mut costs).zip(due) {
            if due {
                take_turn(server, answers, connections, &mut cost.requests).await?;
            }
        }
        for ((cost, meter), idle) in costs.iter_mut().zip(&meters).zip(idle) {
            cost.cpu = meter.used(idle)?;
        }
    }
    Ok(costs)
}

/// Keeps `connections` requests in flight for a while, and adds them to `sent`.
async fn take_turn(
    server: &Server,
    answers: &[Answer],
    connections: usize,
    sent: &mut usize,
) -> Result<()> {
    let length = Duration::from_millis(match server.kind {
        // Long enough for the rounds to span several garbage collections.
        Kind::Apiserver => 2000,
        Kind::Informerd | Kind::Nginx => 600,
    });
    let deadline = Instant::now() + length;
    let sent = Cell::from_mut(sent);
    let connection = || async {
        while Instant::now() < deadline {
            let index = sent.replace(sent.get() + 1);
            server.repeat(&answers[index % answers.len()]).await?;
        }
        anyhow::Ok(())
    };
    try_join_all((0..connections).map(|_| connection())).await?;
    Ok(())
}

/// Counts a server's CPU from one moment on.
struct Meter<'a> {
    server: &'a Server,
    before: Duration,
    started: Instant,
}

impl<'a> Meter<'a> {
    fn start_all(servers: &'a [Server]) -> Result<Vec<Self>> {
        let start = |server: &'a Server| {
            Ok(Self {
                server,
                before: server.cpu()?,
                started: Instant::now(),
            })
        };
        servers.iter().map(start).collect()
    }

    /// The CPU used beyond `idle`, a share of a core.
    fn used(&self, idle: f64) -> Result<Duration> {
        let used = self.server.cpu()? - self.before;
        Ok(used.saturating_sub(self.started.elapsed().mul_f64(idle)))
    }
}
