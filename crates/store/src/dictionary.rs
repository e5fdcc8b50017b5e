use std::{cell::RefCell, fmt};
use zstd::zstd_safe::{DCtx, DDict};

/// The zstd dictionary that the objects of one cache were compressed with.
pub(crate) struct Dictionary(DDict<'static>);

impl Dictionary {
    pub(crate) fn new(trained: &[u8]) -> Self {
        Self(DDict::create(trained))
    }

    pub(crate) fn decompress(&self, compressed: &[u8], length: usize) -> Vec<u8> {
        thread_local! {
            static CONTEXT: RefCell<DCtx<'static>> = RefCell::new(DCtx::create());
        }
        let mut plain = Vec::with_capacity(length);
        let decompressed = CONTEXT
            .with_borrow_mut(|it| it.decompress_using_ddict(&mut plain, compressed, &self.0));
        decompressed.expect("it was packed with this dictionary");
        plain
    }
}

impl fmt::Debug for Dictionary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Dictionary")
    }
}
