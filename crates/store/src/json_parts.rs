//! The parts of an object's JSON that a query's paths are followed in.

use crate::Object;

impl Object {
    /// An object whose one member is `metadata`.
    pub fn only_metadata(&self) -> Vec<u8> {
        self.metadata(|it| [br#"{"metadata":"#, it, b"}"].concat())
    }

    /// The object as an item of a list, with `null` for its metadata.
    pub fn without_metadata(&self) -> Vec<u8> {
        self.payload.pieces(|pieces| {
            let before = pieces.parts(0..self.metadata.start);
            let after = pieces.parts(self.metadata.end..self.payload.len());
            [b"{", before[0], before[1], b"null", after[0], after[1]].concat()
        })
    }
}
