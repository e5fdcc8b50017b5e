//! Opens the directory of `--record`.

use crate::config::Config;
use anyhow::{Context, Result};
use informerd_record::{Directory, Error, Limits};
use std::{
    sync::{Arc, mpsc},
    thread,
    time::Duration,
};

/// A disk that hangs must not keep the proxy from starting.
const OPEN_TIMEOUT: Duration = Duration::from_secs(10);

/// An instance that isn't `is_lasting` goes without a record that another has locked.
pub(super) fn open(config: &Config, is_lasting: bool) -> Result<Option<Arc<Directory>>> {
    let Some(path) = &config.record else {
        return Ok(None);
    };
    let limits = Limits {
        age: config.record_for.0,
        bytes: config.record_size.0,
    };
    let ((sender, opened), own) = (mpsc::channel(), path.clone());
    thread::Builder::new().spawn(move || _ = sender.send(Directory::open(&own, limits)))?;
    let Ok(opened) = opened.recv_timeout(OPEN_TIMEOUT) else {
        tracing::warn!(
            "running without --record {}: its disk doesn't answer",
            path.display()
        );
        return Ok(None);
    };
    match opened {
        Err(error) if error.is_full_disk() || (matches!(error, Error::Locked) && !is_lasting) => {
            tracing::warn!("running without --record {}: {error}", path.display());
            Ok(None)
        }
        opened => opened
            .map(Some)
            .with_context(|| format!("can't use --record {}", path.display())),
    }
}
