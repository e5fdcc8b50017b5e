//! Tells one cluster and user from another without asking upstream, which may be out of reach.
//!
//! The fingerprint is in the files of `--cache-dir`, so a change to it makes those files foreign.

use crate::credentials::Credentials;
use aws_lc_rs::digest::{SHA256, digest};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use http::header;
use kube::Config;
use serde::Deserialize;

/// The claims of a token that stay the same when it is renewed.
#[derive(Deserialize)]
struct Claims {
    iss: String,
    sub: String,
}

pub(crate) fn fingerprint(config: &Config, credentials: &Credentials) -> [u8; 32] {
    let user = &config.auth_info;
    let authorization = credentials.headers.get(header::AUTHORIZATION);
    let authorization = authorization
        .and_then(|value| value.to_str().ok())
        .unwrap_or_default();
    let token = match (claims(authorization), &user.exec) {
        (Some(Claims { iss, sub }), _) => vec![iss, sub],
        // A plugin's token may say nothing about its user, so the plugin's settings stand for that.
        (None, Some(plugin)) if credentials.reread_at.is_none() => {
            let variables = plugin.env.iter().flatten();
            let variables =
                variables.flat_map(|variable| ["name", "value"].map(|key| variable.get(key)));
            let words = plugin.command.iter().chain(plugin.args.iter().flatten());
            words.chain(variables.flatten()).cloned().collect()
        }
        (None, _) => vec![authorization.to_owned()],
    };
    let parts = (
        config.cluster_url.to_string(),
        &config.root_cert,
        credentials
            .certificate
            .as_ref()
            .map(|certificate| &certificate.subject),
        token,
        (&user.impersonate, &user.impersonate_groups),
    );
    let text = serde_json::to_vec(&parts).expect("strings and bytes always serialize");
    digest(&SHA256, &text)
        .as_ref()
        .try_into()
        .expect("SHA-256 has 32 bytes")
}

fn claims(authorization: &str) -> Option<Claims> {
    let payload = authorization.split('.').nth(1)?;
    serde_json::from_slice(&URL_SAFE_NO_PAD.decode(payload).ok()?).ok()
}
