//! The apiserver's audit log: an independent record of what reached it.

use anyhow::{Context, Result};
use serde::Deserialize;
use std::{
    fs::{self, File},
    io::{Read, Seek, SeekFrom},
    path::{Path, PathBuf},
};

pub(crate) const POLICY: &str = "\
apiVersion: audit.k8s.io/v1
kind: Policy
rules:
- {level: None, users: ['system:apiserver']}
- {level: Metadata}
";

/// A reader of the log.
///
/// The apiserver logs a request before it handles it, so whatever has been answered is in here.
#[derive(Clone)]
pub struct Audit {
    path: PathBuf,
    offset: u64,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AuditEvent {
    /// `RequestReceived`, `ResponseStarted` or `ResponseComplete`.
    pub stage: String,
    /// The same at each stage of one request.
    #[serde(rename = "auditID")]
    pub id: String,
    pub verb: String,
    #[serde(rename = "requestURI")]
    pub uri: String,
    pub user: AuditUser,
    /// Unknown at the first stage.
    pub impersonated_user: Option<AuditUser>,
    #[serde(default)]
    pub user_agent: String,
    /// `None` for a path that is no resource's, such as discovery.
    pub object_ref: Option<AuditObject>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct AuditObject {
    pub resource: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct AuditUser {
    pub username: String,
    pub groups: Vec<String>,
}

impl Audit {
    pub(crate) fn new(path: PathBuf) -> Self {
        Self { path, offset: 0 }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// A reader of only what is logged from now on.
    pub fn since_now(&self) -> Self {
        Self {
            path: self.path.clone(),
            offset: fs::metadata(&self.path).map_or(0, |file| file.len()),
        }
    }

    /// The events of every stage whose line holds `text`.
    pub fn mentioning(&self, text: &str) -> Result<Vec<AuditEvent>> {
        let mut file = File::open(&self.path).context("opening the audit log")?;
        file.seek(SeekFrom::Start(self.offset))?;
        let mut log = Vec::new();
        file.read_to_end(&mut log)?;
        String::from_utf8_lossy(&log)
            .split_inclusive('\n')
            // A line may have been half written at either end.
            .filter(|line| line.starts_with(r#"{"kind":"Event""#) && line.ends_with('\n'))
            .filter(|line| line.contains(text))
            .map(|line| Ok(serde_json::from_str(line)?))
            .collect()
    }

    /// One event for each request whose `User-Agent` starts with `agent`.
    pub fn by_agent(&self, agent: &str) -> Result<Vec<AuditEvent>> {
        self.received(&format!(r#""userAgent":"{agent}"#))
    }

    /// One event for each request that `user` made.
    pub fn by_user(&self, user: &str) -> Result<Vec<AuditEvent>> {
        self.received(&format!(r#""user":{{"username":"{user}""#))
    }

    /// One event for each request.
    pub fn requests(&self) -> Result<Vec<AuditEvent>> {
        self.received("")
    }

    fn received(&self, text: &str) -> Result<Vec<AuditEvent>> {
        let mut events = self.mentioning(text)?;
        events.retain(|event| event.stage == "RequestReceived");
        Ok(events)
    }
}
