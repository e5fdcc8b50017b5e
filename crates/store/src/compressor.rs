//! Compresses objects where they are, with a dictionary that is trained on the first of them.

use crate::{Object, dictionary::Dictionary};
use parking_lot::Mutex;
use std::sync::{Arc, Weak};
use zstd::bulk;

/// Fewer bytes than this would not pay for a dictionary, and stay as they are.
const SAMPLE_SIZE: usize = 1 << 20;
/// A larger object is lent to responses as it is. Unpacked, each stalled client would hold a copy.
const MAX_OBJECT_SIZE: usize = 60 << 10;
const DICTIONARY_SIZE: usize = 32 << 10;
const LEVEL: i32 = 3;

#[derive(Default)]
pub struct Compressor(Mutex<State>);

enum State {
    Untrained {
        waiting: Vec<Weak<Object>>,
        size: usize,
    },
    Trained {
        compressor: bulk::Compressor<'static>,
        dictionary: Arc<Dictionary>,
    },
}

impl Compressor {
    /// Compresses `object`, now or once there is a dictionary.
    pub fn compress(&self, object: &Arc<Object>) {
        if object.payload().len() > MAX_OBJECT_SIZE {
            return;
        }
        let state = &mut *self.0.lock();
        let State::Untrained { waiting, size } = state else {
            return state.compress(object);
        };
        waiting.push(Arc::downgrade(object));
        *size += object.payload().len();
        if *size < SAMPLE_SIZE {
            return;
        }
        waiting.retain(|weak| weak.strong_count() > 0);
        let samples = Vec::from_iter(waiting.iter().filter_map(Weak::upgrade));
        *size = samples.iter().map(|object| object.payload().len()).sum();
        if *size >= SAMPLE_SIZE / 2 {
            *state = State::trained_on(&samples);
            samples.iter().for_each(|it| state.compress(it));
            tracing::debug!(objects = samples.len(), "trained a dictionary");
        }
    }
}

impl State {
    /// This holds the reflectors up for some milliseconds, once. On another thread, the megabytes that it
    /// takes would stay with that thread's allocator.
    fn trained_on(samples: &[Arc<Object>]) -> Self {
        let samples = Vec::from_iter(samples.iter().filter_map(|object| object.payload().plain()));
        // If they are too few to train on, they are large, and compress well without a dictionary.
        let trained = zstd::dict::from_samples(&samples, DICTIONARY_SIZE).unwrap_or_default();
        Self::Trained {
            compressor: bulk::Compressor::with_dictionary(LEVEL, &trained)
                .expect("zstd made the dictionary"),
            dictionary: Arc::new(Dictionary::new(&trained)),
        }
    }

    fn compress(&mut self, object: &Object) {
        if let Self::Trained {
            compressor,
            dictionary,
        } = self
            && let Some(plain) = object.payload().plain()
            && let Ok(compressed) = compressor.compress(&plain)
            && compressed.len() < plain.len()
        {
            object.set_compressed(&compressed, dictionary.clone());
        }
    }
}

impl Default for State {
    fn default() -> Self {
        Self::Untrained {
            waiting: Vec::new(),
            size: 0,
        }
    }
}
