use crate::ResourceVersion;
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use serde::{Deserialize, Serialize};

const FORMAT: &str = "meta.k8s.io/v1";

/// A `continue` token in the apiserver's own format, so that either side can serve the next page.
/// The format is that of `pkg/storage/continue.go` there.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ContinueToken {
    pub version: ResourceVersion,
    /// The first key of the next page, relative to the list's scope, with or without a leading `/`.
    pub start: String,
    /// A cache gave the token out with a page of one shard. The apiserver ignores this mark.
    pub is_sharded: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Encoded {
    v: String,
    rv: i64,
    start: String,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    sharded: bool,
}

impl ContinueToken {
    pub fn decode(text: &str) -> Option<Self> {
        let json = URL_SAFE_NO_PAD.decode(text).ok()?;
        let Encoded {
            v,
            rv,
            start,
            sharded,
        } = serde_json::from_slice(&json).ok()?;
        let token = Self {
            version: ResourceVersion(rv.try_into().ok()?),
            start,
            is_sharded: sharded,
        };
        let clean = |segment| !matches!(segment, "" | "." | "..");
        (v == FORMAT && rv > 0 && token.key().split('/').all(clean)).then_some(token)
    }

    pub fn encode(&self) -> String {
        let encoded = Encoded {
            v: FORMAT.to_owned(),
            rv: self.version.0.cast_signed(),
            start: self.start.clone(),
            sharded: self.is_sharded,
        };
        URL_SAFE_NO_PAD.encode(crate::json::to_vec(&encoded))
    }

    pub fn key(&self) -> &str {
        self.start.strip_prefix('/').unwrap_or(&self.start)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn token(rv: i64, start: &str) -> String {
        URL_SAFE_NO_PAD.encode(format!(r#"{{"v":"{FORMAT}","rv":{rv},"start":"{start}"}}"#))
    }

    #[test]
    fn round_trips_the_apiservers_format() {
        let text = token(237, r"/a-b/x\u0000");
        let decoded = ContinueToken::decode(&text).unwrap();
        assert_eq!(
            (decoded.version, decoded.key()),
            (ResourceVersion(237), "a-b/x\0")
        );
        assert_eq!(decoded.encode(), text);
    }

    #[test]
    fn unpinned_and_unclean_tokens_are_refused() {
        for (rv, start) in [(-1, "x"), (0, "x"), (1, ""), (1, "../x"), (1, "a//b")] {
            assert_eq!(
                ContinueToken::decode(&token(rv, start)),
                None,
                "{rv} {start}"
            );
        }
    }
}
