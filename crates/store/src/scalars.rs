//! Reads fields from an object's JSON.

use crate::{Object, TypeInfo};
use informerd_wire::{
    json_path::JsonPath,
    value::{Reading, Scalar},
};

impl Object {
    /// The strings, numbers and booleans at `path`. An object in protobuf has none.
    pub fn scalars(&self, type_info: &TypeInfo, path: &JsonPath, reading: Reading) -> Vec<Scalar> {
        path.scalars_in(&self.json_for(type_info, path), reading)
    }

    /// Whether `path` leads to anything.
    pub fn has(&self, type_info: &TypeInfo, path: &JsonPath) -> bool {
        path.is_in(&self.json_for(type_info, path))
    }

    fn json_for(&self, type_info: &TypeInfo, path: &JsonPath) -> String {
        // Half of a typical object is its metadata, whose place is known, so no path has to pass it.
        let json = match path.first_key() {
            Some("metadata") => self.metadata(|it| [br#"{"metadata":"#, it, b"}"].concat()),
            Some("apiVersion" | "kind") | None => {
                let mut whole = Vec::new();
                self.write(type_info, &mut whole);
                whole
            }
            Some(_) => self.payload.read(|bytes| {
                let (before, after) = (&bytes[..self.metadata.start], &bytes[self.metadata.end..]);
                [b"{", before, b"null", after].concat()
            }),
        };
        String::from_utf8(json).unwrap_or_default()
    }
}
