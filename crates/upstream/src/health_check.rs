//! Stands in for pings where those prove nothing: HTTP/1.1 has none, and a gateway answers them
//! itself. One check serves all watches, and sends no request while any of them brings events.

use crate::Heartbeat;
use std::time::Duration;
use tokio::{runtime::Handle, time::timeout};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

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
                let before = heard.last();
                match timeout(max_staleness * 2 / 5, is_alive()).await {
                    Ok(true) => heard.beat(),
                    _ if heard.last() > before => {}
                    _ => return,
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
    async fn requests_are_sent_only_in_silence() {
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
        sleep(Duration::from_secs(61)).await;
        assert_eq!(requests.load(Relaxed), 12);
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
    async fn a_server_that_hangs_fails_the_check_within_max_staleness() {
        let started = Instant::now();
        let check = HealthCheck::start(&Handle::current(), MAX_STALENESS, pending);
        check.failed.cancelled().await;
        assert_eq!(started.elapsed(), Duration::from_secs(9));
    }
}
