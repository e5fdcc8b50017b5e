//! Compresses objects where they are, with a dictionary that is trained on the first of them.

use crate::{MemoryPool, Object, dictionary::Dictionary};
use parking_lot::Mutex;
use std::sync::{Arc, Weak};

/// Fewer bytes than this would not pay for a dictionary, and stay as they are.
const SAMPLE_SIZE: usize = 1 << 20;
/// A larger object is lent to responses as it is. Unpacked, each stalled client would hold a copy.
const MAX_OBJECT_SIZE: usize = 60 << 10;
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
        if object.payload().len() > MAX_OBJECT_SIZE {
            return;
        }
        let state = &mut *self.0.lock();
        let samples = match state {
            State::Trained(dictionary) => return compress(object, dictionary),
            State::Untrained(samples) => samples.add(object),
        };
        if let Some(samples) = samples {
            let dictionary = Arc::new(train(&samples, pool));
            samples
                .iter()
                .for_each(|sample| compress(sample, &dictionary));
            tracing::debug!(objects = samples.len(), "trained a dictionary");
            *state = State::Trained(dictionary);
        }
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
        let alive = Vec::from_iter(self.objects.iter().filter_map(Weak::upgrade));
        let size = alive.iter().map(|object| object.payload().len()).sum();
        if self.size >= SAMPLE_SIZE && size >= SAMPLE_SIZE / 2 {
            return Some(alive);
        }
        self.objects = Vec::with_capacity(2 * alive.len());
        self.objects.extend(alive.iter().map(Arc::downgrade));
        self.size = size;
        None
    }
}

/// Trains a dictionary, which holds the reflectors up for some tens of milliseconds.
fn train(samples: &[Arc<Object>], pool: &MemoryPool) -> Dictionary {
    let samples = Vec::from_iter(samples.iter().filter_map(|object| object.payload().plain()));
    // Samples that are too few to train on are large, and compress well without a dictionary.
    let trained = zstd::dict::from_samples(&samples, DICTIONARY_SIZE).unwrap_or_default();
    Dictionary::new(trained, pool)
}

fn compress(object: &Object, dictionary: &Arc<Dictionary>) {
    if let Some(plain) = object.payload().plain()
        && let Some(compressed) = dictionary.compress(&plain)
    {
        object.set_compressed(&compressed, dictionary.clone());
    }
}

impl Default for State {
    fn default() -> Self {
        Self::Untrained(Samples::default())
    }
}
