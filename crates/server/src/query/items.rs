//! Bounds the items of an answer, and counts them against the memory limit.

use crate::{query_pool::Work, request::ApiError};
use serde::Serialize;

/// An answer is cut after this many bytes of items, since a diff can be as large as its object.
pub(super) const MAX_ANSWER_BYTES: usize = 16 << 20;

/// The room that is left in an answer.
pub(super) struct Room<'a> {
    work: &'a Work<'a>,
    items: usize,
    used_bytes: usize,
}

impl<'a> Room<'a> {
    pub(super) fn new(work: &'a Work<'a>, items: usize) -> Self {
        Self {
            work,
            items,
            used_bytes: 0,
        }
    }

    /// Counts an item, which is in memory once as a value and once as text. Returns false if the
    /// answer is full.
    pub(super) fn admit(&mut self, item: &impl Serialize) -> Result<bool, ApiError> {
        if self.items == 0 || self.used_bytes > MAX_ANSWER_BYTES {
            return Ok(false);
        }
        let bytes = serde_json::to_vec_pretty(item)
            .expect("its keys are strings")
            .len();
        (self.work.pace)(bytes);
        self.items -= 1;
        self.used_bytes += bytes;
        self.work.budget().take(size_of_val(item) + 2 * bytes)?;
        Ok(true)
    }

    /// Takes the items that fit, and returns whether there were more.
    pub(super) fn fill<T: Serialize>(
        mut self,
        items: impl Iterator<Item = T>,
    ) -> Result<(Vec<T>, bool), ApiError> {
        let mut taken = Vec::new();
        for item in items {
            if !self.admit(&item)? {
                return Ok((taken, true));
            }
            taken.push(item);
        }
        Ok((taken, false))
    }
}
