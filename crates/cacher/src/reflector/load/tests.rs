//! Loading, checking and reusing a file, against a scripted apiserver on a paused clock.

use super::*;
use crate::{CacheContext, CacheLimits, Memory, Miss, start_cacher, testing::*};
use informerd_wire::ResourceVersion;
use tempfile::TempDir;
use tokio::{runtime::Handle, time::sleep};

/// A directory with a file of all the server's pods.
struct Saved {
    server: Apiserver,
    disk: Arc<Disk>,
    _dir: TempDir,
}

impl Saved {
    /// The pods are `p0`, `p1` and so on, at versions from 2 on.
    async fn pods(count: usize) -> Self {
        let (server, dir) = (Apiserver::with_pods(&[]), TempDir::new().unwrap());
        for number in 0..count {
            server.put(&format!("p{number}"));
        }
        let disk = Arc::new(Disk::open(dir.path(), Memory::new(usize::MAX).into()).unwrap());
        disk.admit(&server.identity().await).await;
        let cacher = server.cacher().await;
        let saveable = cacher.saveable().unwrap();
        disk.save_cache(&cacher.id, &cacher.options, saveable, true)
            .await;
        cacher.retire();
        run_pending().await;
        server.take_requests();
        Self {
            server,
            disk,
            _dir: dir,
        }
    }

    async fn start(&self, limits: CacheLimits) -> Arc<Cacher> {
        let (memory, disk) = (Arc::new(Memory::new(usize::MAX)), Some(self.disk.clone()));
        let context = CacheContext::sharing(limits, memory, disk, None, Handle::current());
        let cacher = start_cacher(
            self.server.clone(),
            cache_id(),
            true,
            Arc::default(),
            context,
        );
        sleep(5 * SECOND).await;
        cacher
    }

    /// Starts a cacher, and checks that it comes to have upstream's objects. Returns its lists.
    async fn lists_after_start(&self) -> Vec<Request> {
        let cacher = self.start(CacheLimits::default()).await;
        let mut lists = self.server.take_reads();
        lists.retain(|request| !matches!(request, Request::Watch { .. }));
        assert_eq!(cacher.status().answers, Ok(None));
        assert_eq!(cacher.verify().await, Ok(None));
        lists
    }
}

#[tokio::test(start_paused = true)]
async fn a_file_is_checked_and_then_caught_up_by_a_watch() {
    let saved = Saved::pods(2).await;
    saved.server.put("new");
    saved.server.delete("p0");
    let cacher = saved.start(CacheLimits::default()).await;
    assert_eq!(read(&cacher, latest()).await.unwrap(), "new@4 p1@3");
    assert_eq!(
        saved.server.take_reads()[..2],
        [Request::Page, Request::Watch { from: 3 }]
    );
    assert!(!cacher.is_from_disk());
}

#[tokio::test(start_paused = true)]
async fn after_an_expiry_only_the_changed_objects_are_fetched_unless_they_are_many() {
    // One page checks the file, and one shows what has changed.
    let reused = vec![Request::Page; 2];
    let listed = [&reused[..], &[Request::StreamingList]].concat();
    for (changed, expected) in [(10, reused), (11, listed)] {
        let saved = Saved::pods(30).await;
        for number in 0..changed {
            saved.server.put(&format!("p{number}"));
        }
        let latest = saved.server.delete("p29");
        saved.server.script().compacted = latest;
        assert_eq!(saved.lists_after_start().await, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn nothing_is_reused_after_a_restore_an_upgrade_or_a_new_default() {
    let changes: [fn(&Apiserver); 3] = [
        |server| server.restore(2),
        |server| server.script().patch = 1,
        |server| server.script().new_default = true,
    ];
    for change in changes {
        let saved = Saved::pods(3).await;
        change(&saved.server);
        assert_eq!(saved.lists_after_start().await, [Request::StreamingList]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_check_that_fails_is_repeated_and_the_file_is_only_served_as_stale_until_then() {
    for (serve_stale, expected) in [(0, Err(Miss::Stale)), (3600, Ok(true))] {
        let saved = Saved::pods(2).await;
        saved.server.script().error = Some(status(503));
        let limits = CacheLimits {
            serve_stale: serve_stale * SECOND,
            ..CacheLimits::default()
        };
        let cacher = saved.start(limits).await;
        let answer = cacher.read(&latest()).await;
        assert_eq!(answer.map(|read| read.stale.is_some()), expected);

        // Only the check can tell this state from the file's, since the version is the same.
        saved.server.restore(2);
        saved.server.put("other");
        saved.server.script().error = None;
        sleep(10 * SECOND).await;
        assert_eq!(read(&cacher, latest()).await.unwrap(), "other@3 p0@2");
    }
}

/// The file is from version 9. `c` was its last write, and then `d` came and went.
async fn saved() -> (Apiserver, Snapshot) {
    let server = Apiserver::with_pods(&["gone", "a", "b", "c", "d"]);
    server.delete("d");
    server.delete("gone");
    server.script().revision = 9;
    let cacher = server.cacher().await;
    let snapshot = cacher.snapshot().unwrap();
    assert_eq!(snapshot.version, ResourceVersion(9));
    cacher.stopped.cancel();
    run_pending().await;
    server.take_requests();
    (server, snapshot)
}

#[tokio::test(start_paused = true)]
async fn a_large_file_is_confirmed_without_a_list() {
    let (server, snapshot) = saved().await;
    server.put("a");
    server.delete("c");
    let found = find_mismatch(&server.collection(), &snapshot, 0).await;
    assert_eq!(found, Ok(None));
    let replay = Request::Watch { from: 5 };
    assert_eq!(
        server.take_requests(),
        [Request::Named, replay, Request::Count]
    );
}

#[tokio::test(start_paused = true)]
async fn a_restore_is_found_wherever_the_backup_was_taken() {
    for (backup, written, deleted, expected) in [
        (4, None, None, Mismatch::Newest),
        (7, None, None, Mismatch::Others),
        (8, Some("a"), None, Mismatch::Others),
        (8, Some("new"), None, Mismatch::Others),
        (8, None, Some("a"), Mismatch::Others),
        // As many objects as before.
        (7, None, Some("a"), Mismatch::Others),
    ] {
        let (server, snapshot) = saved().await;
        server.restore(backup);
        written.map(|name| server.put(name));
        deleted.map(|name| server.delete(name));
        server.script().revision = 20;
        let found = find_mismatch(&server.collection(), &snapshot, 0).await;
        assert_eq!(
            found,
            Ok(Some(expected)),
            "{backup} {written:?} {deleted:?}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn an_expired_watch_is_noticed_before_any_list() {
    let (server, snapshot) = saved().await;
    server.script().compacted = 10;
    let found = find_mismatch(&server.collection(), &snapshot, 0).await;
    assert_eq!(found, Err(status(410)));
    assert_eq!(server.take_reads(), [Request::Watch { from: 5 }]);
}
