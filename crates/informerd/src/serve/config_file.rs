//! Notices when the configuration file has changed.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};
use tokio::{fs, time::sleep};

const POLL_INTERVAL: Duration = Duration::from_millis(500);

/// The text of the file, or why it can't be read.
pub(super) type Contents = Result<String, String>;

/// Its contents are polled, since no one event of the file system covers an edit in place, a
/// rename, and the swap of a symlink by which the kubelet updates a ConfigMap.
pub(super) struct ConfigFile {
    path: PathBuf,
    last: Contents,
}

impl ConfigFile {
    /// Returns `None` for a pipe, which can't be read twice.
    pub(super) fn follow(path: &Path, text: &str) -> Option<Self> {
        let is_pipe = path.metadata().is_ok_and(|it| !it.is_file());
        (!is_pipe).then(|| Self {
            path: path.into(),
            last: Ok(text.to_owned()),
        })
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    pub(super) async fn read(&mut self) -> Contents {
        self.last = self.peek().await;
        self.last.clone()
    }

    /// Waits for new contents that stay the same for a second, so that a file which is still being
    /// written is passed over. Cancelling this loses nothing.
    pub(super) async fn changed(&mut self) -> Contents {
        loop {
            sleep(POLL_INTERVAL).await;
            let contents = self.peek().await;
            if contents == self.last {
                continue;
            }
            sleep(2 * POLL_INTERVAL).await;
            if contents == self.peek().await {
                self.last = contents.clone();
                return contents;
            }
        }
    }

    async fn peek(&self) -> Contents {
        let text = fs::read_to_string(&self.path).await;
        text.map_err(|error| error.to_string())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_file_that_is_still_being_written_is_passed_over() {
        let dir = tempfile::tempdir().unwrap();
        let (path, whole) = (dir.path().join("file"), "namespaces: [shop]");
        let mut file = ConfigFile::follow(&path, "old").unwrap();
        let write = async {
            for length in 0..=whole.len() {
                std::fs::write(&path, &whole[..length]).unwrap();
                sleep(Duration::from_millis(900)).await;
            }
        };
        let ((), contents) = tokio::join!(write, file.changed());
        assert_eq!(contents.as_deref(), Ok(whole));
    }
}
