//! zstd with any earlier text as the dictionary. Against its previous version, a pod takes a
//! thirtieth of its size.

use crate::Error;
use zstd::zstd_safe::{self, CCtx, DCtx};

const LEVEL: i32 = 3;
/// Far more than etcd takes, so that a damaged frame can't ask for all the memory.
const MAX_BYTES: u64 = 256 << 20;

#[derive(Default)]
pub(crate) struct Codec {
    compressor: CCtx<'static>,
    decompressor: DCtx<'static>,
}

impl Codec {
    pub(crate) fn compress(&mut self, plain: &[u8], dictionary: &[u8]) -> Vec<u8> {
        let mut body = Vec::with_capacity(zstd_safe::compress_bound(plain.len()));
        self.compressor
            .compress_using_dict(&mut body, plain, dictionary, LEVEL)
            .expect("there is room for the worst case");
        body
    }

    pub(crate) fn decompress(&mut self, body: &[u8], dictionary: &[u8]) -> Result<Vec<u8>, Error> {
        let damaged = || Error::Damaged("a part can't be decompressed");
        let length = zstd_safe::get_frame_content_size(body).ok().flatten();
        let length = length.filter(|it| *it <= MAX_BYTES).ok_or_else(damaged)?;
        let mut plain = Vec::with_capacity(length as usize);
        let read = self
            .decompressor
            .decompress_using_dict(&mut plain, body, dictionary);
        read.map(|_| plain).map_err(|_| damaged())
    }
}

pub(crate) fn checksum(plain: &[u8]) -> i32 {
    crc32fast::hash(plain).cast_signed()
}

pub(crate) fn verified(plain: Vec<u8>, expected: i32) -> Result<Vec<u8>, Error> {
    match checksum(&plain) == expected {
        true => Ok(plain),
        false => Err(Error::Damaged("a checksum is wrong")),
    }
}
