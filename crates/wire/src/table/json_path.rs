use crate::json::Node;

/// The part of Kubernetes' own JSONPath dialect by which CRDs point at a date.
#[derive(Debug)]
pub(super) struct JsonPath(Vec<Step>);

#[derive(Debug)]
enum Step {
    /// `.key`, in which a dot may be escaped.
    Key(String),
    /// `[2]`, or from the end `[-1]`.
    Index(isize),
    /// `[*]`
    Every,
    /// `[?(@.path=="value")]`
    Where { path: String, value: String },
}

impl JsonPath {
    pub(super) fn parse(mut text: &str) -> Option<Self> {
        let mut steps = Vec::new();
        while !text.is_empty() {
            let (step, rest) = match text.split_at_checked(1)? {
                (".", rest) => key(rest)?,
                ("[", rest) => subscript(rest)?,
                _ => return None,
            };
            steps.push(step);
            text = rest;
        }
        Some(Self(steps))
    }

    /// A cell shows the first match.
    pub(super) fn first<'n, 'a>(&self, object: &'n Node<'a>) -> Option<&'n Node<'a>> {
        let mut found = vec![object];
        for step in &self.0 {
            found = found.into_iter().flat_map(|it| step.take(it)).collect();
        }
        found.first().copied()
    }
}

impl Step {
    fn take<'n, 'a>(&self, node: &'n Node<'a>) -> Vec<&'n Node<'a>> {
        match self {
            Self::Key(key) => Vec::from_iter(node.get(key)),
            Self::Index(index) => {
                let from_end = node.members().len().checked_add_signed(*index);
                let index = usize::try_from(*index).ok().or(from_end);
                Vec::from_iter(index.and_then(|index| node.items().nth(index)))
            }
            Self::Every => node.items().collect(),
            Self::Where { path, value } => {
                let items = node.items();
                items
                    .filter(|item| item.text(path).is_some_and(|it| it == *value))
                    .collect()
            }
        }
    }
}

fn is_plain(word: &str) -> bool {
    !word.is_empty()
        && word
            .chars()
            .all(|c| c.is_alphanumeric() || "-_./".contains(c))
}

fn key(text: &str) -> Option<(Step, &str)> {
    let mut delimiters = text.match_indices(['.', '[']).map(|(at, _)| at);
    let end = delimiters.find(|&at| !text[..at].ends_with('\\'));
    let (key, rest) = text.split_at(end.unwrap_or(text.len()));
    let key = key.replace(r"\.", ".");
    is_plain(&key).then_some((Step::Key(key), rest))
}

fn subscript(text: &str) -> Option<(Step, &str)> {
    let (inside, rest) = text.split_once(']')?;
    let step = match inside.strip_prefix("?(@.") {
        Some(filter) => {
            let (path, quoted) = filter.strip_suffix(')')?.split_once("==")?;
            let (path, quotes) = (path.trim(), ['"', '\'']);
            let value = quoted.trim().strip_prefix(quotes)?.strip_suffix(quotes)?;
            (is_plain(path) && is_plain(value)).then(|| Step::Where {
                path: path.to_owned(),
                value: value.to_owned(),
            })?
        }
        None if inside == "*" => Step::Every,
        None if inside == "-1:" => Step::Index(-1),
        None => Step::Index(inside.parse().ok()?),
    };
    Some((step, rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_the_first_match() {
        let object = Node::new(r#"{"a.b":0,"c":[{"t":"x","at":1},{"t":"Ready","at":2},{"at":3}]}"#);
        for (path, expected) in [
            (r".a\.b", Some("0")),
            (".c[*].at", Some("1")),
            (r#".c[?(@.t == "Ready")].at"#, Some("2")),
            (".c[-1:].at", Some("3")),
            (".c[7].at", None),
        ] {
            let found = JsonPath::parse(path).expect(path).first(&object);
            assert_eq!(found.map(Node::raw), expected, "{path}");
        }
    }

    #[test]
    fn the_rest_of_the_dialect_is_refused() {
        for path in ["..at", ".c[0:2]", ".c[?(@.n>1)]", ".*", "é"] {
            assert!(JsonPath::parse(path).is_none(), "{path}");
        }
    }
}
