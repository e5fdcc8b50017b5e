use informerd_cacher::{CacheStatus, Miss};
use serde::{Deserialize, Serialize};

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Cache {
    pub name: String,
    pub state: State,
    pub objects: u64,
    pub bytes: u64,
    /// The objects are held compressed, and take less than `bytes`.
    #[serde(default)]
    pub compressed: bool,
    pub watchers: u64,
    pub silence_seconds: f64,
    /// The time since the cache was last proved current.
    pub lag_seconds: Option<f64>,
    /// The cache is read too seldom to be kept within the limit on lag for reads.
    pub idle: bool,
    pub relists: u64,
    pub indexes: Vec<Index>,
    /// Upstream's refusal, if a client has asked for more than informerd has ever been allowed to list.
    pub forbidden: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Live,
    Syncing,
    /// The cache answers with a warning.
    Stale,
    /// The type's reads are forwarded.
    Down,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Index {
    pub name: String,
    pub path: String,
    /// The index was configured, and none of the cache's objects has a value at its path.
    pub matches_nothing: bool,
}

impl From<CacheStatus> for Cache {
    fn from(report: CacheStatus) -> Self {
        let indexes = report.indexes().iter().map(|index| Index {
            name: index.name.clone(),
            path: index.source.clone(),
            matches_nothing: report.matches_nothing(index),
        });
        Self {
            indexes: indexes.collect(),
            state: match report.answers {
                Ok(None) => State::Live,
                Ok(Some(_)) => State::Stale,
                Err(Miss::Syncing) if report.problem.is_none() => State::Syncing,
                Err(_) => State::Down,
            },
            name: report.name,
            objects: report.objects as u64,
            bytes: report.bytes as u64,
            compressed: report.is_compressed,
            watchers: report.watchers as u64,
            silence_seconds: report.silence.as_secs_f64(),
            lag_seconds: Some(report.lag.as_secs_f64()),
            idle: !report.is_being_read,
            relists: report.relists,
            forbidden: report.forbidden,
        }
    }
}
