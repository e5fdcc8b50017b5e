//! Tells the memory limit what the system knows: how much the process takes, and may take.

use bytesize::ByteSize;
use informerd_cacher::Memory;
use std::{fs, sync::Arc, time::Duration};
use tokio::{task::spawn_blocking, time::sleep};

/// No event says that a cgroup's limit has changed.
const RESIZE_INTERVAL: Duration = Duration::from_secs(2);

/// The resident memory of this process, on Linux.
pub(super) fn resident_size() -> Option<usize> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let size = status.lines().find_map(|it| it.strip_prefix("VmRSS:"))?;
    let kibibytes: usize = size.trim_end_matches("kB").trim().parse().ok()?;
    Some(kibibytes * 1024)
}

/// Follows a pod that is resized. `default_limit` is `None` while the operator has set a limit.
pub(super) async fn follow_limit(
    memory: Arc<Memory>,
    default_limit: impl Fn() -> Option<usize>,
) -> ! {
    loop {
        sleep(RESIZE_INTERVAL).await;
        if let Some(limit) = default_limit().filter(|limit| *limit != memory.limit()) {
            let [old, new] = [memory.limit(), limit].map(|it| ByteSize(it as u64).display().si());
            tracing::info!(%old, %new, "the memory limit follows the cgroup's");
            let memory = memory.clone();
            // The panic hook has logged any failure.
            let _ = spawn_blocking(move || memory.set_limit(limit)).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::cell::Cell;

    #[tokio::test(start_paused = true)]
    async fn the_limit_follows_in_both_directions_unless_it_was_set() {
        let (memory, default) = (Arc::new(Memory::new(200)), Cell::new(None));
        let resize = async {
            for (limit, expected) in [(Some(700), 700), (Some(100), 100), (None, 100)] {
                default.set(limit);
                sleep(2 * RESIZE_INTERVAL).await;
                assert_eq!(memory.limit(), expected);
            }
        };
        tokio::select! {
            () = resize => {}
            never = follow_limit(memory.clone(), || default.get()) => never,
        }
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn the_resident_size_includes_what_was_written() {
        let written = std::hint::black_box(vec![1_u8; 32 << 20]);
        assert!((written.len()..1 << 30).contains(&resident_size().unwrap()));
    }
}
