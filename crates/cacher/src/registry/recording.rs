//! What a recorder needs of the registry.

use super::Registry;
use crate::{CacheId, JournalEntry, SavedDiscovery};
use informerd_wire::Encoding;
use std::{sync::Arc, time::SystemTime};

impl Registry {
    /// Empties the journal. A cache that is current by its entries was so when this was called.
    pub fn read_journal(&self) -> Vec<(SystemTime, JournalEntry)> {
        self.caches.all().iter().for_each(|it| it.report());
        let journal = self.context.journal.as_ref();
        journal.map(|it| it.take()).unwrap_or_default()
    }

    /// Starts the caches of an earlier run, and one in JSON for each type that is held only in
    /// protobuf. Returns all that are recorded and not configured, once discovery has been read.
    pub fn keep_recording(&self, earlier: &[CacheId]) -> Option<Vec<CacheId>> {
        let in_json = self.caches.all().into_iter().map(|it| CacheId {
            encoding: Encoding::Json,
            ..it.id.clone()
        });
        let mut wanted = Vec::from_iter(in_json.filter(CacheId::is_recordable));
        wanted.extend_from_slice(earlier);
        let discovery = self.catalog.discovery();
        if !discovery.is_loaded() {
            return None;
        }
        self.caches.restart_on_demand(&discovery, wanted);
        let mut on_demand = self.caches.all();
        on_demand.retain(|it| it.is_recorded() && !it.is_configured());
        Some(on_demand.iter().map(|it| it.id.clone()).collect())
    }

    /// Drops all caches and what the journal has of them, so that one user's objects don't get into
    /// another's record.
    pub fn start_over(&self) {
        self.caches.drop_cachers(|_| true);
        self.read_journal();
        self.caches.start_configured(&self.catalog.discovery());
        self.caches.note_change();
    }

    /// The same value is returned until the types change.
    pub fn saved_discovery(&self) -> Option<Arc<SavedDiscovery>> {
        Some(self.catalog.documents().current()?.0)
    }
}
