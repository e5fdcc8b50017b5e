//! Tells one cluster and user from another, also while upstream is out of reach.
//!
//! These digests are in the files of `--cache-dir` and `--record`, so a change to one makes those files foreign.

use crate::credentials::Credentials;
use aws_lc_rs::digest::{SHA256, digest};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use http::header;
use kube::{Config, config::ExecConfig};
use serde::{Deserialize, Serialize};
use std::{
    collections::{BTreeMap, BTreeSet},
    env,
    time::SystemTime,
};

/// The variables by which the clouds' plugins, and others by convention, choose their user.
const USER_VARIABLE_PREFIXES: &str = "AAD_ ALIBABA_ ARM_ AWS_ AZURE_ CLOUDSDK_ DIGITALOCEAN_ GOOGLE_ \
    KUBELOGIN_ OCI_ OS_ PINNIPED_ RANCHER_ TELEPORT_ VAULT_";
const USER_VARIABLE_ENDINGS: &str = "ACCOUNT IDENTITY PROFILE ROLE TENANT USER USERNAME";
/// Variables whose names look like a plugin's, but that say only how the process was started.
const UNRELATED_VARIABLES: [&str; 3] = ["ITERM_PROFILE", "USER", "USERNAME"];

/// A SHA-256 hash.
pub type Digest = [u8; 32];

/// All that is known about who informerd is at which cluster.
#[derive(Clone, Debug)]
pub struct Identity {
    /// Covers the server's address and its certificate authority.
    pub cluster: Digest,
    /// Covers the cluster, whom informerd impersonates, and the user as the credentials name it.
    /// Where a plugin's credentials name nobody, it covers the plugin's settings instead.
    pub fingerprint: Digest,
    /// With an exec plugin: the cluster, the plugin's settings, and the variables that steer it.
    pub plugin: Option<Digest>,
    /// False while an exec plugin has yet to issue credentials.
    pub has_credentials: bool,
    pub opaque_token: Option<OpaqueToken>,
    /// `None` until upstream has accepted these credentials.
    pub verdict: Option<Verdict>,
}

/// A plugin's token that doesn't name its user.
#[derive(Clone, Copy, Debug)]
pub struct OpaqueToken {
    pub digest: Digest,
    /// When the token expires. After that, another token need not mean another user.
    pub expires: Option<SystemTime>,
}

/// Whom upstream takes accepted credentials for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// A digest of the user's name and uid.
    User(Digest),
    /// Upstream has no SelfSubjectReview, as before Kubernetes 1.28, or allows none.
    Unnamed,
}

/// The claims of a token that stay the same when it is renewed.
#[derive(Deserialize)]
struct Claims {
    iss: String,
    sub: String,
}

impl Identity {
    pub(crate) fn shown_by(config: &Config, credentials: &Credentials) -> Self {
        let (plugin, token) = (plugin(config, credentials), authorization(credentials));
        let is_opaque = plugin.is_some() && !token.is_empty() && claims(token).is_none();
        let cluster = (config.cluster_url.to_string(), &config.root_cert);
        Self {
            cluster: hash(&cluster),
            fingerprint: fingerprint(config, credentials),
            plugin: plugin.map(|plugin| {
                let variables = env::vars_os().filter_map(|(name, value)| {
                    let name = name.into_string().ok().filter(|it| chooses_user(it))?;
                    Some((name, value.into_encoded_bytes()))
                });
                let variables = BTreeMap::from_iter(variables);
                hash(&(
                    cluster,
                    words(plugin),
                    variables,
                    impersonation(credentials),
                ))
            }),
            has_credentials: plugin.is_none()
                || !token.is_empty()
                || credentials.certificate.is_some(),
            opaque_token: is_opaque.then(|| OpaqueToken::new(token, credentials.expires)),
            verdict: None,
        }
    }
}

impl OpaqueToken {
    /// EKS's plugin signs a new token at each run, so its access key stands for the token. A key
    /// that begins with `AKIA` is a user's own, and is not renewed.
    fn new(token: &str, expires: Option<SystemTime>) -> Self {
        let key = aws_access_key(token);
        Self {
            digest: hash(&key.as_deref().unwrap_or(token)),
            expires: expires.filter(|_| !key.is_some_and(|it| it.starts_with("AKIA"))),
        }
    }
}

/// The token is a presigned URL: see `GetWithSTS` in aws-iam-authenticator's `pkg/token/token.go`.
fn aws_access_key(authorization: &str) -> Option<String> {
    let url = authorization.strip_prefix("Bearer k8s-aws-v1.")?;
    let url = String::from_utf8(URL_SAFE_NO_PAD.decode(url).ok()?).ok()?;
    let (_, credential) = url.split_once("X-Amz-Credential=")?;
    Some(credential.split(['%', '/']).next()?.to_owned())
}

fn chooses_user(variable: &str) -> bool {
    let ending = variable.rsplit('_').next();
    let mut prefixes = USER_VARIABLE_PREFIXES.split(' ');
    let fits = prefixes.any(|it| variable.starts_with(it))
        || USER_VARIABLE_ENDINGS
            .split(' ')
            .any(|it| Some(it) == ending);
    fits && !UNRELATED_VARIABLES.contains(&variable)
}

pub(crate) fn fingerprint(config: &Config, credentials: &Credentials) -> Digest {
    let authorization = authorization(credentials);
    let token = match (claims(authorization), plugin(config, credentials)) {
        (Some(Claims { iss, sub }), _) => vec![iss, sub],
        (None, Some(plugin)) => words(plugin),
        (None, None) => vec![authorization.to_owned()],
    };
    hash(&(
        config.cluster_url.to_string(),
        &config.root_cert,
        credentials.certificate.as_ref().map(|it| &it.subject),
        token,
        impersonation(credentials),
    ))
}

pub(crate) fn hash(parts: &impl Serialize) -> Digest {
    let text = serde_json::to_vec(parts).expect("strings and bytes always serialize");
    digest(&SHA256, &text)
        .as_ref()
        .try_into()
        .expect("SHA-256 has 32 bytes")
}

/// The plugin that the credentials are from.
fn plugin<'a>(config: &'a Config, credentials: &Credentials) -> Option<&'a ExecConfig> {
    let plugin = config.auth_info.exec.as_ref();
    plugin.filter(|_| credentials.reread_at.is_none())
}

fn words(plugin: &ExecConfig) -> Vec<String> {
    let variables = plugin.env.iter().flatten();
    let variables = variables.flat_map(|variable| ["name", "value"].map(|key| variable.get(key)));
    let words = plugin.command.iter().chain(plugin.args.iter().flatten());
    words.chain(variables.flatten()).cloned().collect()
}

fn authorization(credentials: &Credentials) -> &str {
    let header = credentials.headers.get(header::AUTHORIZATION);
    header.and_then(|it| it.to_str().ok()).unwrap_or_default()
}

fn impersonation(credentials: &Credentials) -> BTreeSet<(&str, &[u8])> {
    let headers = credentials.headers.iter();
    headers
        .filter(|(name, _)| name.as_str().starts_with("impersonate-"))
        .map(|(name, value)| (name.as_str(), value.as_bytes()))
        .collect()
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
    fn a_token_for_eks_is_known_by_its_access_key() {
        let signed = |key: &str, signature: u8| {
            let query = format!("X-Amz-Credential={key}%2F2027&X-Amz-Signature={signature}");
            let url = URL_SAFE_NO_PAD.encode(format!("https://sts.invalid/?{query}"));
            OpaqueToken::new(&format!("Bearer k8s-aws-v1.{url}"), Some(SystemTime::now()))
        };
        assert_eq!(signed("AKIAANN", 1).digest, signed("AKIAANN", 2).digest);
        assert_ne!(signed("AKIAANN", 1).digest, signed("AKIABEN", 1).digest);
        assert!(signed("AKIAANN", 1).expires.is_none() && signed("ASIA1", 1).expires.is_some());
    }

    #[test]
    fn only_variables_that_can_choose_a_user_count() {
        for name in ["AWS_PROFILE", "CLOUDSDK_CONFIG", "SSO_USER", "PROFILE"] {
            assert!(chooses_user(name), "{name}");
        }
        for name in ["PWD", "TERM_SESSION_ID", "ITERM_PROFILE", "OSTYPE"] {
            assert!(!chooses_user(name), "{name}");
        }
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
