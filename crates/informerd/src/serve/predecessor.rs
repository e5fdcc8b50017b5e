//! The instance that this one replaces.

use crate::{config::Config, pod};
use informerd_cacher::Disk;
use informerd_record::Directory;
use std::time::Duration;
use tokio::time::{sleep, timeout};

/// Longer than the grace period of the chart's pods.
const PATIENCE: Duration = Duration::from_secs(60);
const INTERVAL: Duration = Duration::from_millis(100);

/// A ReplicaSet starts a new pod while the old one still drains, and holds its directories. To exit
/// for that would keep clients waiting through the kubelet's back-off.
pub(super) async fn wait_for_exit(config: &Config) {
    let held = || {
        let cache_dir = config.cache_dir.as_deref().filter(|it| Disk::is_in_use(it));
        cache_dir.or(config
            .record
            .as_deref()
            .filter(|it| Directory::is_in_use(it)))
    };
    let Some(dir) = held().filter(|_| pod::is_in_one()) else {
        return;
    };
    tracing::info!("waiting for another informerd to leave {}", dir.display());
    let left = async {
        while held().is_some() {
            sleep(INTERVAL).await;
        }
    };
    // If it stays, opening the directory says so.
    let _ = timeout(PATIENCE, left).await;
}
