//! Field selectors. The syntax is that of `splitTerms` and its neighbours in apimachinery's
//! `pkg/fields/selector.go`.

pub const NAME: &str = "metadata.name";
pub const NAMESPACE: &str = "metadata.namespace";
/// The prefix of a field that stands for one of informerd's indexes.
pub const INDEX: &str = "index.";

/// Terms that must all hold, in the sorted order in which the apiserver considers them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FieldSelector(Vec<Term>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Term {
    pub field: String,
    /// The operator is `=` or `==`, and not `!=`.
    pub equal: bool,
    pub value: String,
}

impl FieldSelector {
    pub fn parse(text: &str) -> Option<Self> {
        let mut escaped = false;
        let at_comma = |c| {
            let splits = c == ',' && !escaped;
            escaped = c == '\\' && !escaped;
            splits
        };
        let mut terms: Vec<_> = text.split(at_comma).collect();
        terms.retain(|term| !matches!(*term, "" | "=" | "==" | "!="));
        terms.sort_unstable();
        terms.into_iter().map(term).collect::<Option<_>>().map(Self)
    }

    pub fn requiring(field: &str, value: &str) -> Self {
        Self(vec![Term {
            field: field.to_owned(),
            equal: true,
            value: value.to_owned(),
        }])
    }

    pub fn terms(&self) -> &[Term] {
        &self.0
    }

    /// Whether every object that this selector matches is sure to match `wider` too.
    pub fn implies(&self, wider: &Self) -> bool {
        let follows = |it: &Term| {
            self.0.contains(it)
                || (!it.equal && self.required(&it.field).is_some_and(|own| own != it.value))
        };
        wider.0.iter().all(follows)
    }

    /// The text of the terms that the apiserver knows, if there are others.
    pub fn without_indexes(&self) -> Option<String> {
        let known = self.0.iter().filter(|it| !it.field.starts_with(INDEX));
        let write = |Term {
                         field,
                         equal,
                         value,
                     }: &Term| {
            let value = escape(value);
            format!("{field}{}{value}", if *equal { "=" } else { "!=" })
        };
        let known: Vec<_> = known.map(write).collect();
        (known.len() < self.0.len()).then(|| known.join(","))
    }

    /// The value that `field` must have, if a term says so.
    pub fn required(&self, field: &str) -> Option<&str> {
        let term = self.0.iter().find(|it| it.equal && it.field == field)?;
        Some(&term.value)
    }
}

fn term(text: &str) -> Option<Term> {
    let (field, value) = text.split_once('=')?;
    let (field, equal, value) = match field.strip_suffix('!') {
        Some(field) => (field, false, value),
        None => (field, true, value.strip_prefix('=').unwrap_or(value)),
    };
    Some(Term {
        field: field.to_owned(),
        equal,
        value: unescape(value)?,
    })
}

/// `value` as it stands in a selector.
pub fn escape(value: &str) -> String {
    value
        .replace('\\', r"\\")
        .replace(',', r"\,")
        .replace('=', r"\=")
}

fn unescape(value: &str) -> Option<String> {
    let mut plain = String::with_capacity(value.len());
    let mut chars = value.chars();
    while let Some(c) = chars.next() {
        plain.push(match c {
            '\\' => chars.next().filter(|c| matches!(c, '\\' | ',' | '='))?,
            '=' => return None,
            _ => c,
        });
    }
    Some(plain)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn terms_are_unescaped_and_sorted() {
        let selector = FieldSelector::parse(r"c!=,,=,b==x\,\=\\,a= y").unwrap();
        let terms = selector.terms().iter();
        let terms: Vec<_> = terms.map(|t| (&*t.field, t.equal, &*t.value)).collect();
        let expected = [("a", true, " y"), ("b", true, r"x,=\"), ("c", false, "")];
        assert_eq!(terms, expected);
        assert_eq!(selector.required("a"), Some(" y"));
        assert_eq!(selector.required("c"), None);
    }

    #[test]
    fn bad_syntax_is_refused() {
        for text in ["a", r"a=\n", "a=b=c", "a!==b", "a=b\\"] {
            assert_eq!(FieldSelector::parse(text), None, "{text}");
        }
    }
}
