//! The moments that were read lately. A list's pages and its watch read the same one.

use foldhash::HashMap;
use informerd_cacher::{Cacher, past::Scope};
use informerd_task::Instant;
use parking_lot::Mutex;
use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};
use tokio::sync::OnceCell;

const IDLE_TIMEOUT: Duration = Duration::from_secs(20);
const MAX_MOMENTS: usize = 64;

/// Those who ask for it at once share one reading.
pub(crate) type Slot = Arc<OnceCell<Arc<Cacher>>>;

#[derive(Default)]
pub(crate) struct Moments(Mutex<HashMap<(Scope, SystemTime), (Slot, Instant)>>);

impl Moments {
    pub(crate) fn slot(&self, scope: &Scope, time: SystemTime) -> Slot {
        let (mut slots, now) = (self.0.lock(), Instant::now());
        let (slot, used) = slots
            .entry((scope.clone(), time))
            .or_insert_with(|| (Slot::default(), now));
        *used = now;
        let slot = slot.clone();
        if slots.len() > MAX_MOMENTS {
            let oldest = slots.values().map(|(_, used)| *used).min();
            slots.retain(|_, (_, used)| Some(*used) != oldest);
        }
        slot
    }

    /// Freeing objects takes long, so the caller drops what this returns where it may block.
    pub(crate) fn take_idle(&self) -> Vec<Slot> {
        self.take_unused_for(IDLE_TIMEOUT)
    }

    pub(crate) fn take_all(&self) -> Vec<Slot> {
        self.take_unused_for(Duration::ZERO)
    }

    fn take_unused_for(&self, duration: Duration) -> Vec<Slot> {
        let mut slots = self.0.lock();
        let unused = slots.extract_if(|_, (slot, used)| {
            used.elapsed() >= duration && Arc::strong_count(slot) == 1
        });
        unused.map(|(_, (slot, _))| slot).collect()
    }
}
