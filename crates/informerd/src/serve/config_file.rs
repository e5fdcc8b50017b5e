//! Notices when the configuration file or the kubeconfig has changed.

use anyhow::{Result, ensure};
use informerd_task::run_blocking;
use informerd_upstream::{KubeContexts, Source};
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
        self.last = peek(&self.path).await;
        self.last.clone()
    }

    /// Cancelling this loses nothing.
    pub(super) async fn changed(&mut self) -> Contents {
        settled_change(&mut self.last, async || peek(&self.path).await).await;
        self.last.clone()
    }
}

/// The files of the kubeconfig, which are polled for the same reason.
pub(super) struct KubeconfigFiles {
    source: Source,
    /// Empty at first, so that a change since the start is not missed.
    last: Vec<Option<Vec<u8>>>,
}

impl KubeconfigFiles {
    pub(super) fn follow(source: Source) -> Self {
        let last = Vec::new();
        Self { source, last }
    }

    /// Returns the contexts after the next change. Cancelling this loses nothing.
    pub(super) async fn changed(&mut self) -> Result<KubeContexts> {
        let source = &self.source;
        let peek = async || {
            let source = source.clone();
            run_blocking(move || source.files().iter().map(|it| read_file(it)).collect()).await
        };
        loop {
            let mut contents = self.last.clone();
            settled_change(&mut contents, peek).await;
            let contexts = self.read(&contents).await;
            if contents == peek().await {
                self.last = contents;
                return contexts;
            }
        }
    }

    async fn read(&self, contents: &[Option<Vec<u8>>]) -> Result<KubeContexts> {
        ensure!(
            contents.iter().all(Option::is_some),
            "one of its files can't be read"
        );
        // A redirection leaves a file empty until its command has ended. Some files always are.
        let count =
            |all: &[Option<Vec<u8>>]| all.iter().flatten().filter(|it| it.is_empty()).count();
        ensure!(
            self.last.is_empty() || count(contents) <= count(&self.last),
            "one of its files is empty"
        );
        let source = self.source.clone();
        Ok(run_blocking(move || KubeContexts::read(&source)).await?)
    }
}

/// Opening a named pipe would wait for ever.
fn read_file(path: &Path) -> Option<Vec<u8>> {
    path.is_file().then(|| std::fs::read(path).ok())?
}

async fn peek(path: &Path) -> Contents {
    let text = fs::read_to_string(path).await;
    text.map_err(|error| error.to_string())
}

/// Waits for new contents that stay the same for a second, so that a file which is still being
/// written is passed over.
async fn settled_change<T: PartialEq>(last: &mut T, peek: impl AsyncFn() -> T) {
    loop {
        sleep(POLL_INTERVAL).await;
        let contents = peek().await;
        if contents == *last {
            continue;
        }
        sleep(2 * POLL_INTERVAL).await;
        if contents == peek().await {
            *last = contents;
            return;
        }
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
