//! The parts of an object's JSON that a query's paths are followed in.

use crate::Object;

impl Object {
    /// An object whose one member is `metadata`.
    pub fn only_metadata(&self) -> Vec<u8> {
        self.metadata(|it| [br#"{"metadata":"#, it, b"}"].concat())
    }

    /// The object as an item of a list, with `null` for its metadata.
    pub fn without_metadata(&self) -> Vec<u8> {
        self.payload.read(|bytes| {
            let (before, after) = (&bytes[..self.metadata.start], &bytes[self.metadata.end..]);
            [b"{", before, b"null", after].concat()
        })
    }
}
