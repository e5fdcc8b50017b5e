//! The file of one cache.

use super::{
    file::{Block, FileError, Format, Reader, Writer},
    format_1,
    objects::{append, decode},
    records::{Header, Progress, Type},
};
use crate::{CacheId, ResourceOptions, description::Description};
use informerd_store::{MemoryPool, Snapshot, TypeInfo};
use informerd_task::Instant;
use informerd_wire::ResourceVersion;
use std::sync::Arc;

/// A block ends with the object that takes it past this many bytes.
const BLOCK_SIZE: usize = 1 << 20;

/// What a file says about its objects.
pub(crate) struct Contents {
    pub(crate) description: Arc<Description>,
    /// When the objects were last known to be current.
    pub(crate) current_at: Instant,
}

pub(crate) struct Saveable {
    pub(crate) snapshot: Snapshot,
    pub(crate) contents: Contents,
}

/// A file whose header has been read. Its objects may yet turn out to be damaged.
pub(crate) struct SavedCache {
    pub(crate) contents: Contents,
    pub(crate) type_info: Arc<TypeInfo>,
    pub(crate) version: ResourceVersion,
    pub(crate) unchanged_since: ResourceVersion,
    pub(crate) objects: usize,
    /// `None` if the file has an earlier format, and so is to be written again.
    pub(crate) file: Option<u64>,
    /// The file may be another user's, so it is of use only as far as upstream confirms it.
    pub(crate) is_doubted: bool,
    pub(crate) blocks: Blocks,
}

/// Whether the rows of a file's Tables are loaded with its objects.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Tables {
    Keep,
    Omit,
}

/// Reads the blocks of objects.
pub(crate) struct Blocks {
    reader: Reader,
    left: usize,
}

pub(super) fn write(
    mut writer: Writer,
    id: &CacheId,
    options: &ResourceOptions,
    Saveable { snapshot, contents }: &Saveable,
    progress: Progress,
) -> Result<(), FileError> {
    let mut size = 0;
    let mut ends = Vec::new();
    for (index, object) in snapshot.iter().enumerate() {
        size += object.size();
        if size >= BLOCK_SIZE || index + 1 == snapshot.len() {
            ends.push(index + 1);
            size = 0;
        }
    }
    let type_info = snapshot.type_info();
    let [periodic, end] = [type_info.bookmark(), type_info.end_bookmark()].map(|bookmark| {
        bookmark
            .map(|object| append(object, type_info, Vec::new()))
            .transpose()
    });
    writer.write_record(&Header {
        id: id.into(),
        settings: options.into(),
        progress,
        unchanged_since: snapshot.unchanged_since.0,
        objects: snapshot.len(),
        blocks: ends.len(),
        bookmarks: [periodic?, end?],
    })?;
    let description = Type::from(Description::clone(&contents.description));
    writer.write_block(&serde_json::to_vec(&description)?)?;
    let (mut objects, mut written, mut block) = (snapshot.iter(), 0, Vec::new());
    for end in ends {
        block.clear();
        for object in objects.by_ref().take(end - written) {
            // A view is computed again from upstream's objects.
            block = append(
                object.original().as_ref().unwrap_or(object),
                type_info,
                block,
            )?;
        }
        writer.write_block(&block)?;
        written = end;
    }
    writer.commit()
}

/// `later` is the progress that was noted for this cache after its file may have been written.
pub(super) fn open(
    mut reader: Reader,
    id: &CacheId,
    options: &ResourceOptions,
    tables: Tables,
    later: Option<Progress>,
    doubts_format_1: bool,
) -> Result<SavedCache, FileError> {
    let first = reader.block()?.content()?;
    let (header, description): (Header, Type) = match reader.format {
        Format::V1 => format_1::header(&first)?,
        Format::V2 => (
            postcard::from_bytes(&first)?,
            serde_json::from_slice(&reader.block()?.content()?)?,
        ),
    };
    let mut description = Description::from(description);
    // A file's rows have their ages cut out, so nothing can be learned from them.
    let is_learned = description
        .layout(&id.resource)
        .is_some_and(|it| it.is_learned());
    description
        .table
        .take_if(|_| tables == Tables::Omit || is_learned);
    if header.id != id.into() || header.settings != options.into() {
        return Err(FileError::OtherSettings);
    }
    let progress = later
        .filter(|later| later.file == header.progress.file)
        .unwrap_or(header.progress);
    let type_info = description.type_info(id, options);
    for (cell, bytes) in [&type_info.bookmark, &type_info.end_bookmark]
        .into_iter()
        .zip(header.bookmarks)
    {
        if let Some(bytes) = bytes {
            let object = decode(reader.format, &bytes, &type_info, &MemoryPool::default())?.pop();
            let _ = cell.set(object.ok_or(FileError::Damaged)?);
        }
    }
    Ok(SavedCache {
        contents: Contents {
            description: description.into(),
            current_at: progress.current_at.instant()?,
        },
        type_info: type_info.into(),
        version: ResourceVersion(progress.version),
        unchanged_since: ResourceVersion(header.unchanged_since),
        objects: header.objects,
        file: (reader.format == Format::LATEST).then_some(progress.file),
        is_doubted: doubts_format_1 && reader.format == Format::V1,
        blocks: Blocks {
            reader,
            left: header.blocks,
        },
    })
}

impl Iterator for Blocks {
    type Item = Result<Block, FileError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.left = self.left.checked_sub(1)?;
        Some(self.reader.block())
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.left, Some(self.left))
    }
}

impl ExactSizeIterator for Blocks {}
