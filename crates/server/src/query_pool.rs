//! Runs every query that scans objects, on its caller's share of the cores and within the memory
//! limit.

mod budget;

pub(crate) use self::budget::Budget;

use crate::{
    admission::CallerHash,
    auth::Caller,
    request::{ApiError, RequestInfo},
};
use informerd_cacher::Memory;
use informerd_store::{Object, Reservation};
use informerd_task::{CpuPool, Queue, Share};
use informerd_wire::json::Pace;
use std::{
    cell::{Cell, RefCell, RefMut},
    hash::RandomState,
    sync::Arc,
};

/// Reading an object takes copies of its JSON, and a long string in it is held in several forms.
const SCRATCH_PER_BYTE: usize = 6;

/// One cluster's part of the [`CpuPool`].
#[derive(Clone)]
pub(crate) struct QueryPool {
    queue: Arc<Queue>,
    memory: Arc<Memory>,
    hasher: RandomState,
}

/// One caller's part of a [`QueryPool`].
#[derive(Clone)]
pub(crate) struct QueryShare {
    share: Share,
    memory: Arc<Memory>,
}

/// What a running query has of the cores and of the memory.
pub(crate) struct Work<'a> {
    /// Lets other queries have their turns, and says whether the caller still waits.
    pub(crate) pace: Pace<'a>,
    budget: RefCell<Budget>,
    /// The scan was cut short, so its result is wrong.
    lacks_scratch: Cell<bool>,
}

impl QueryPool {
    pub(crate) fn new(cores: &CpuPool, memory: Arc<Memory>) -> Self {
        Self {
            queue: cores.queue(),
            memory,
            hasher: RandomState::new(),
        }
    }

    pub(crate) fn share(&self, request: &RequestInfo, caller: Option<&Caller>) -> QueryShare {
        let CallerHash(caller) = CallerHash::of(request, caller, &self.hasher);
        QueryShare {
            share: self.queue.share(caller),
            memory: self.memory.clone(),
        }
    }
}

impl QueryShare {
    /// Also returns what `query` has taken from its budget and not given back. Dropping the future
    /// cancels the query.
    pub(crate) async fn run<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Work<'_>) -> Result<T, ApiError> + Send + 'static,
    ) -> Result<(T, Reservation), ApiError> {
        let budget = Budget::new(self.memory.clone());
        let ran = self.share.run(move |turn| {
            let work = Work {
                pace: &|bytes| {
                    turn.pace(bytes);
                    !turn.is_cancelled()
                },
                budget: budget.into(),
                lacks_scratch: false.into(),
            };
            let result = query(&work);
            match work.lacks_scratch.get() {
                true => Err(ApiError::no_memory()),
                false => Ok((result?, work.budget.into_inner().into_reservation())),
            }
        });
        ran.await.map_err(ApiError::too_many_requests)?
    }
}

impl Work<'_> {
    /// A scan asks this before each object, and ends if it may not go on. Its result is then
    /// thrown away, since its caller has left or gets 429.
    pub(crate) fn may_read(&self, object: &Object) -> bool {
        (self.pace)(object.item_length()) && self.may_use(SCRATCH_PER_BYTE * object.item_length())
    }

    /// Like [`Self::may_read`], for a step that holds `scratch` bytes until the next begins.
    pub(crate) fn may_use(&self, scratch: usize) -> bool {
        if !self.lacks_scratch.get() && !self.budget().have_scratch(scratch) {
            self.lacks_scratch.set(true);
        }
        !self.lacks_scratch.get() && (self.pace)(0)
    }

    pub(crate) fn budget(&self) -> RefMut<'_, Budget> {
        self.budget.borrow_mut()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::num::NonZeroUsize;

    const MB: usize = 1 << 20;

    #[tokio::test]
    async fn scratch_counts_while_a_query_runs_and_a_scan_that_lacks_it_is_refused() {
        let memory = Arc::new(Memory::new(64 * MB));
        let share = QueryShare {
            share: CpuPool::new(NonZeroUsize::MIN).queue().share(0),
            memory: memory.clone(),
        };
        let scan = || {
            let memory = memory.clone();
            share.run(move |work| {
                let steps = [MB, 8 * MB, MB].into_iter();
                let steps = steps.take_while(|it| work.may_use(*it)).count();
                Ok((steps, memory.total() / MB))
            })
        };
        let (seen, _kept) = scan().await.unwrap();
        assert_eq!((seen, memory.total()), ((3, 8), 0));

        let _others = memory.count_buffer(64 * MB);
        assert_eq!(scan().await.unwrap_err().into_response().status(), 429);
    }
}
