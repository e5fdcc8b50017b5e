/// A path and its query.
pub(super) struct Url(String);

impl Url {
    pub(super) fn new(path: &str) -> Self {
        Self(format!("{path}?"))
    }

    /// Adds the parameter once for each value, so not at all for `None`.
    pub(super) fn with(self, name: &str, values: impl IntoIterator<Item = impl ToString>) -> Self {
        let start = self.0.find('?').map_or(0, |at| at + 1);
        let pairs = values.into_iter().map(|value| (name, value.to_string()));
        let mut query = form_urlencoded::Serializer::for_suffix(self.0, start);
        Self(query.extend_pairs(pairs).finish())
    }

    /// Adds the values as one, with commas between them, unless there are none.
    pub(super) fn with_list(self, name: &str, values: &[String]) -> Self {
        self.with(name, (!values.is_empty()).then(|| values.join(",")))
    }

    pub(super) fn as_str(&self) -> &str {
        &self.0
    }
}
