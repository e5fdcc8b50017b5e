//! Which of a cache's objects are compressed, and how a cache goes from plain to compressed and back.

use super::Cacher;
use informerd_store::{Compressor, Object, Snapshot};
use informerd_task::YieldBudget;
use parking_lot::Mutex;
use std::{
    sync::{Arc, Weak},
    time::Duration,
};
use tokio::{sync::Notify, time::Instant};

/// A cache stays compressed for at least this long, so that it doesn't go back and forth.
const MIN_COMPRESSED: Duration = Duration::from_secs(60);
/// The bytes of a list from which the size of the rest is estimated.
const MIN_FOR_ESTIMATE: usize = 1 << 20;

#[derive(Default)]
pub(super) struct Compression {
    compressor: Compressor,
    /// This is locked before the cacher's state.
    conversion: Mutex<Conversion>,
    begun: Notify,
}

#[derive(Default)]
struct Conversion {
    form: Form,
    /// The objects that may still be in the other form.
    backlog: Vec<Weak<Object>>,
}

/// The form of the current objects. Those that only history holds are seldom read, and so are
/// compressed in any case.
#[derive(Clone, Copy, Default, PartialEq)]
enum Form {
    #[default]
    Plain,
    /// Because memory was short.
    CompressedSince(Instant),
    /// Under `--compact`.
    Compact,
}

impl Compression {
    pub(super) fn new(is_compact: bool) -> Self {
        let compression = Self::default();
        if is_compact {
            compression.conversion.lock().form = Form::Compact;
        }
        compression
    }

    /// Whether the current objects are compressed. A cache of few or of large objects never is.
    pub(super) fn is_in_use(&self) -> bool {
        self.conversion.lock().form != Form::Plain && self.compressor.is_trained()
    }

    /// Lets the dictionary go, unless the current objects need it.
    pub(super) fn forget_history(&self) {
        if self.conversion.lock().form == Form::Plain {
            self.compressor.reset();
        }
    }

    /// The form stays, since the size that an evicted cache waits for was measured in it.
    pub(super) fn forget_objects(&self) {
        self.conversion.lock().backlog = Vec::new();
        self.compressor.reset();
    }
}

impl Cacher {
    /// Call this after a change of the snapshot, so that a conversion which begins meanwhile misses
    /// neither object.
    pub(super) fn compress(&self, replaced: Option<Arc<Object>>, new: Option<Arc<Object>>) {
        let (compression, pool) = (&self.compression, &self.context.memory.pool);
        let conversion = compression.conversion.lock();
        let new = new.filter(|_| conversion.form != Form::Plain);
        // The untrained compressor of a compressed cache has seen the replaced object already.
        let was_offered = conversion.form != Form::Plain && !compression.compressor.is_trained();
        for object in replaced.filter(|_| !was_offered).iter().chain(&new) {
            compression.compressor.compress(object, pool);
        }
    }

    /// Compresses one more object, because memory is short. Returns false if none is left. The rest
    /// follow in the background, so that history and clients get room too.
    pub(super) fn compress_next(&self) -> bool {
        self.begin_compressing();
        self.convert_next() || {
            let compressor = &self.compression.compressor;
            compressor.flush(&self.context.memory.pool);
            false
        }
    }

    /// Compresses a list from its start if it could never fit, and so spares other caches' history.
    pub(crate) fn expect_objects(&self, remaining: usize) {
        let so_far = self.state.lock().incoming.clone();
        if let Some(so_far) = so_far.filter(|it| it.size() >= MIN_FOR_ESTIMATE)
            && let rest = remaining.saturating_mul(so_far.size() / so_far.len())
            && rest.saturating_add(so_far.size()) > self.context.memory.budget()
        {
            self.begin_compressing();
        }
    }

    /// Makes the cache plain again, and its reads cheaper, if memory has become plentiful.
    pub(super) fn expand_if_roomy(&self) {
        let form = self.compression.conversion.lock().form;
        if matches!(form, Form::CompressedSince(since) if since.elapsed() >= MIN_COMPRESSED)
            && !self.is_syncing()
            && let Some(snapshot) = self.snapshot()
            && let needed = snapshot.size().saturating_sub(snapshot.resident_size())
            && self.context.memory.can_spare(needed)
        {
            if self.compression.is_in_use() {
                tracing::info!("no longer compressing {}, since there is room", self.id);
            }
            self.begin(&mut self.compression.conversion.lock(), Form::Plain);
            // Objects that wait for a dictionary are no longer to be compressed.
            self.compression.forget_history();
        }
    }

    /// Works off each conversion, in turns with the thread's other tasks.
    pub(crate) async fn convert_in_background(&self) {
        loop {
            self.compression.begun.notified().await;
            let mut budget = YieldBudget::default();
            while self.convert_next() {
                budget.maybe_yield().await;
            }
            if self.compression.is_in_use() {
                tracing::info!("compressed {} to fit in memory", self.id);
            }
        }
    }

    fn begin_compressing(&self) {
        let mut conversion = self.compression.conversion.lock();
        if conversion.form == Form::Plain {
            self.begin(&mut conversion, Form::CompressedSince(Instant::now()));
        }
    }

    fn begin(&self, conversion: &mut Conversion, form: Form) {
        let state = self.state.lock();
        let (current, incoming) = (state.snapshot().cloned(), state.incoming.clone());
        drop(state);
        let objects = current.iter().chain(&incoming).flat_map(Snapshot::iter);
        let backlog = objects.map(Arc::downgrade).collect();
        *conversion = Conversion { form, backlog };
        self.compression.begun.notify_one();
    }

    /// Returns false if the backlog is empty.
    fn convert_next(&self) -> bool {
        let (compression, pool) = (&self.compression, &self.context.memory.pool);
        let mut conversion = compression.conversion.lock();
        let Some(object) = conversion.backlog.pop() else {
            conversion.backlog.shrink_to_fit();
            return false;
        };
        match (object.upgrade(), conversion.form) {
            (None, _) => {}
            (Some(object), Form::Plain) => compression.compressor.expand(&object),
            (Some(object), _) => compression.compressor.compress(&object, pool),
        }
        true
    }
}
