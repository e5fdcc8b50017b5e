//! Compresses objects where they are, with a dictionary that is trained on the first of them.

use crate::Object;
use parking_lot::Mutex;
use std::{
    cell::RefCell,
    fmt, mem,
    sync::{Arc, Weak},
    thread,
};
use zstd::{
    bulk::Compressor,
    zstd_safe::{DCtx, DDict},
};

/// Fewer bytes than this would not pay for a dictionary, and stay as they are.
const SAMPLE_SIZE: usize = 1 << 20;
const DICTIONARY_SIZE: usize = 32 << 10;
const LEVEL: i32 = 3;

pub(super) struct Dictionary(DDict<'static>);

#[derive(Clone, Default)]
pub(crate) struct Packer(Arc<Mutex<State>>);

enum State {
    Untrained {
        waiting: Vec<Weak<Object>>,
        size: usize,
    },
    Trained {
        compressor: Compressor<'static>,
        dictionary: Arc<Dictionary>,
    },
}

impl Packer {
    /// Compresses `object`, now or once there is a dictionary.
    pub(crate) fn pack(&self, object: &Arc<Object>) {
        let mut state = self.0.lock();
        let Some(plain) = object.payload().plain() else {
            return;
        };
        match &mut *state {
            State::Trained {
                compressor,
                dictionary,
            } => {
                if let Some(packed) = compressor
                    .compress(&plain)
                    .ok()
                    .filter(|it| it.len() < plain.len())
                {
                    object.set_packed(&packed, dictionary.clone());
                }
            }
            State::Untrained { waiting, size } => {
                waiting.push(Arc::downgrade(object));
                if *size < SAMPLE_SIZE && *size + plain.len() >= SAMPLE_SIZE {
                    // It takes a tenth of a second, for which no event should wait.
                    let (this, samples) = (self.clone(), waiting.clone());
                    thread::spawn(move || this.train(&samples));
                }
                *size += plain.len();
            }
        }
    }

    fn train(&self, samples: &[Weak<Object>]) {
        let samples = Vec::from_iter(
            samples
                .iter()
                .filter_map(|it| Some(it.upgrade()?.payload().share())),
        );
        // A few large objects are too few to train on, and compress well without a dictionary.
        let trained = zstd::dict::from_samples(&samples, DICTIONARY_SIZE).unwrap_or_default();
        drop(samples);
        let trained = State::Trained {
            compressor: Compressor::with_dictionary(LEVEL, &trained)
                .expect("zstd made the dictionary"),
            dictionary: Arc::new(Dictionary(DDict::create(&trained))),
        };
        let before = mem::replace(&mut *self.0.lock(), trained);
        if let State::Untrained { waiting, .. } = before {
            waiting
                .iter()
                .filter_map(Weak::upgrade)
                .for_each(|it| self.pack(&it));
            tracing::debug!(objects = waiting.len(), "trained a dictionary");
        }
    }
}

impl Dictionary {
    pub(super) fn unpack(&self, packed: &[u8], length: usize) -> Vec<u8> {
        thread_local! {
            static CONTEXT: RefCell<DCtx<'static>> = RefCell::new(DCtx::create());
        }
        let mut plain = Vec::with_capacity(length);
        let unpacked =
            CONTEXT.with_borrow_mut(|it| it.decompress_using_ddict(&mut plain, packed, &self.0));
        unpacked.expect("it was packed with this dictionary");
        plain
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

impl fmt::Debug for Dictionary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Dictionary")
    }
}
