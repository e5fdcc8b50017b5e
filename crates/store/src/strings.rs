use std::ops::Range;

/// Short strings in one allocation.
#[derive(Debug, PartialEq)]
pub(crate) struct Strings {
    text: Box<str>,
    ends: Box<[u32]>,
}

impl Strings {
    pub(crate) fn new<'a>(strings: impl Iterator<Item = &'a str>) -> Self {
        let (mut text, mut ends) = (String::new(), Vec::new());
        for string in strings {
            text += string;
            ends.push(text.len() as u32);
        }
        Self {
            text: text.as_str().into(),
            ends: ends.as_slice().into(),
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.ends.len()
    }

    pub(crate) fn heap_size(&self) -> usize {
        self.text.len() + size_of_val(&*self.ends)
    }

    pub(crate) fn pairs(&self, range: Range<usize>) -> impl Iterator<Item = (&str, &str)> {
        range.step_by(2).map(|at| (self.get(at), self.get(at + 1)))
    }

    pub(crate) fn get(&self, index: usize) -> &str {
        let start = index.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.text[start as usize..self.ends[index] as usize]
    }
}
