use super::scan::{Container, Scanner};
use std::borrow::Cow;

/// Is told roughly how many bytes a long scan has just read, so that its thread can give way.
/// Returns false to end the scan at once, when its result is no longer wanted.
pub type Pace<'a> = &'a dyn Fn(usize) -> bool;

/// For a scan that gives way to nothing.
pub const UNPACED: Pace<'static> = &|_| true;

/// What a member costs besides its text, since a short number takes longer to use than to read.
const MEMBER_COST: usize = 16;

/// The keys and texts of an object's members, or with empty keys the items of an array. It keeps
/// nothing of those that it has passed, and ends where the text isn't JSON.
pub struct Members<'a, 'p> {
    scanner: Scanner<'a>,
    container: Option<Container>,
    pace: Pace<'p>,
}

impl<'a, 'p> Members<'a, 'p> {
    pub fn of(json: &'a str, pace: Pace<'p>) -> Self {
        let mut scanner = Scanner::new(json);
        Self {
            container: scanner.open(),
            scanner,
            pace,
        }
    }

    pub fn values(self) -> impl Iterator<Item = &'a str> + use<'a, 'p> {
        self.map(|(_, value)| value)
    }

    /// The member called `key`, unless it is `null`.
    pub fn member(mut self, key: &str) -> Option<&'a str> {
        let (_, value) = self.find(|(name, _)| name == key)?;
        Some(value).filter(|value| *value != "null")
    }
}

impl<'a> Iterator for Members<'a, '_> {
    type Item = (Cow<'a, str>, &'a str);

    fn next(&mut self) -> Option<Self::Item> {
        let mut container = self.container.take()?;
        let key = self.scanner.next_key(&mut container)??;
        let value = self.scanner.skip_value()?;
        if !(self.pace)(MEMBER_COST + key.len() + value.len()) {
            return None;
        }
        self.container = Some(container);
        Some((key, value))
    }
}
