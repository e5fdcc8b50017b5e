use std::fmt;

/// A resourceVersion: an etcd revision, which orders the changes of one resource type.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ResourceVersion(pub u64);

impl ResourceVersion {
    /// Reads a positive revision as the apiserver writes it. Other spellings, such as `007` or
    /// `+7`, mean different things to different verbs there.
    pub fn parse(text: &str) -> Option<Self> {
        if !text.starts_with(|first| matches!(first, '1'..='9')) {
            return None;
        }
        let revision: i64 = text.parse().ok()?;
        Some(Self(revision.unsigned_abs()))
    }
}

impl fmt::Display for ResourceVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_canonical_revisions_parse() {
        assert_eq!(ResourceVersion::parse("237"), Some(ResourceVersion(237)));
        for text in ["", "0", "07", "+7", "-7", "7x", "9223372036854775808"] {
            assert_eq!(ResourceVersion::parse(text), None, "{text}");
        }
    }
}
