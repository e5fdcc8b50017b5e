//! Query strings, as Go's `net/url` reads them.

use std::borrow::Cow;

/// The parameters of a request, in order.
#[derive(Clone, Debug, Default)]
pub struct Parameters<'a> {
    pairs: Vec<(Cow<'a, str>, Cow<'a, str>)>,
    intact: bool,
}

impl<'a> Parameters<'a> {
    pub fn parse(query: &'a str) -> Self {
        let readable = query.split('&').filter(|pair| is_readable(pair));
        let pairs: Vec<_> = readable
            .flat_map(|pair| form_urlencoded::parse(pair.as_bytes()))
            .collect();
        let intact = query.split('&').all(is_readable)
            && pairs.iter().all(|(_, value)| !value.contains('\u{fffd}'));
        Self { pairs, intact }
    }

    pub fn into_owned(self) -> Parameters<'static> {
        let own = |text: Cow<'_, str>| Cow::Owned(text.into_owned());
        let pairs = self
            .pairs
            .into_iter()
            .map(|(name, value)| (own(name), own(value)));
        Parameters {
            pairs: pairs.collect(),
            intact: self.intact,
        }
    }

    /// Whether every pair was understood. Go drops those that it can't read.
    pub fn intact(&self) -> bool {
        self.intact
    }

    /// The first value of `name`.
    pub fn get(&self, name: &str) -> Option<&str> {
        let (_, value) = self.pairs.iter().find(|(key, _)| key == name)?;
        Some(value)
    }

    /// Every value of `name`.
    pub fn all(&self, name: &str) -> impl Iterator<Item = &str> {
        let pairs = self.pairs.iter().filter(move |(key, _)| key == name);
        pairs.map(|(_, value)| value.as_ref())
    }

    /// The first value of `name`, unless it is empty.
    pub fn text(&self, name: &str) -> Option<&str> {
        self.get(name).filter(|value| !value.is_empty())
    }

    /// A boolean option. Anything but `0` and `false` is true, as for
    /// `Convert_Slice_string_To_bool` in apimachinery's `pkg/runtime/conversion.go`.
    pub fn flag(&self, name: &str) -> Option<bool> {
        let value = self.get(name)?;
        Some(value != "0" && !value.eq_ignore_ascii_case("false"))
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.pairs.iter().map(|(name, _)| name.as_ref())
    }

    pub fn remove(&mut self, name: &str) {
        self.pairs.retain(|(key, _)| key != name);
    }

    pub fn set(&mut self, name: &'a str, value: impl ToString) {
        self.remove(name);
        self.pairs.push((name.into(), value.to_string().into()));
    }

    /// `path` with these parameters as its query.
    pub fn url(&self, path: &str) -> String {
        form_urlencoded::Serializer::for_suffix(format!("{path}?"), path.len() + 1)
            .extend_pairs(&self.pairs)
            .finish()
    }
}

/// Whether `query` has a pair called `name` that [`Parameters::parse`] drops.
pub fn has_unreadable(query: &str, name: &str) -> bool {
    let unreadable = query.split('&').filter(|pair| !is_readable(pair));
    unreadable
        .flat_map(|pair| pair.split(';'))
        .flat_map(|pair| form_urlencoded::parse(pair.as_bytes()))
        .any(|(key, _)| key == name)
}

fn is_readable(pair: &str) -> bool {
    let is_escape = |rest: &str| rest.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
    !pair.contains(';') && pair.split('%').skip(1).all(is_escape)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_readable_value_wins() {
        let parameters = Parameters::parse("&a=%zz&a=x;y&a=b+%2C&a=c");
        assert_eq!(parameters.get("a"), Some("b ,"));
        assert!(!parameters.intact());
    }

    #[test]
    fn only_zero_and_false_are_false() {
        let parameters = Parameters::parse("a&b=no&c=0&d=FALSE");
        let flags = ["a", "b", "c", "d", "e"].map(|name| parameters.flag(name));
        let expected = [Some(true), Some(true), Some(false), Some(false), None];
        assert_eq!(flags, expected);
    }

    #[test]
    fn edits_keep_the_rest() {
        let mut parameters = Parameters::parse("a=1&b=x%3Dy&a=2");
        parameters.set("a", 3);
        assert_eq!(parameters.url("/p"), "/p?b=x%3Dy&a=3");
    }
}
