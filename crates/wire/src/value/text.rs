/// Text in a form whose bytes are in the order in which it is sorted. That is the order of its own
/// bytes, as in `isLess` of kubectl's `pkg/cmd/get/sorter.go`, except that some runs of digits count
/// by their value.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Text(pub(super) Box<[u8]>);

impl Text {
    /// Only a name that is all digits counts by value, as it does for kubectl.
    pub(super) fn name(text: &str) -> Self {
        match is_digits(text) {
            true => Self::version(text),
            false => Self(text.as_bytes().into()),
        }
    }

    /// Each run of digits counts by value.
    pub(super) fn version(text: &str) -> Self {
        let mut form = Vec::with_capacity(text.len());
        put_by_value(text, &mut form);
        Self(form.into())
    }

    /// Versions, ratios and percentages count by value. Names and addresses don't.
    pub(super) fn any(text: &str) -> Self {
        if !text.starts_with('v') && !text.contains(['.', '/', '%']) {
            return Self::name(text);
        }
        let (mut form, mut rest) = (Vec::with_capacity(text.len()), text);
        while let Some(start) = rest.find(|c: char| c.is_ascii_digit()) {
            let (before, from) = rest.split_at(start);
            let end = from.find(|c: char| !c.is_ascii_digit() && !"./".contains(c));
            let (numbers, after) = from.split_at(end.unwrap_or(from.len()));
            let has = |counts: &[usize], separator| {
                let mut parts = numbers.split(separator);
                counts.contains(&parts.clone().count()) && parts.all(is_digits)
            };
            let is_marked = (form.is_empty() && before == "v") || after.starts_with('%');
            form.extend(before.bytes());
            match is_marked || has(&[2, 3], '.') || has(&[2], '/') {
                true => put_by_value(numbers, &mut form),
                false => form.extend(numbers.bytes()),
            }
            rest = after;
        }
        form.extend(rest.bytes());
        Self(form.into())
    }
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|it| it.is_ascii_digit())
}

/// A run of digits becomes `0`, which keeps its place among other characters, and then the count
/// of its significant digits, and those.
fn put_by_value(text: &str, form: &mut Vec<u8>) {
    let runs = text
        .as_bytes()
        .chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    for mut run in runs {
        if run[0].is_ascii_digit() {
            run = &run[run.iter().take_while(|it| **it == b'0').count()..];
            form.extend([b'0', run.len().try_into().unwrap_or(u8::MAX)]);
        }
        form.extend(run);
    }
}

/// The same text for all that differ only in letter case. `str::to_lowercase` is not that, since
/// it has two sigmas, and leaves `ß` apart from `SS`.
pub fn fold_case(text: &str) -> String {
    if text.is_ascii() {
        return text.to_ascii_lowercase();
    }
    let lower = text.chars().flat_map(char::to_lowercase);
    lower
        .flat_map(char::to_uppercase)
        .flat_map(char::to_lowercase)
        .collect()
}
