//! The instance that this one replaces.

use crate::{config::Config, pod};
use informerd_cacher::Disk;
use std::time::Duration;
use tokio::time::{sleep, timeout};

/// Longer than the grace period of the chart's pods.
const PATIENCE: Duration = Duration::from_secs(60);
const INTERVAL: Duration = Duration::from_millis(100);

/// A ReplicaSet starts a new pod while the old one still drains, and holds `--cache-dir`. To exit
/// for that would keep clients waiting through the kubelet's back-off.
pub(super) async fn wait_for_exit(config: &Config) {
    let dir = config.cache_dir.as_deref();
    let Some(dir) = dir.filter(|dir| pod::is_in_one() && Disk::is_in_use(dir)) else {
        return;
    };
    tracing::info!("waiting for another informerd to leave {}", dir.display());
    let left = async {
        while Disk::is_in_use(dir) {
            sleep(INTERVAL).await;
        }
    };
    // If it stays, opening the directory says so.
    let _ = timeout(PATIENCE, left).await;
}
