//! Opens the directory of `--record`.

use crate::config::Config;
use anyhow::{Context, Result};
use informerd_record::{Directory, Error, Limits};
use std::sync::Arc;

/// An instance that isn't `is_lasting` goes without a record that another has locked.
pub(super) fn open(config: &Config, is_lasting: bool) -> Result<Option<Arc<Directory>>> {
    let Some(path) = &config.record else {
        return Ok(None);
    };
    let limits = Limits {
        age: config.record_for.0,
        bytes: config.record_size.0,
    };
    match Directory::open(path, limits) {
        Err(error) if error.is_full_disk() || (matches!(error, Error::Locked) && !is_lasting) => {
            tracing::warn!("running without --record {}: {error}", path.display());
            Ok(None)
        }
        opened => opened
            .map(Some)
            .with_context(|| format!("can't use --record {}", path.display())),
    }
}
