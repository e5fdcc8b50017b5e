//! The frame around every file of `--cache-dir`.
//!
//! ```text
//! "informerd\n"  format: u32  key: [u8; 32]  block...
//! block = length: u32, then one zstd frame with a checksum, whose content is in postcard's format
//! ```
//!
//! Integers are little-endian. Each block stands alone, so several cores can decode one file.

use informerd_upstream::Digest;
use informerd_wire::Malformed;
use serde::Serialize;
use std::{
    fs::File,
    io::{self, BufReader, BufWriter, Read, Write},
    path::{Path, PathBuf},
};
use tempfile::NamedTempFile;
use zstd::bulk;

const MAGIC: [u8; 10] = *b"informerd\n";
pub(super) const TEMPORARY_SUFFIX: &str = ".informerd-partial";

/// This is above the largest object that upstream can send.
const MAX_BLOCK_SIZE: usize = 80 << 20;
const COMPRESSION_LEVEL: i32 = 1;

/// Every format stays readable, since a node that is offline has nothing but its files.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Format {
    V1 = 1,
    V2 = 2,
}

impl Format {
    pub(super) const LATEST: Self = Self::V2;
}

/// The keys that a file must have been marked with to be read.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Keys {
    pub(super) present: Option<Digest>,
    pub(super) format_1: Option<Digest>,
}

/// Why a file can't be used or written.
#[derive(Debug, thiserror::Error)]
pub(crate) enum FileError {
    #[error(transparent)]
    Io(io::Error),
    #[error("it is not a file of informerd's")]
    Foreign,
    #[error("it has format {0}, which is from a later informerd")]
    OtherFormat(u32),
    #[error("it is from another cluster, or from another user's view of it")]
    OtherCluster,
    #[error("it was written with other settings for this type")]
    OtherSettings,
    #[error("it is cut short")]
    Truncated,
    #[error("it is damaged")]
    Damaged,
    #[error("a cell of its Tables was left out as an age, and is none")]
    LostCell,
    #[error("it was written in the future, so its age is unknown")]
    FromTheFuture,
    #[error("it would be larger than --memory-limit")]
    TooLarge,
}

/// A file that replaces the one at its path only once it is whole.
pub(super) struct Writer {
    file: BufWriter<NamedTempFile>,
    path: PathBuf,
    compressor: bulk::Compressor<'static>,
    room: usize,
}

pub(super) struct Reader {
    file: BufReader<File>,
    pub(super) format: Format,
}

/// A block that has not been checked yet.
pub(crate) struct Block {
    frame: Vec<u8>,
    pub(super) format: Format,
}

impl Writer {
    pub(super) fn create(
        dir: &Path,
        name: &str,
        key: &Digest,
        max_size: usize,
    ) -> Result<Self, FileError> {
        // A temporary file has mode 0600, and is removed if it is dropped.
        let mut file = BufWriter::new(NamedTempFile::with_suffix_in(TEMPORARY_SUFFIX, dir)?);
        let format = Format::LATEST as u32;
        file.write_all(&[&MAGIC[..], &format.to_le_bytes(), key].concat())?;
        let mut compressor = bulk::Compressor::new(COMPRESSION_LEVEL)?;
        compressor.include_checksum(true)?;
        Ok(Self {
            file,
            path: dir.join(name),
            compressor,
            room: max_size,
        })
    }

    pub(super) fn write_record(&mut self, record: &impl Serialize) -> Result<(), FileError> {
        self.write_block(&postcard::to_stdvec(record)?)
    }

    pub(super) fn write_block(&mut self, content: &[u8]) -> Result<(), FileError> {
        let block = self.compressor.compress(content)?;
        self.room = self
            .room
            .checked_sub(block.len())
            .ok_or(FileError::TooLarge)?;
        self.file.write_all(&(block.len() as u32).to_le_bytes())?;
        Ok(self.file.write_all(&block)?)
    }

    pub(super) fn commit(self) -> Result<(), FileError> {
        let file = self.file.into_inner().map_err(io::Error::from)?;
        file.as_file().sync_all()?;
        file.persist(&self.path).map_err(|failed| failed.error)?;
        Ok(())
    }
}

impl Reader {
    /// Returns `None` if there is no such file.
    pub(super) fn open(path: &Path, keys: Keys) -> Result<Option<Self>, FileError> {
        let mut file = match File::open(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            file => BufReader::new(file?),
        };
        if bytes(&mut file)? != MAGIC {
            return Err(FileError::Foreign);
        }
        let (format, key) = match u32::from_le_bytes(bytes(&mut file)?) {
            1 => (Format::V1, keys.format_1),
            2 => (Format::V2, keys.present),
            other => return Err(FileError::OtherFormat(other)),
        };
        if Some(bytes(&mut file)?) != key {
            return Err(FileError::OtherCluster);
        }
        Ok(Some(Self { file, format }))
    }

    pub(super) fn block(&mut self) -> Result<Block, FileError> {
        let length = u32::from_le_bytes(bytes(&mut self.file)?) as usize;
        if length > MAX_BLOCK_SIZE {
            return Err(FileError::Damaged);
        }
        let mut frame = vec![0; length];
        self.file.read_exact(&mut frame)?;
        Ok(Block {
            frame,
            format: self.format,
        })
    }
}

fn bytes<const N: usize>(file: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    file.read_exact(&mut bytes).map(|()| bytes)
}

impl Block {
    pub(super) fn content(&self) -> Result<Vec<u8>, FileError> {
        let size = zstd::zstd_safe::get_frame_content_size(&self.frame)
            .ok()
            .flatten();
        let size = size
            .filter(|size| *size <= MAX_BLOCK_SIZE as u64)
            .ok_or(FileError::Damaged)?;
        bulk::decompress(&self.frame, size as usize).map_err(|_| FileError::Damaged)
    }
}

impl From<io::Error> for FileError {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::UnexpectedEof => Self::Truncated,
            _ => Self::Io(error),
        }
    }
}

impl From<Malformed> for FileError {
    fn from(_: Malformed) -> Self {
        Self::Damaged
    }
}

impl From<serde_json::Error> for FileError {
    fn from(_: serde_json::Error) -> Self {
        Self::Damaged
    }
}

impl From<postcard::Error> for FileError {
    fn from(_: postcard::Error) -> Self {
        Self::Damaged
    }
}
