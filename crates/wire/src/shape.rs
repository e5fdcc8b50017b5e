//! What an object's defaults and Table cells can depend on, apart from its own names and numbers.

use crate::{Document, json::Node, protobuf::Message};
use std::{
    collections::HashSet,
    hash::{DefaultHasher, Hash, Hasher},
};

/// The deepest fields of a CronJob are within this.
const MAX_DEPTH: usize = 12;

/// The keys in these are chosen by users.
const FREE_FORM: [&str; 3] = ["metadata", "data", "binaryData"];

/// A hash for each path that the object has, and for each value that looks like one of an enum.
/// Objects with different `seed`s share none.
pub fn shape(object: &Document<'_>, seed: u64) -> HashSet<u64> {
    let mut shape = HashSet::from([seed]);
    match object {
        Document::Json(object) => add_json(object, seed, MAX_DEPTH, &mut shape),
        Document::Protobuf { message, .. } => {
            let sections = message.members().filter(|(number, _)| *number != 1);
            for (number, section) in sections {
                add_protobuf(section, hash(seed, number), MAX_DEPTH, &mut shape);
            }
        }
    }
    shape
}

fn add_json(node: &Node<'_>, path: u64, depth: usize, shape: &mut HashSet<u64>) {
    shape.insert(path);
    let text = node.raw().trim_matches('"');
    if is_enum(text.as_bytes()) || text == "true" {
        shape.insert(hash(path, text));
    } else if depth > 0 {
        let members = node.members().iter();
        for (key, member) in members.filter(|(key, _)| !FREE_FORM.contains(&&**key)) {
            add_json(member, hash(path, key), depth - 1, shape);
        }
    }
}

/// Without a schema, whatever isn't text is taken for a message.
fn add_protobuf(value: Message<'_>, path: u64, depth: usize, shape: &mut HashSet<u64>) {
    if value.0.is_empty() {
        return;
    }
    shape.insert(path);
    if is_enum(value.0) || value.0 == [1] {
        shape.insert(hash(path, value.0));
    } else if depth > 0 && value.0.iter().any(u8::is_ascii_control) {
        for (number, member) in value.members() {
            add_protobuf(member, hash(path, number), depth - 1, shape);
        }
    }
}

/// Whether `text` looks like a value of an enum, such as `LoadBalancer`, and not like the name of a
/// variable or a user.
fn is_enum(text: &[u8]) -> bool {
    matches!(text, [b'A'..=b'Z', b'a'..=b'z', rest @ ..] if rest.iter().all(u8::is_ascii_alphabetic))
}

fn hash(path: u64, step: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    (path, step).hash(&mut hasher);
    hasher.finish()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protobuf::{write_bytes, write_message};

    /// The shapes of one object in both encodings.
    fn shapes(name: &str, kind: &str, has_option: bool) -> [HashSet<u64>; 2] {
        let option = if has_option { r#","option":"x""# } else { "" };
        let json = format!(
            r#"{{"metadata":{{"{name}":1}},"spec":{{"of":["{name}"],"type":"{kind}"{option}}}}}"#
        );
        let mut bytes = Vec::new();
        write_message(&mut bytes, 1, |out| write_bytes(out, 1, name));
        write_message(&mut bytes, 2, |out| {
            write_bytes(out, 1, name);
            write_bytes(out, 2, kind);
            write_bytes(out, 3, if has_option { "x" } else { "" });
        });
        let (kind, message) = ("", Message(&bytes));
        let documents = [
            Document::Json(Node::new(&json)),
            Document::Protobuf { kind, message },
        ];
        documents.map(|it| shape(&it, 0))
    }

    #[test]
    fn fields_and_enums_count_and_names_do_not() {
        let usual = shapes("web", "OnDelete", false);
        assert_eq!(usual, shapes("db-0", "OnDelete", false));
        for other in [
            shapes("web", "RollingUpdate", false),
            shapes("web", "OnDelete", true),
        ] {
            assert!(usual[0] != other[0] && usual[1] != other[1]);
        }
    }
}
