//! Compresses objects where they are, with a dictionary that is trained on the first of them.

use crate::{MemoryPool, Object, dictionary::Dictionary, payload::MAX_COPIED};
use parking_lot::Mutex;
use std::sync::{Arc, Weak};

/// Objects stay as they are until there are this many bytes of them to train on.
const SAMPLE_SIZE: usize = 1 << 20;
/// When memory is short, this many bytes will do, for a smaller dictionary.
const MIN_SAMPLE_SIZE: usize = 128 << 10;
const DICTIONARY_SIZE: usize = 32 << 10;

#[derive(Default)]
pub struct Compressor(Mutex<State>);

enum State {
    Untrained(Samples),
    Trained(Arc<Dictionary>),
}

/// The objects that wait for a dictionary.
#[derive(Default)]
struct Samples {
    objects: Vec<Weak<Object>>,
    /// The bytes of the waiting objects, including those that were dropped since the last pruning.
    size: usize,
}

impl Compressor {
    /// Compresses `object`, now or once there is a dictionary. That counts against `pool`.
    pub fn compress(&self, object: &Arc<Object>, pool: &MemoryPool) {
        if object.payload().len() > MAX_COPIED {
            return;
        }
        let state = &mut *self.0.lock();
        match state {
            State::Trained(dictionary) => object.compress(dictionary),
            State::Untrained(samples) => {
                if let Some(samples) = samples.add(object) {
                    *state = train(&samples, pool);
                }
            }
        }
    }

    /// Compresses the objects that wait for a dictionary, unless they are too few to pay for one.
    pub fn flush(&self, pool: &MemoryPool) {
        let state = &mut *self.0.lock();
        if let State::Untrained(samples) = state
            && let samples = samples.alive()
            && length(&samples) >= MIN_SAMPLE_SIZE
        {
            *state = train(&samples, pool);
        }
    }

    /// Makes `object` plain again.
    pub fn expand(&self, object: &Object) {
        let _only_writer = self.0.lock();
        object.expand();
    }

    /// Whether objects are compressed at once, and no longer wait for a dictionary.
    pub fn is_trained(&self) -> bool {
        matches!(*self.0.lock(), State::Trained(_))
    }

    /// Lets the dictionary go with the last object that was compressed with it.
    pub fn reset(&self) {
        *self.0.lock() = State::default();
    }
}

impl Samples {
    /// Returns all the samples once they are enough to train on.
    fn add(&mut self, object: &Arc<Object>) -> Option<Vec<Arc<Object>>> {
        self.objects.push(Arc::downgrade(object));
        self.size += object.payload().len();
        if self.size < SAMPLE_SIZE && self.objects.len() < self.objects.capacity() {
            return None;
        }
        // A weak pointer keeps a dropped object's allocation, which nothing counts.
        let alive = self.alive();
        let size = length(&alive);
        if self.size >= SAMPLE_SIZE && size >= SAMPLE_SIZE / 2 {
            return Some(alive);
        }
        self.objects = Vec::with_capacity(2 * alive.len());
        self.objects.extend(alive.iter().map(Arc::downgrade));
        self.size = size;
        None
    }

    fn alive(&self) -> Vec<Arc<Object>> {
        self.objects.iter().filter_map(Weak::upgrade).collect()
    }
}

fn length(objects: &[Arc<Object>]) -> usize {
    objects.iter().map(|object| object.payload().len()).sum()
}

/// Trains a dictionary and compresses the samples, which takes some tens of milliseconds.
fn train(samples: &[Arc<Object>], pool: &MemoryPool) -> State {
    let (mut bytes, mut lengths) = (Vec::with_capacity(length(samples)), Vec::new());
    for sample in samples {
        sample.payload().append_to(&mut bytes);
        lengths.push(sample.payload().len());
    }
    let size = DICTIONARY_SIZE.min(bytes.len() / 16);
    // Samples that are too few to train on are large, and compress well without a dictionary.
    let trained = zstd::dict::from_continuous(&bytes, &lengths, size).unwrap_or_default();
    let dictionary = Arc::new(Dictionary::new(trained, pool));
    samples.iter().for_each(|it| it.compress(&dictionary));
    tracing::debug!(objects = samples.len(), "trained a dictionary");
    State::Trained(dictionary)
}

impl Default for State {
    fn default() -> Self {
        Self::Untrained(Samples::default())
    }
}
