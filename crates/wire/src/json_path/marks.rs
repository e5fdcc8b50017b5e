/// A set of the values within one JSON text. It takes a bit for each byte, however many they are.
pub(crate) struct Marks {
    /// The address of the text.
    start: usize,
    bits: Vec<u64>,
}

const WORD: usize = u64::BITS as usize;

impl Marks {
    pub(crate) fn within(json: &str) -> Self {
        Self {
            start: json.as_ptr().addr(),
            bits: Vec::new(),
        }
    }

    /// Returns whether `value` is new.
    pub(crate) fn insert(&mut self, value: &str) -> bool {
        let (is_new, at) = (!self.contains(value), self.offset(value));
        if self.bits.len() <= at / WORD {
            self.bits.resize(at / WORD + 1, 0);
        }
        self.bits[at / WORD] |= 1 << (at % WORD);
        is_new
    }

    pub(crate) fn contains(&self, value: &str) -> bool {
        self.has_any_of(self.offset(value), 1)
    }

    /// Whether it has `value`, or any value within that.
    pub(crate) fn reaches_into(&self, value: &str) -> bool {
        self.has_any_of(self.offset(value), value.len())
    }

    fn has_any_of(&self, start: usize, length: usize) -> bool {
        let end = start + length;
        (start / WORD..end.div_ceil(WORD).min(self.bits.len())).any(|index| {
            let skipped = start.saturating_sub(index * WORD);
            let first = (self.bits[index] >> skipped).trailing_zeros() as usize;
            first < WORD && index * WORD + skipped + first < end
        })
    }

    fn offset(&self, value: &str) -> usize {
        value.as_ptr().addr() - self.start
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mark_is_within_just_the_texts_that_have_its_first_byte() {
        let text = "x".repeat(140);
        for at in [0, 1, 63, 64, 65, 139] {
            let mut marks = Marks::within(&text);
            assert!(marks.insert(&text[at..]) && !marks.insert(&text[at..]));
            for (start, end) in (0..140).flat_map(|it| (it + 1..=140).map(move |end| (it, end))) {
                let part = &text[start..end];
                assert_eq!(marks.reaches_into(part), (start..end).contains(&at));
                assert_eq!(marks.contains(part), start == at);
            }
        }
    }
}
