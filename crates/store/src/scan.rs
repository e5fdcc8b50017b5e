use crate::{Object, Selection, Snapshot};
use std::{ops::ControlFlow, sync::Arc};

/// Holding this many objects against one requirement takes half a millisecond if none is in the
/// CPU's cache.
const CHECKS_PER_STEP: usize = 2000;

/// Collects the matches of a query in short steps, so that the caller can yield between them.
pub struct Scan<'a> {
    query: &'a Selection,
    candidates: Box<dyn Iterator<Item = &'a Arc<Object>> + Send + 'a>,
    limit: usize,
    found: Vec<Arc<Object>>,
}

impl<'a> Scan<'a> {
    /// Scans for up to `limit` matches whose keys aren't below `from`.
    pub fn new(snapshot: &'a Snapshot, query: &'a Selection, from: &str, limit: usize) -> Self {
        Self {
            query,
            candidates: snapshot.candidates(query, from),
            limit,
            found: Vec::new(),
        }
    }

    /// Works for at most about half a millisecond. Breaks with the matches, in the order of their
    /// keys, or continues with the rest of the scan.
    pub fn step(mut self) -> ControlFlow<Vec<Arc<Object>>, Self> {
        for _ in 0..CHECKS_PER_STEP.div_ceil(self.query.requirements().max(1)) {
            match self.candidates.next() {
                Some(object) if self.found.len() < self.limit => {
                    if self.query.confirms(object) {
                        self.found.push(object.clone());
                    }
                }
                _ => return ControlFlow::Break(self.found),
            }
        }
        ControlFlow::Continue(self)
    }
}
