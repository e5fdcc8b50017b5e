//! Kubeconfig files.

use crate::Identity;
use anyhow::Result;
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use std::path::{Path, PathBuf};

/// A server, and who to be there.
#[derive(Clone)]
pub struct Kubeconfig {
    pub server: String,
    /// The authority to trust, in PEM.
    pub ca: Option<String>,
    pub credentials: Credentials,
}

#[derive(Clone)]
pub enum Credentials {
    None,
    Token(String),
    TokenFile(PathBuf),
    Certificate(Identity),
    /// A program that prints an `ExecCredential`.
    Exec {
        command: String,
        args: Vec<String>,
    },
}

impl Kubeconfig {
    /// A kubeconfig for a server without TLS or authentication.
    pub fn plain(server: impl Into<String>) -> Self {
        Self {
            server: server.into(),
            ca: None,
            credentials: Credentials::None,
        }
    }

    /// The file's contents, with one context called `test`.
    pub fn to_json(&self) -> Value {
        let mut cluster = json!({"server": self.server});
        if let Some(ca) = &self.ca {
            cluster["certificate-authority-data"] = BASE64_STANDARD.encode(ca).into();
        }
        json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": self.credentials.to_json()}],
        })
    }

    pub fn write(&self, path: &Path) -> Result<()> {
        Ok(std::fs::write(path, format!("{:#}\n", self.to_json()))?)
    }
}

impl Credentials {
    fn to_json(&self) -> Value {
        match self {
            Self::None => json!({}),
            Self::Token(token) => json!({"token": token}),
            Self::TokenFile(path) => json!({"tokenFile": path}),
            Self::Certificate(Identity { cert, key }) => json!({
                "client-certificate-data": BASE64_STANDARD.encode(cert),
                "client-key-data": BASE64_STANDARD.encode(key),
            }),
            Self::Exec { command, args } => json!({"exec": {
                "apiVersion": "client.authentication.k8s.io/v1",
                "interactiveMode": "Never",
                "command": command,
                "args": args,
            }}),
        }
    }
}
