//! What another program needs in order to reach a cluster as a [`Client`] does.

use super::{
    client::Client,
    connection::Origin,
    flags::{AUTHORITY_VARIABLE, SERVER_VARIABLE, TOKEN_VARIABLE, Tls},
};
use crate::kubeconfig::{NAME, PLACEHOLDER_TOKEN};
use anyhow::{Result, ensure};
use serde_json::{Value, json};
use std::path::{self, Path};

pub(crate) struct Access {
    pub(crate) context: String,
    pub(crate) namespace: String,
    /// As in a kubeconfig.
    pub(crate) cluster: Value,
    pub(crate) user: Value,
}

impl Client {
    pub(crate) fn access(&self) -> Result<Access> {
        let server = self.connection.to_string();
        ensure!(
            !server.starts_with("unix:"),
            "a kubeconfig can't lead to {server}. Have the instance listen on a port, or use `informerd get --at`"
        );
        let [mut cluster, mut user] = match &*self.connection.origin {
            Origin::Kubeconfig(source) => source.cluster_and_user()?,
            Origin::Flags(tls) => entries(tls, &server)?,
        };
        cluster["server"] = format!("{server}{}", self.prefix).into();
        if let Some(token) = self.connection.token() {
            user = json!({"token": token});
        }
        Ok(Access {
            context: self.context.clone().unwrap_or(NAME.into()),
            namespace: self.namespace.clone(),
            cluster,
            user,
        })
    }
}

impl Access {
    /// Those that informerd's own commands read, as far as they can express it.
    pub(crate) fn variables(&self) -> impl Iterator<Item = (&str, &str)> {
        let all = [
            (SERVER_VARIABLE, &self.cluster["server"]),
            (AUTHORITY_VARIABLE, &self.cluster["certificate-authority"]),
            (TOKEN_VARIABLE, &self.user["token"]),
        ];
        let all = all
            .into_iter()
            .filter_map(|(name, it)| Some((name, it.as_str()?)));
        all.filter(|(_, value)| *value != PLACEHOLDER_TOKEN)
    }
}

/// A kubeconfig's paths would count from its own folder.
fn entries(tls: &Tls, server: &str) -> Result<[Value; 2]> {
    let absolute = |file: &Path| anyhow::Ok(serde_json::to_value(path::absolute(file)?)?);
    // Node's client refuses plain HTTP without this.
    let is_unchecked = tls.insecure_skip_tls_verify || server.starts_with("http://");
    let mut cluster = json!({"insecure-skip-tls-verify": is_unchecked});
    if let Some(file) = tls.authority().filter(|_| !is_unchecked) {
        cluster["certificate-authority"] = absolute(&file)?;
    }
    if let Some(name) = &tls.tls_server_name {
        cluster["tls-server-name"] = name.as_str().into();
    }
    let user = match tls.client_certificate.as_ref().zip(tls.client_key.as_ref()) {
        Some((certificate, key)) => json!({
            "client-certificate": absolute(certificate.as_ref())?,
            "client-key": absolute(key.as_ref())?,
        }),
        None => json!({"token": PLACEHOLDER_TOKEN}),
    };
    Ok([cluster, user])
}
