//! The apiserver's audit log: an independent record of what reached it.

use anyhow::{Context, Result};
use serde::Deserialize;
use std::path::PathBuf;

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
pub struct Audit(pub(crate) PathBuf);

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AuditEvent {
    /// `RequestReceived`, `ResponseStarted` or `ResponseComplete`.
    pub stage: String,
    pub verb: String,
    #[serde(rename = "requestURI")]
    pub uri: String,
    pub user: AuditUser,
    /// Unknown at the first stage.
    pub impersonated_user: Option<AuditUser>,
    #[serde(default)]
    pub user_agent: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct AuditUser {
    pub username: String,
    pub groups: Vec<String>,
}

impl Audit {
    /// The events of every stage whose line holds `text`.
    pub fn mentioning(&self, text: &str) -> Result<Vec<AuditEvent>> {
        let log = std::fs::read(&self.0).context("reading the audit log")?;
        String::from_utf8_lossy(&log)
            .split_inclusive('\n')
            // The last line may be half written.
            .filter(|line| line.ends_with('\n') && line.contains(text))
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

    fn received(&self, text: &str) -> Result<Vec<AuditEvent>> {
        let mut events = self.mentioning(text)?;
        events.retain(|event| event.stage == "RequestReceived");
        Ok(events)
    }
}
