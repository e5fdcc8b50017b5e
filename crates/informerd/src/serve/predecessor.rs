//! The instance that this one replaces.

use crate::{config::Config, pod};
use informerd_cacher::Disk;
use informerd_record::Directory;
use std::{thread, time::Duration};
use tokio::{sync::oneshot, time::timeout};

/// Longer than the grace period of the chart's pods.
const PATIENCE: Duration = Duration::from_secs(60);
const INTERVAL: Duration = Duration::from_millis(100);

/// A ReplicaSet starts a new pod while the old one still drains, and holds its directories. To exit
/// for that would keep clients waiting through the kubelet's back-off.
pub(super) async fn wait_for_exit(config: &Config) {
    if !pod::is_in_one() {
        return;
    }
    let (cache_dir, record) = (config.cache_dir.clone(), config.record.clone());
    let (done, left) = oneshot::channel::<()>();
    // A disk may hang, and no runtime waits for this thread when it ends.
    let _ = thread::Builder::new().spawn(move || {
        let held = || {
            let cache_dir = cache_dir.as_deref().filter(|it| Disk::is_in_use(it));
            cache_dir.or(record.as_deref().filter(|it| Directory::is_in_use(it)))
        };
        if let Some(dir) = held() {
            tracing::info!("waiting for another informerd to leave {}", dir.display());
            while !done.is_closed() && held().is_some() {
                thread::sleep(INTERVAL);
            }
        }
    });
    // If it stays, opening the directory says so.
    let _ = timeout(PATIENCE, left).await;
}
