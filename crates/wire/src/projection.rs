//! `keepFields`: an object cut down to some of its fields. Values keep their bytes.

use crate::{
    json::{self, Members, Node, UNPACED},
    json_path::{BadPath, JsonPath, Marks, Step, split_list},
};
use std::str::FromStr;

pub const PARAMETER: &str = "keepFields";

const IDENTITY: &str =
    "apiVersion,kind,metadata.name,metadata.namespace,metadata.uid,metadata.resourceVersion";

const MAX_PATHS: usize = 64;
/// A projection is written on the thread that also serves other clients, so its work needs a bound.
const MAX_PASSES: usize = 299;

#[derive(Debug, PartialEq)]
pub struct Projection(Vec<JsonPath>);

impl FromStr for Projection {
    type Err = BadPath;

    fn from_str(text: &str) -> Result<Self, BadPath> {
        if split_list(text).count() > MAX_PATHS {
            return Err(BadPath::TooMany(MAX_PATHS));
        }
        let paths = split_list(text).chain(split_list(IDENTITY));
        let paths: Vec<JsonPath> = paths.map(str::parse).collect::<Result<_, _>>()?;
        let passes = paths.iter().map(JsonPath::passes);
        match passes.fold(0, usize::saturating_add) {
            ..=MAX_PASSES => Ok(Self(paths)),
            _ => Err(BadPath::TooCostly),
        }
    }
}

impl Projection {
    pub fn put(&self, object: &[u8], out: &mut Vec<u8>) {
        let put = |object: Node<'_>| {
            let is_plain = |step: &Step| matches!(step, Step::Key(_) | Step::Every);
            let picking = self.0.iter().filter(|it| !it.steps.iter().all(is_plain));
            let (object, mut picked) = (object.raw(), Marks::within(object.raw()));
            for value in picking.flat_map(|path| path.values_in(object, UNPACED)) {
                picked.insert(value);
            }
            let paths = Vec::from_iter(self.0.iter().map(|path| &path.steps[..]));
            put(object, &paths, &picked, out)
        };
        if !Node::from_bytes(object).is_some_and(put) {
            out.extend_from_slice(b"{}");
        }
    }
}

/// Writes what the keys and wildcards of `paths` reach within `node`, and what other paths have
/// `picked` there. Returns false, having written nothing, if that is nothing.
fn put(node: &str, paths: &[&[Step]], picked: &Marks, out: &mut Vec<u8>) -> bool {
    if paths.iter().any(|path| path.is_empty()) || picked.contains(node) {
        json::put(out, &[node]);
        return true;
    }
    let start = out.len();
    let found = match node.as_bytes().first() {
        _ if paths.is_empty() && !picked.reaches_into(node) => false,
        Some(b'{') => write_members(node, paths, picked, out),
        Some(b'[') => write_items(node, paths, picked, out),
        _ => false,
    };
    if !found {
        out.truncate(start);
    }
    found
}

fn write_members(object: &str, paths: &[&[Step]], picked: &Marks, out: &mut Vec<u8>) -> bool {
    // A key comes only once, so most paths end the search early: before `managedFields`, usually.
    let is_by_key = |path: &&[Step]| matches!(path[0], Step::Key(_));
    let mut missing = match paths.iter().all(is_by_key) && !picked.reaches_into(object) {
        true => paths.len(),
        false => usize::MAX,
    };
    let (mut members, mut separator) = (Members::of(object, UNPACED), b'{');
    while missing > 0
        && let Some((key, value)) = members.next()
    {
        let further = paths.iter().filter_map(|path| match path.split_first()? {
            (Step::Key(name) | Step::Dotted { key: name, .. }, rest) => {
                (*name == key).then_some(rest)
            }
            (Step::Every, rest) => Some(rest),
            _ => None,
        });
        let further: Vec<_> = further.collect();
        missing = missing.saturating_sub(further.len());
        if further.is_empty() && !picked.reaches_into(value) {
            continue;
        }
        let start = out.len();
        out.push(separator);
        serde_json::to_writer(&mut *out, &key).expect("a Vec takes every write");
        out.push(b':');
        match put(value, &further, picked, out) {
            true => separator = b',',
            false => out.truncate(start),
        }
    }
    out.push(b'}');
    separator == b','
}

/// An object that lacks the fields stays as `{}`, so that the others keep their places.
fn write_items(array: &str, paths: &[&[Step]], picked: &Marks, out: &mut Vec<u8>) -> bool {
    let explicit: Vec<_> = paths
        .iter()
        .filter_map(|it| it.strip_prefix(&[Step::Every]))
        .collect();
    // `[*]` may be left out before a key, but only once: arrays can nest to any depth.
    let implied = paths.iter().copied().filter(|it| it[0] != Step::Every);
    let all: Vec<_> = explicit.iter().copied().chain(implied).collect();
    let mut found = explicit.iter().any(|it| it.is_empty());
    out.push(b'[');
    json::write_each(out, Members::of(array, UNPACED).values(), |out, item| {
        let is_object = item.starts_with('{');
        match put(item, if is_object { &all } else { &explicit }, picked, out) {
            true => found = true,
            false => json::put(out, &[if is_object { "{}" } else { "null" }]),
        }
    });
    out.push(b']');
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_what_the_paths_reach_and_the_identity() {
        let object = r#"{"kind":"K","metadata":{"name":"n","labels":{"a.b":"\u003c","c":""}},"m":{"x":{"n":1.0,"o":2},"y":{"o":3}},"l":[{"n":1},{"o":2},7],"e":[]}"#;
        for (paths, rest) in [
            ("absent,m.absent,l.absent", "}"),
            ("m.*.n", r#"},"m":{"x":{"n":1.0}}"#),
            ("m.*.n, m.y", r#"},"m":{"x":{"n":1.0},"y":{"o":3}}"#),
            ("l[*].n", r#"},"l":[{"n":1},{},null]"#),
            ("l.n,l[*].o", r#"},"l":[{"n":1},{"o":2},null]"#),
            ("l[1,2]", r#"},"l":[{},{"o":2},7]"#),
            ("l[?(@.n==1)],l[0].n", r#"},"l":[{"n":1},{},null]"#),
            ("..n", r#"},"m":{"x":{"n":1.0}},"l":[{"n":1},{},null]"#),
            (".e[*]", r#"},"e":[]"#),
            ("metadata.labels['a.b']", r#","labels":{"a.b":"\u003c"}}"#),
        ] {
            let mut out = Vec::new();
            paths
                .parse::<Projection>()
                .unwrap()
                .put(object.as_bytes(), &mut out);
            let expected = format!(r#"{{"kind":"K","metadata":{{"name":"n"{rest}}}"#);
            assert_eq!(String::from_utf8(out).unwrap(), expected, "{paths}");
        }
    }

    #[test]
    fn depth_is_no_obstacle() {
        let object = format!(r#"{{"a":{}{}}}"#, "[".repeat(100_000), "]".repeat(100_000));
        let mut out = Vec::new();
        "a.b"
            .parse::<Projection>()
            .unwrap()
            .put(object.as_bytes(), &mut out);
        assert_eq!(out, b"{}");
    }

    #[test]
    fn the_work_for_each_object_has_a_bound() {
        let parse = |paths: &str| paths.parse::<Projection>().map(drop);
        assert_eq!(parse(&format!("{}..a,..b", "c,".repeat(62))), Ok(()));
        for paths in ["..a,..b,..c", "..[?(@..a)]"] {
            assert_eq!(parse(paths), Err(BadPath::TooCostly), "{paths}");
        }
    }

    #[test]
    fn bad_paths_are_refused() {
        for paths in ["", "a,", "a[", "a b", &"a.".repeat(40), &"a,".repeat(70)] {
            assert!(paths.parse::<Projection>().is_err(), "{paths}");
        }
    }
}
