//! The file of one cache.

use super::{
    file::{Block, FileError, Reader, Writer},
    records::{Header, Progress},
};
use crate::{CacheId, ResourceOptions, description::Description};
use informerd_store::{MemoryPool, Object, Snapshot, TypeInfo};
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
    pub(crate) file: u64,
    pub(crate) blocks: Blocks,
}

/// Reads the blocks of objects, each for [`decode_block`].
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
            .map(|object| append(object, Vec::new()))
            .transpose()
    });
    writer.write_record(&Header {
        id: id.into(),
        settings: options.into(),
        description: Description::clone(&contents.description),
        progress,
        unchanged_since: snapshot.unchanged_since.0,
        objects: snapshot.len(),
        blocks: ends.len(),
        bookmarks: [periodic?, end?],
    })?;
    let (mut objects, mut written, mut block) = (snapshot.iter(), 0, Vec::new());
    for end in ends {
        block.clear();
        for object in objects.by_ref().take(end - written) {
            // A view is computed again from upstream's objects.
            block = append(object.original().as_ref().unwrap_or(object), block)?;
        }
        writer.write_block(&block)?;
        written = end;
    }
    writer.commit()
}

fn append(object: &Object, bytes: Vec<u8>) -> postcard::Result<Vec<u8>> {
    object.stored(|stored| postcard::to_extend(&stored, bytes))
}

/// `later` is the progress that was noted for this cache after its file may have been written.
pub(super) fn open(
    mut reader: Reader,
    id: &CacheId,
    options: &ResourceOptions,
    later: Option<Progress>,
) -> Result<SavedCache, FileError> {
    let header: Header = postcard::from_bytes(&reader.block()?.content()?)?;
    if header.id != id.into() || header.settings != options.into() {
        return Err(FileError::OtherSettings);
    }
    let progress = later
        .filter(|later| later.file == header.progress.file)
        .unwrap_or(header.progress);
    let type_info = header.description.type_info(id, options);
    for (cell, bytes) in [&type_info.bookmark, &type_info.end_bookmark]
        .into_iter()
        .zip(header.bookmarks)
    {
        if let Some(bytes) = bytes {
            let object = Object::from_stored(
                &type_info,
                postcard::from_bytes(&bytes)?,
                &MemoryPool::default(),
            );
            let _ = cell.set(object.ok_or(FileError::Damaged)?);
        }
    }
    Ok(SavedCache {
        contents: Contents {
            description: header.description.into(),
            current_at: progress.current_at.instant()?,
        },
        type_info: type_info.into(),
        version: ResourceVersion(progress.version),
        unchanged_since: ResourceVersion(header.unchanged_since),
        objects: header.objects,
        file: progress.file,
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

/// This takes about a millisecond, and can run on any thread.
pub(crate) fn decode_block(
    block: &Block,
    type_info: &TypeInfo,
    pool: &MemoryPool,
) -> Result<Vec<Object>, FileError> {
    let content = block.content()?;
    let (mut rest, mut objects) = (&content[..], Vec::new());
    while !rest.is_empty() {
        let stored;
        (stored, rest) = postcard::take_from_bytes(rest)?;
        objects.push(Object::from_stored(type_info, stored, pool).ok_or(FileError::Damaged)?);
    }
    Ok(objects)
}
