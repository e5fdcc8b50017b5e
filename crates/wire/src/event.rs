//! Watch events, and the frames that carry them.

use crate::{
    Document, Encoding, Malformed, annotations,
    json::{self, Node},
    protobuf::{self, Message},
};
use bytes::{Buf, BytesMut};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventType {
    Added,
    Modified,
    Deleted,
    Bookmark,
    Error,
    /// Only one instance sends this to another: see [`proof`](crate::proof).
    Proof,
}

impl EventType {
    const ALL: [Self; 6] = [
        Self::Added,
        Self::Modified,
        Self::Deleted,
        Self::Bookmark,
        Self::Error,
        Self::Proof,
    ];

    fn name(self) -> &'static str {
        match self {
            Self::Added => "ADDED",
            Self::Modified => "MODIFIED",
            Self::Deleted => "DELETED",
            Self::Bookmark => "BOOKMARK",
            Self::Error => "ERROR",
            Self::Proof => "PROOF",
        }
    }

    fn parse(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|each| each.name() == name)
    }
}

/// The length that precedes each frame of a protobuf stream.
pub const LENGTH_PREFIX: usize = 4;

/// Whether a bookmark with these bytes of `metadata` is the one that ends a streaming list.
pub fn ends_initial_events(encoding: Encoding, metadata: &[u8]) -> bool {
    const ANNOTATION: &str = annotations::END_OF_LIST[0];
    match encoding {
        Encoding::Json => Node::from_bytes(metadata).is_some_and(|it| {
            it.get("annotations")
                .and_then(|it| it.get(ANNOTATION))
                .is_some()
        }),
        Encoding::Protobuf => Message(metadata)
            .each(12)
            .any(|it| it.string(1) == Some(ANNOTATION)),
    }
}

/// Whether this part of a stream, in either encoding, is likely to hold that bookmark.
pub fn mentions_end_of_list(chunk: &[u8]) -> bool {
    memchr::memmem::find(chunk, annotations::END_OF_LIST[0].as_bytes()).is_some()
}

/// Reads one of the [`Frames`]. In JSON it reads `levels` levels of the event's object ahead.
pub fn decode(
    encoding: Encoding,
    frame: &[u8],
    levels: usize,
) -> Result<(EventType, Document<'_>), Malformed> {
    let event = || match encoding {
        Encoding::Json => {
            let event = Node::from_bytes(frame)?;
            event.read_ahead(1 + levels);
            let kind = EventType::parse(&event.text("type")?)?;
            Some((kind, Document::Json(event.into_member("object")?)))
        }
        Encoding::Protobuf => {
            let event = Message(frame);
            let object = Document::parse(encoding, event.get(2)?.get(1)?.0).ok()?;
            Some((EventType::parse(event.string(1)?)?, object))
        }
    };
    event().ok_or(Malformed("a watch event that can't be read"))
}

/// Appends a whole frame, around the object that `write_object` writes.
pub fn encode(
    encoding: Encoding,
    event: EventType,
    out: &mut Vec<u8>,
    write_object: impl FnOnce(&mut Vec<u8>),
) {
    match encoding {
        Encoding::Json => {
            json::put(out, &[r#"{"type":""#, event.name(), r#"","object":"#]);
            write_object(out);
            out.extend_from_slice(b"}\n");
        }
        Encoding::Protobuf => {
            let (mut object, mut frame) = (Vec::new(), Vec::new());
            write_object(&mut object);
            protobuf::write_bytes(&mut frame, 1, event.name());
            protobuf::write_message(&mut frame, 2, |raw| protobuf::write_bytes(raw, 1, object));
            write_frame(encoding, &frame, out);
        }
    }
}

/// Appends one of the [`Frames`], as a stream has it.
pub fn write_frame(encoding: Encoding, frame: &[u8], out: &mut Vec<u8>) {
    if encoding == Encoding::Protobuf {
        out.extend((frame.len() as u32).to_be_bytes());
    }
    out.extend_from_slice(frame);
}

/// An idle watch doesn't keep the buffer of a larger frame.
const MAX_KEPT: usize = 64 << 10;

/// Cuts a watch's body into frames, wherever its chunks happen to end.
#[derive(Debug)]
pub struct Frames {
    encoding: Encoding,
    largest: usize,
    buffer: BytesMut,
    /// How much of the buffer is known to hold no newline.
    searched: usize,
}

impl Frames {
    pub fn new(encoding: Encoding, largest: usize) -> Self {
        Self {
            encoding,
            largest,
            buffer: BytesMut::new(),
            searched: 0,
        }
    }

    pub fn push(&mut self, chunk: &[u8]) {
        self.buffer.extend_from_slice(chunk);
    }

    /// Whether the chunks so far end between two frames.
    pub fn is_empty(&self) -> bool {
        self.buffer.is_empty()
    }

    pub fn pop(&mut self) -> Result<Option<BytesMut>, Malformed> {
        let (prefix, length) = match self.encoding {
            Encoding::Json => {
                let newline = memchr::memchr(b'\n', &self.buffer[self.searched..]);
                self.searched = newline.map_or(self.buffer.len(), |at| self.searched + at);
                (0, self.searched + 1)
            }
            Encoding::Protobuf => {
                let length = self.buffer.first_chunk().copied();
                (LENGTH_PREFIX, length.map_or(0, u32::from_be_bytes) as usize)
            }
        };
        if length > self.largest {
            return Err(Malformed("a watch event larger than any object"));
        }
        if self.buffer.len() < prefix + length {
            return Ok(None);
        }
        self.searched = 0;
        self.buffer.advance(prefix);
        let frame = self.buffer.split_to(length);
        if length > MAX_KEPT {
            self.buffer = BytesMut::from(&*self.buffer);
        }
        Ok(Some(frame))
    }
}
