//! `shardSelector`, which selects objects by a hash. The apiserver takes any spelling that CEL
//! allows, in its `pkg/sharding/parser.go`. This takes the one that apimachinery writes.

use fnv::FnvHasher;
use std::{fmt, hash::Hasher, ops::Range};

/// The end of the last shard.
const END: u128 = 1 << 64;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Shard {
    key: Key,
    ranges: Vec<Range<u128>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Key {
    Uid,
    Namespace,
}

impl Key {
    fn path(self) -> &'static str {
        match self {
            Self::Uid => "object.metadata.uid",
            Self::Namespace => "object.metadata.namespace",
        }
    }
}

impl Shard {
    pub fn parse(text: &str) -> Option<Self> {
        let calls = text.split("||").map(call).collect::<Option<Vec<_>>>()?;
        let key = calls.first()?.0;
        let ranges = calls.into_iter().map(|it| (it.0 == key).then_some(it.1));
        let ranges = ranges.collect::<Option<_>>()?;
        Some(Self { key, ranges })
    }

    pub fn holds(&self, namespace: &str, uid: &str) -> bool {
        let mut hasher = FnvHasher::default();
        hasher.write(match self.key {
            Key::Uid => uid.as_bytes(),
            Key::Namespace => namespace.as_bytes(),
        });
        let hash = hasher.finish().into();
        self.ranges.iter().any(|range| range.contains(&hash))
    }

    pub fn requirements(&self) -> usize {
        self.ranges.len()
    }
}

/// Writes the selector as a list's `shardInfo` has it. JSON escapes none of it.
impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let key = self.key.path();
        for (index, Range { start, end }) in self.ranges.iter().enumerate() {
            let or = if index > 0 { " || " } else { "" };
            write!(f, "{or}shardRange({key}, '0x{start:016x}', '0x{end:016x}')")?;
        }
        Ok(())
    }
}

fn call(text: &str) -> Option<(Key, Range<u128>)> {
    let text = text.trim_matches(' ').strip_prefix("shardRange(")?;
    let arguments = text.strip_suffix(')')?.split(',');
    let [path, start, end] = Vec::from_iter(arguments.map(|it| it.trim_matches(' ')))[..] else {
        return None;
    };
    let mut keys = [Key::Uid, Key::Namespace].into_iter();
    let (key, range) = (
        keys.find(|it| it.path() == path)?,
        bound(start)?..bound(end)?,
    );
    (!range.is_empty()).then_some((key, range))
}

fn bound(text: &str) -> Option<u128> {
    let digits = text.strip_prefix("'0x")?.strip_suffix('\'')?;
    let value = u128::from_str_radix(digits, 16).ok()?;
    (value <= END && format!("{value:016x}") == digits).then_some(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn range(key: &str, start: u128, end: u128) -> String {
        format!("shardRange(object.metadata.{key}, '0x{start:016x}', '0x{end:016x}')")
    }

    #[test]
    fn a_range_has_its_start_and_not_its_end() {
        // FNV-1a's published hash of "foobar".
        const HASH: u128 = 0x8594_4171_f739_67e8;
        let holds = |text: String| Shard::parse(&text).unwrap().holds("other", "foobar");
        assert!(holds(range("uid", HASH, HASH + 1)));
        assert!(!holds(range("uid", 0, HASH)));
        assert!(!holds(range("namespace", HASH, HASH + 1)));
        assert!(holds(range("uid", 0, 1) + "||" + &range("uid", HASH, END)));
    }

    #[test]
    fn a_selector_is_written_as_apimachinery_writes_it() {
        let text = range("namespace", 0, 16) + " || " + &range("namespace", 1 << 63, END);
        let shard = Shard::parse(&text.replace(' ', "")).unwrap();
        assert_eq!(shard.to_string(), text);
    }

    #[test]
    fn what_the_apiserver_refuses_is_not_understood() {
        for text in [
            range("name", 0, 1),
            range("uid", 1, 1),
            range("uid", 0, END + 1),
            range("uid", 0, 1) + "||",
            range("uid", 0, 1) + "||" + &range("namespace", 1, 2),
            range("uid", 0, 10).replace("a'", "A'"),
            range("uid", 0, 1).replace("0x0", "0x+"),
            range("uid", 0, 1).replace("0x0", "0x"),
        ] {
            assert_eq!(Shard::parse(&text), None, "{text}");
        }
    }
}
