use crate::{ResourceVersion, json};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// The `continue` token of a query. It is not in the apiserver's format, so that neither the
/// apiserver nor a cache takes it for the token of a plain list.
///
/// A client can forge one. That moves its page within what the query selects, and no further.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct QueryToken {
    /// A hash of all that decides which objects the pages hold, and in which order.
    pub(super) query: u64,
    rv: u64,
    pub(super) position: Position,
}

/// Where a page of a query begins.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Position {
    /// The Unix time of the first page. Later pages tell ages as of then, or objects would move
    /// between them.
    pub second: i64,
    /// How many changes the first page's snapshot has had. Its version alone doesn't identify it,
    /// since a node's view of endpoints can change without a new one.
    pub sequence: u64,
    /// The first key of the page, if the list is in the order of the keys.
    pub from: String,
    /// How many objects or counts are on earlier pages, if the list is in another order.
    pub skip: usize,
}

impl Position {
    /// The moment as of which the pages are read.
    pub fn time(&self) -> Timestamp {
        Timestamp::from_second(self.second).unwrap_or_default()
    }
}

impl QueryToken {
    pub(super) fn new(query: u64, version: ResourceVersion, position: Position) -> Self {
        let rv = version.0;
        Self {
            query,
            rv,
            position,
        }
    }

    pub(super) fn version(&self) -> ResourceVersion {
        ResourceVersion(self.rv)
    }

    pub(super) fn decode(text: &str) -> Option<Self> {
        serde_json::from_slice(&URL_SAFE_NO_PAD.decode(text).ok()?).ok()
    }

    pub(super) fn encode(&self) -> String {
        URL_SAFE_NO_PAD.encode(json::to_vec(self))
    }
}
