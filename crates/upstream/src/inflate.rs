//! Decompresses a streaming list, which from Kubernetes 1.37 is one gzip member for each flush.

use bytes::{Buf, Bytes};
use flate2::write::MultiGzDecoder;
use informerd_wire::Malformed;
use std::{io::Write, mem};

pub(crate) const CORRUPT: Malformed = Malformed("gzip that can't be read");

pub(crate) struct Inflater {
    decoder: MultiGzDecoder<Vec<u8>>,
    /// A chunk may grow a thousandfold, so it is decompressed only as far as events are taken.
    unread: Bytes,
}

impl Inflater {
    pub(crate) fn new() -> Self {
        Self {
            decoder: MultiGzDecoder::new(Vec::new()),
            unread: Bytes::new(),
        }
    }

    /// Takes the next chunk, once [`Self::next`] has used up the last.
    pub(crate) fn push(&mut self, chunk: Bytes) {
        self.unread = chunk;
    }

    /// The next few kilobytes, which may be none. Returns `None` if another chunk is needed.
    pub(crate) fn next(&mut self) -> Result<Option<Vec<u8>>, Malformed> {
        if self.unread.is_empty() {
            return Ok(None);
        }
        let read = self.decoder.write(&self.unread).map_err(|_| CORRUPT)?;
        self.decoder.flush().map_err(|_| CORRUPT)?;
        let plain = mem::take(self.decoder.get_mut());
        if read == 0 && plain.is_empty() {
            return Err(CORRUPT);
        }
        self.unread.advance(read);
        Ok(Some(plain))
    }

    /// Whether the chunks so far end between two members.
    pub(crate) fn is_whole(&mut self) -> bool {
        self.decoder.try_finish().is_ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use flate2::{Compression, write::GzEncoder};

    /// A member, and its length up to the flush.
    fn member(plain: &[u8]) -> (Vec<u8>, usize) {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
        encoder.write_all(plain).unwrap();
        encoder.flush().unwrap();
        let flushed = encoder.get_ref().len();
        (encoder.finish().unwrap(), flushed)
    }

    fn feed(inflater: &mut Inflater, bytes: &[u8], size: usize) -> Result<Vec<u8>, Malformed> {
        let mut plain = Vec::new();
        for chunk in bytes.chunks(size) {
            inflater.push(Bytes::copy_from_slice(chunk));
            while let Some(part) = inflater.next()? {
                assert!(part.len() < 1 << 20);
                plain.extend(part);
            }
        }
        Ok(plain)
    }

    #[test]
    fn each_flush_comes_out_at_once_wherever_the_chunks_end() {
        for size in [1, 7, usize::MAX] {
            let mut inflater = Inflater::new();
            for plain in [b"one\n".to_vec(), vec![b'x'; 4 << 20], b"two\n".to_vec()] {
                let (bytes, flushed) = member(&plain);
                assert!(feed(&mut inflater, &bytes[..flushed], size).unwrap() == plain);
                assert_eq!(feed(&mut inflater, &bytes[flushed..], size), Ok(Vec::new()));
            }
            assert!(inflater.is_whole());
        }
    }

    #[test]
    fn a_cut_or_corrupt_stream_is_noticed() {
        let (bytes, _) = member(b"one\n");
        let mut inflater = Inflater::new();
        feed(&mut inflater, &[&bytes[..], &bytes[..12]].concat(), 5).unwrap();
        assert!(!inflater.is_whole());
        let garbage = [&bytes[..], b"this is no member"].concat();
        assert_eq!(feed(&mut Inflater::new(), &garbage, 5), Err(CORRUPT));
    }
}
