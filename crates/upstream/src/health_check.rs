//! Stands in for pings where those prove nothing: HTTP/1.1 has none, and a gateway answers them
//! itself. One check serves all watches, and sends no request while any of them brings events.
//! While few reads depend on it, it sends a fifth as many.

use crate::Heartbeat;
use std::time::Duration;
use tokio::{runtime::Handle, time::timeout};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

/// Each request is sent for at least this many hits, or else at the slow pace.
const HITS_PER_REQUEST: u32 = 2;

pub(crate) struct HealthCheck {
    pub(crate) heartbeat: Heartbeat,
    /// Cancelled at the first failure, which ends the watches that rely on this check.
    pub(crate) failed: CancellationToken,
    _task: AbortOnDropHandle<()>,
}

impl HealthCheck {
    /// `is_alive` sends one small request to the apiserver.
    pub(crate) fn start<F: Future<Output = bool> + Send>(
        runtime: &Handle,
        max_staleness: Duration,
        is_alive: impl Fn() -> F + Send + 'static,
    ) -> Self {
        let (heartbeat, failed) = (Heartbeat::new(), CancellationToken::new());
        let (heard, guard) = (heartbeat.clone(), failed.clone().drop_guard());
        let task = runtime.spawn(async move {
            let _failed = guard;
            loop {
                heard.silent_for(max_staleness / 2).await;
                if heard.awake.is_over() {
                    return;
                }
                // A failure is still found within the bound on a hit's lag, three times this long.
                if heard.take_hits() < HITS_PER_REQUEST && heard.presume(max_staleness * 5 / 2) {
                    continue;
                }
                let before = heard.last();
                match timeout(max_staleness * 2 / 5, is_alive()).await {
                    Ok(true) => heard.beat(),
                    _ if heard.last() > before => {}
                    _ => return heard.retract_presumption(),
                }
            }
        });
        Self {
            heartbeat,
            failed,
            _task: AbortOnDropHandle::new(task),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::{
        future::{pending, ready},
        sync::{
            Arc,
            atomic::{AtomicUsize, Ordering::Relaxed},
        },
    };
    use tokio::time::{Instant, sleep};

    const MAX_STALENESS: Duration = Duration::from_secs(10);

    #[tokio::test(start_paused = true)]
    async fn requests_are_sent_only_in_silence_and_fewer_without_reads() {
        let requests = Arc::new(AtomicUsize::new(0));
        let counter = requests.clone();
        let check = HealthCheck::start(&Handle::current(), MAX_STALENESS, move || {
            counter.fetch_add(1, Relaxed);
            ready(true)
        });
        for _ in 0..60 {
            sleep(Duration::from_secs(1)).await;
            check.heartbeat.beat();
        }
        assert_eq!(requests.load(Relaxed), 0);
        for _ in 0..61 {
            check.heartbeat.note_hit();
            sleep(Duration::from_secs(1)).await;
        }
        assert_eq!(requests.swap(0, Relaxed), 12);
        for _ in 0..10 {
            check.heartbeat.note_hit();
            sleep(Duration::from_secs(60)).await;
            assert!(check.heartbeat.last().elapsed() <= MAX_STALENESS / 2);
        }
        assert_eq!(requests.load(Relaxed), 24);
        assert!(!check.failed.is_cancelled());
    }

    #[tokio::test(start_paused = true)]
    async fn a_sleep_of_the_machine_fails_the_check_and_old_bytes_prove_nothing() {
        let check = HealthCheck::start(&Handle::current(), MAX_STALENESS, || ready(true));
        sleep(Duration::from_secs(1)).await;
        let woken = Instant::now();
        informerd_task::simulate_suspend(Duration::from_secs(60));
        check.heartbeat.beat();
        assert_eq!(check.heartbeat.last().elapsed(), Duration::from_secs(61));
        check.failed.cancelled().await;
        assert!(woken.elapsed() <= Duration::from_secs(1));
    }

    #[tokio::test(start_paused = true)]
    async fn a_server_that_hangs_fails_the_check_within_max_staleness_or_else_the_bound_on_lag() {
        for (hits, seconds) in [(2, 9), (0, 29)] {
            let started = Instant::now();
            let check = HealthCheck::start(&Handle::current(), MAX_STALENESS, pending);
            (0..hits).for_each(|_| check.heartbeat.note_hit());
            check.failed.cancelled().await;
            assert_eq!(started.elapsed(), Duration::from_secs(seconds));
            assert_eq!(check.heartbeat.last().elapsed(), started.elapsed());
        }
    }
}
