//! Tells one cluster and user from another without asking upstream, which may be out of reach.
//!
//! The fingerprint is in the files of `--cache-dir`, so a change to it makes those files foreign.

use crate::credentials::Credentials;
use aws_lc_rs::digest::{SHA256, digest};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use http::header;
use kube::Config;
use serde::Deserialize;
use std::collections::BTreeSet;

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
    let headers = credentials.headers.iter();
    let impersonation = headers
        .filter(|(name, _)| name.as_str().starts_with("impersonate-"))
        .map(|(name, value)| (name.as_str(), value.as_bytes()));
    let impersonation = BTreeSet::from_iter(impersonation);
    let parts = (
        config.cluster_url.to_string(),
        &config.root_cert,
        credentials
            .certificate
            .as_ref()
            .map(|certificate| &certificate.subject),
        token,
        impersonation,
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

#[cfg(test)]
mod tests {
    use super::*;

    fn with_token(token: &str) -> [u8; 32] {
        let mut credentials = Credentials::default();
        credentials.headers.insert(
            header::AUTHORIZATION,
            format!("Bearer {token}").try_into().unwrap(),
        );
        fingerprint(
            &Config::new("https://cluster.invalid".parse().unwrap()),
            &credentials,
        )
    }

    fn with_claims(user: &str, expiry: u32) -> [u8; 32] {
        let claims = format!(r#"{{"iss":"issuer","sub":"{user}","exp":{expiry}}}"#);
        with_token(&format!("e30.{}.signature", URL_SAFE_NO_PAD.encode(claims)))
    }

    #[test]
    fn a_renewed_token_is_the_same_user_and_another_token_is_not() {
        assert_eq!(with_claims("a", 1), with_claims("a", 2));
        assert_ne!(with_claims("a", 1), with_claims("b", 1));
        assert_ne!(with_token("a"), with_token("b"));
    }

    #[test]
    fn the_fingerprint_is_that_of_format_1() {
        let text = r#"["https://cluster.invalid/",null,null,["issuer","a"],[]]"#;
        assert_eq!(
            with_claims("a", 1),
            digest(&SHA256, text.as_bytes()).as_ref()
        );
    }
}
