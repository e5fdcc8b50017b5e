//! Request paths, split as by `NewRequestInfo` in the apiserver's
//! `pkg/endpoints/request/requestinfo.go`.

pub use crate::segment::escape_segment;

use crate::GroupVersionResource;
use percent_encoding::percent_decode_str;
use std::borrow::Cow;

/// `(/api/V | /apis/G/V) [/watch] [/namespaces/NS] /RESOURCE [/NAME [/SUBRESOURCE...]]`
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ResourcePath {
    pub resource: GroupVersionResource,
    pub namespace: Option<String>,
    pub name: Option<String>,
    pub subresource: Option<String>,
    /// The path has the deprecated `/watch` prefix.
    pub legacy_watch: bool,
    /// No segment is empty, a dot segment or otherwise illegal in a name.
    pub regular: bool,
}

impl ResourcePath {
    /// Returns `None` for a non-resource path.
    pub fn parse(path: &str) -> Option<Self> {
        let decoded = percent_decode_str(path).decode_utf8_lossy();
        let segments: Vec<_> = decoded.trim_matches('/').split('/').collect();
        let mut parsed = Self::from_segments(&segments)?;
        parsed.regular &= !decoded.starts_with("//");
        Some(parsed)
    }

    /// Parses the path that is left once empty and dot segments are resolved. The apiserver
    /// resolves none, but a gateway in front of it may.
    pub fn parse_resolved(path: &str) -> Option<Self> {
        let decoded = percent_decode_str(path).decode_utf8_lossy();
        let mut segments = Vec::new();
        for segment in decoded.split('/') {
            match segment {
                "" | "." => {}
                ".." => drop(segments.pop()),
                _ => segments.push(segment),
            }
        }
        Self::from_segments(&segments)
    }

    fn from_segments(segments: &[&str]) -> Option<Self> {
        let (group, version, rest) = match segments {
            ["api", version, rest @ ..] => ("", version, rest),
            ["apis", group, version, rest @ ..] => (*group, version, rest),
            _ => return None,
        };
        let (legacy_watch, rest) = match rest {
            ["watch", rest @ ..] => (true, rest),
            _ => (false, rest),
        };
        let (namespace, rest) = match rest {
            ["namespaces", _] | ["namespaces", _, "status" | "finalize", ..] => (None, rest),
            ["namespaces", namespace, rest @ ..] => (Some(*namespace), rest),
            _ => (None, rest),
        };
        let owned = |index: usize| rest.get(index).map(|&segment| segment.to_owned());
        Some(Self {
            resource: GroupVersionResource::new(group, version, rest.first()?),
            namespace: namespace.filter(|it| !it.is_empty()).map(str::to_owned),
            name: owned(1),
            subresource: owned(2),
            legacy_watch,
            regular: segments.iter().all(|segment| is_legal_segment(segment)),
        })
    }
}

/// Whether any gateway could find a `..` segment in the path. Some decode it more than once, take
/// a backslash for a slash, or drop what follows a semicolon.
pub fn has_parent_segment(path: &str) -> bool {
    const MAX_DECODINGS: usize = 4;
    let mut path = Cow::from(path);
    for _ in 0..MAX_DECODINGS {
        if !path.contains('%') {
            break;
        }
        path = percent_decode_str(&path)
            .decode_utf8_lossy()
            .into_owned()
            .into();
    }
    let is_parent = |segment: &str| segment.split([';', '?', '#', '\0']).next() == Some("..");
    path.split(['/', '\\']).any(is_parent) || percent_decode_str(&path).ne(path.bytes())
}

/// Whether gateways could resolve the path's `..` in other ways than
/// [`ResourcePath::parse_resolved`] does, by how they treat escapes and empty segments.
pub fn resolves_ambiguously(path: &str) -> bool {
    (path.contains(['%', '\\', ';']) || path.contains("//")) && has_parent_segment(path)
}

fn is_legal_segment(segment: &str) -> bool {
    !matches!(segment, "" | "." | "..")
        && !segment.contains(|c: char| c == '%' || c == '\u{fffd}' || c.is_control())
}

/// Whether `name` may name a namespace.
pub fn is_dns_label(name: &str) -> bool {
    name.len() <= 63 && is_dns_part(name)
}

pub fn is_dns_subdomain(name: &str) -> bool {
    name.len() <= 253 && name.split('.').all(is_dns_part)
}

fn is_dns_part(part: &str) -> bool {
    let legal = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    !part.is_empty() && part.chars().all(legal) && !part.starts_with('-') && !part.ends_with('-')
}

/// Whether the path is that of a document which describes the API: discovery, version or OpenAPI.
pub fn is_api_description(path: &str) -> bool {
    let segments: Vec<_> = path.trim_matches('/').split('/').collect();
    segments.iter().all(|segment| is_legal_segment(segment))
        && matches!(
            segments[..],
            ["api" | "apis" | "version"]
                | ["api" | "apis", _]
                | ["apis", _, _]
                | ["openapi", "v2" | "v3", ..]
        )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parts(path: &str) -> String {
        let path = ResourcePath::parse(path).expect("a resource path");
        let parts = [path.namespace, path.name, path.subresource];
        let parts = parts.map(|part| part.unwrap_or("-".into())).join(" ");
        format!("{} {parts}", path.resource)
    }

    #[test]
    fn splits_like_the_apiserver() {
        for (path, expected) in [
            ("/api/v1/pods", "pods - - -"),
            ("/api/v1/namespaces/a/pods/b/log/", "pods a b log"),
            ("/api/v1/namespaces/a%2Fpods%2fb/exec", "pods a b exec"),
            ("/api/v1/namespaces/status", "namespaces - status -"),
            ("/api/v1/namespaces/a/finalize", "namespaces - a finalize"),
            ("/api/v1/namespaces//secrets", "secrets - - -"),
            ("/apis/a/v1/watch/namespaces/n/bs/c", "bs.v1.a n c -"),
        ] {
            assert_eq!(parts(path), expected, "{path}");
        }
    }

    #[test]
    fn short_paths_name_no_resource() {
        for path in ["/", "/api/v1", "/apis/apps/v1/", "/API/v1/pods"] {
            assert_eq!(ResourcePath::parse(path), None, "{path}");
        }
    }

    #[test]
    fn a_parent_segment_is_found_in_any_spelling() {
        for path in [
            "/../a",
            "/a/%2e%2E",
            "/..%2fa",
            "/a/.%2e/b",
            "/%252e%252e/a",
            "/..%5ca",
            "/..;x/a",
            "/%25252525252e",
        ] {
            assert!(has_parent_segment(path), "{path}");
        }
        for path in ["/a..b/..c/.../.", "/a%25b", "/a%2e%2e", "/%zz"] {
            assert!(!has_parent_segment(path), "{path}");
        }
        assert!(resolves_ambiguously("/x/a%2fb/../../api/v1/secrets"));
        assert!(resolves_ambiguously("/api//../v1/secrets"));
        assert!(!resolves_ambiguously("/api/v1/pods/.."));
    }

    #[test]
    fn dot_segments_are_resolved_only_on_request() {
        let path = "/api/v1/namespaces/a/pods/%2e%2e/secrets";
        assert!(!ResourcePath::parse(path).unwrap().regular);
        let resolved = ResourcePath::parse_resolved(path).unwrap();
        assert_eq!(resolved.resource.plural, "secrets");
    }
}
