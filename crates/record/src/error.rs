use informerd_cacher::past::PastError;
use rusqlite::{ErrorCode, ffi};
use std::{io, path::Path};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Sqlite(#[from] rusqlite::Error),
    #[error("another informerd is using it")]
    Locked,
    #[error("it is damaged: {0}")]
    Damaged(&'static str),
    #[error("it has format {0}, which is that of a later release")]
    LaterFormat(i64),
    #[error("the cached objects alone don't fit in --record-size")]
    NoRoom,
    #[error("the clock was set back")]
    ClockWentBack,
}

impl Error {
    pub fn is_full_disk(&self) -> bool {
        use io::ErrorKind::{QuotaExceeded, StorageFull};
        matches!(self, Self::Io(error) if matches!(error.kind(), StorageFull | QuotaExceeded))
    }

    /// Says that a segment can't be read.
    pub(crate) fn log(&self, path: &Path) {
        tracing::warn!(
            "--record has a gap, since {} can't be read: {self}",
            path.display()
        );
    }

    /// Whether a file's content is at fault, so that trying again won't help.
    pub(crate) fn is_damage(&self) -> bool {
        match self {
            Self::Damaged(_) | Self::LaterFormat(_) => true,
            // The file has been cut short.
            Self::Sqlite(rusqlite::Error::SqliteFailure(error, _))
                if error.extended_code.get() == ffi::SQLITE_IOERR_SHORT_READ =>
            {
                true
            }
            // A broken schema is an unknown error, and a value of the wrong type has no code.
            Self::Sqlite(error) => error.sqlite_error_code().is_none_or(|code| {
                use ErrorCode::{ConstraintViolation, DatabaseCorrupt, NotADatabase, Unknown};
                matches!(
                    code,
                    ConstraintViolation | DatabaseCorrupt | NotADatabase | Unknown
                )
            }),
            _ => false,
        }
    }
}

impl From<Error> for PastError {
    fn from(error: Error) -> Self {
        match error.is_damage() {
            true => Self::Damaged,
            false => Self::Unavailable(error.to_string()),
        }
    }
}
