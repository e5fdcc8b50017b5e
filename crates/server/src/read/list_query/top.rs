use crate::{query_pool::Budget, request::ApiError};
use std::collections::BinaryHeap;

/// One page of a sorted sequence. It holds only the entries up to the end of that page, so the top
/// ten take no more memory for a large cache than for a small one.
pub(super) struct Top<T> {
    skip: usize,
    end: usize,
    /// Each entry with the bytes that it has taken from the budget.
    heap: BinaryHeap<(T, usize)>,
    /// How many entries come after the page.
    remaining: usize,
}

impl<T: Ord> Top<T> {
    pub(super) fn new(skip: usize, limit: usize) -> Self {
        Self {
            skip,
            end: skip.saturating_add(limit),
            heap: BinaryHeap::new(),
            remaining: 0,
        }
    }

    pub(super) fn push(
        &mut self,
        entry: T,
        heap_size: usize,
        budget: &mut Budget,
    ) -> Result<(), ApiError> {
        if self.heap.len() == self.end && self.heap.peek().is_some_and(|(last, _)| *last <= entry) {
            self.remaining += 1;
            return Ok(());
        }
        // The heap's vector may have room for as many entries again.
        let size = 2 * size_of::<(T, usize)>() + heap_size;
        budget.take(size)?;
        self.heap.push((entry, size));
        if self.heap.len() > self.end
            && let Some((_, size)) = self.heap.pop()
        {
            budget.give_back(size);
            self.remaining += 1;
        }
        Ok(())
    }

    pub(super) fn remaining(&self) -> usize {
        self.remaining
    }

    /// The entries of the page, smallest first.
    pub(super) fn into_page(self) -> impl Iterator<Item = T> {
        let sorted = self.heap.into_sorted_vec().into_iter();
        sorted.skip(self.skip).map(|(entry, _)| entry)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use informerd_cacher::Memory;
    use std::sync::Arc;

    const MB: usize = 1 << 20;

    #[test]
    fn only_the_entries_that_are_held_count_against_the_limit() {
        let memory = Arc::new(Memory::new(64 * MB));
        let page = |skip, limit| {
            let (mut top, mut budget) = (Top::new(skip, limit), Budget::new(memory.clone()));
            for entry in (0..1000).rev() {
                top.push(entry, MB, &mut budget).ok()?;
            }
            assert_eq!(memory.total() / MB, skip + limit + 1);
            Some((top.remaining(), Vec::from_iter(top.into_page())))
        };
        assert_eq!(page(2, 3), Some((995, vec![2, 3, 4])));
        assert_eq!(page(0, 100), None);
        assert_eq!(memory.total(), 0);
    }
}
