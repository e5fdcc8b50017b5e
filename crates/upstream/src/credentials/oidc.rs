//! `auth-provider: oidc`: an ID token, and a refresh token that gets the next one.
//!
//! `kube` has this too, but trusts no `idp-certificate-authority`, and doesn't save a new refresh
//! token. Many providers take each one only once, so that would end the user's login for kubectl.

use super::{basic, data_or_file};
use crate::{Body, Error, RESPONSE_TIMEOUT, collect, connect::Connector, success};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use http::{Request, header};
use kube::Config;
use rustls::pki_types::{CertificateDer, pem::PemObject};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;
use std::{
    collections::HashMap,
    fs, io,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};
use tempfile::TempPath;
use tokio::{task::spawn_blocking, time::timeout};
use tower::BoxError;

/// A token counts as expired this much earlier, as in client-go.
const EXPIRY_MARGIN: Duration = Duration::from_secs(10);

type Settings = HashMap<String, String>;

#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
struct Tokens {
    id_token: String,
    refresh_token: String,
}

pub(super) struct Login {
    newest: Tokens,
    /// The kubeconfig's tokens, which are older if it could not be written.
    stored: Tokens,
}

impl Login {
    /// Returns a login whose ID token has not expired, and saves new tokens in `files`.
    pub(super) async fn current(
        settings: &Settings,
        files: &[PathBuf],
        previous: Option<&Self>,
    ) -> Result<Self, BoxError> {
        let setting = |name| settings.get(name).cloned().unwrap_or_default();
        let stored = Tokens {
            id_token: setting("id-token"),
            refresh_token: setting("refresh-token"),
        };
        // Other tokens in the file are from a later login, or from kubectl's own refresh.
        let previous = previous.filter(|it| it.stored.refresh_token == stored.refresh_token);
        let candidates = previous.map(|it| &it.newest).into_iter().chain([&stored]);
        let newest = candidates.rev().max_by_key(|it| expiry(&it.id_token));
        let newest = newest.unwrap_or(&stored).clone();
        let mut login = Self { newest, stored };
        let is_valid = login.expires().is_some_and(|it| it > SystemTime::now());
        if is_valid || login.newest.refresh_token.is_empty() {
            return match login.id_token() {
                "" => Err("the oidc provider has neither an id-token nor a refresh-token".into()),
                _ => Ok(login),
            };
        }
        let refreshed = refresh(settings, &login.newest.refresh_token).await;
        login.newest =
            refreshed.map_err(|error| format!("can't refresh the OIDC token: {error}"))?;
        let files = files.to_vec();
        Ok(spawn_blocking(move || login.saved_in(&files)).await?)
    }

    pub(super) fn id_token(&self) -> &str {
        &self.newest.id_token
    }

    pub(super) fn expires(&self) -> Option<SystemTime> {
        expiry(self.id_token())?.checked_sub(EXPIRY_MARGIN)
    }

    fn saved_in(mut self, files: &[PathBuf]) -> Self {
        for file in files {
            match replace_tokens(file, &self.stored, &self.newest) {
                Ok(true) => self.stored = self.newest.clone(),
                Ok(false) => {}
                Err(error) => {
                    tracing::warn!(file = %file.display(), %error, "can't save the new OIDC tokens");
                }
            }
        }
        self
    }
}

fn expiry(id_token: &str) -> Option<SystemTime> {
    #[derive(Deserialize)]
    struct Claims {
        exp: f64,
    }
    let claims = URL_SAFE_NO_PAD.decode(id_token.split('.').nth(1)?).ok()?;
    let Claims { exp } = serde_json::from_slice(&claims).ok()?;
    SystemTime::UNIX_EPOCH.checked_add(Duration::try_from_secs_f64(exp).ok()?)
}

async fn refresh(settings: &Settings, refresh_token: &str) -> Result<Tokens, BoxError> {
    #[derive(Deserialize)]
    struct Discovery {
        token_endpoint: String,
    }
    let setting = |name| settings.get(name).map_or("", String::as_str);
    let issuer = setting("idp-issuer-url").trim_end_matches('/');
    let discovery = Request::get(format!("{issuer}/.well-known/openid-configuration"));
    let Discovery { token_endpoint } = call(settings, discovery.body(Body::default())?).await?;

    let (id, secret) = (setting("client-id"), setting("client-secret"));
    let request = |in_header: bool| {
        let escape =
            |text: &str| String::from_iter(form_urlencoded::byte_serialize(text.as_bytes()));
        let mut form = format!(
            "grant_type=refresh_token&refresh_token={}",
            escape(refresh_token)
        );
        let mut request = Request::post(&token_endpoint)
            .header(header::CONTENT_TYPE, "application/x-www-form-urlencoded");
        if in_header {
            request = request.header(header::AUTHORIZATION, basic(&escape(id), &escape(secret)));
        } else {
            form += &format!("&client_id={}", escape(id));
            if !secret.is_empty() {
                form += &format!("&client_secret={}", escape(secret));
            }
        }
        request.body(Body::from(form))
    };
    // A provider takes the client's secret in one of two places, and kubectl tries both.
    let mut tokens: Tokens = match call(settings, request(true)?).await {
        Ok(tokens) => tokens,
        Err(_) => call(settings, request(false)?).await?,
    };
    if tokens.id_token.is_empty() {
        return Err("the provider sent no id_token".into());
    }
    if tokens.refresh_token.is_empty() {
        tokens.refresh_token = refresh_token.to_owned();
    }
    Ok(tokens)
}

async fn call<T: DeserializeOwned>(
    settings: &Settings,
    request: Request<Body>,
) -> Result<T, BoxError> {
    const AUTHORITY: &str = "idp-certificate-authority";
    let setting = |name: &str| settings.get(name).map(String::as_str);
    let url = request.uri().clone();
    let mut config = Config::new(url.clone());
    if let Some(pem) = data_or_file(
        AUTHORITY,
        setting(&format!("{AUTHORITY}-data")),
        setting(AUTHORITY),
    )? {
        let roots = CertificateDer::pem_slice_iter(&pem).flatten();
        config.root_cert = Some(roots.map(|der| der.to_vec()).collect());
    }
    let client = Connector::new(&config, None, Default::default())?.http1();
    let exchange =
        async { collect(success(client.request(request).await?).await?.into_body()).await };
    let body = timeout(RESPONSE_TIMEOUT, exchange)
        .await
        .unwrap_or(Err(Error::Timeout));
    let body = body.map_err(|error| match error {
        Error::Status(status) => format!("{url} answered {}; log in again", status.code),
        Error::Connect(cause) | Error::Broken(cause) => format!("{url}: {cause}"),
        _ => format!("{url} gave no whole answer"),
    })?;
    Ok(serde_json::from_slice(&body).map_err(|_| format!("{url} sent JSON that can't be read"))?)
}

/// Edits the text of `file` in place, so that its comments, layout and owner stay. Returns false if
/// the old refresh token is not in it.
fn replace_tokens(file: &Path, old: &Tokens, new: &Tokens) -> io::Result<bool> {
    if !fs::read_to_string(file)?.contains(&old.refresh_token) {
        return Ok(false);
    }
    // kubectl takes the same lock.
    let lock = file.with_added_extension("lock");
    fs::File::create_new(&lock)?;
    let _lock = TempPath::try_from_path(lock)?;
    let mut text = fs::read_to_string(file)?;
    for (old, new) in [
        (&old.id_token, &new.id_token),
        (&old.refresh_token, &new.refresh_token),
    ] {
        if !old.is_empty() && old != new {
            let replaced = replace_scalar(&text, old, new);
            text = replaced.ok_or(io::Error::other("a token can't be replaced in its text"))?;
        }
    }
    fs::write(file, text).map(|()| true)
}

/// Replaces the one scalar `old` in a YAML document. Whether `new` needs quotes depends on its
/// characters and on the scalar's style, so each edit is read back.
fn replace_scalar(text: &str, old: &str, new: &str) -> Option<String> {
    let quoted = serde_json::to_string(new).ok()?;
    let as_json = |yaml: &str| Some(serde_saphyr::from_str::<Value>(yaml).ok()?.to_string());
    let old_quoted = serde_json::to_string(old).ok()?;
    let expected = as_json(text)?.replacen(&old_quoted, &quoted, 1);
    let edits = [
        (old, new),
        (&old_quoted, &quoted),
        (&format!("'{old}'"), &quoted),
        (old, &quoted),
    ];
    let mut edited = edits.into_iter().map(|(from, to)| text.replace(from, to));
    edited.find(|edited| edited != text && as_json(edited).as_ref() == Some(&expected))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_of_any_characters_replaces_one_in_any_style() {
        for old in ["old", "'old'", "\"old\"", ">-\n  old"] {
            for new in ["a.b-c", "*a!'\"", "123"] {
                let replaced = replace_scalar(&format!("# c\ntoken: {old}\n"), "old", new).unwrap();
                let read: Value = serde_saphyr::from_str(&replaced).unwrap();
                assert!(
                    replaced.starts_with("# c") && read["token"] == new,
                    "{replaced}"
                );
            }
        }
        assert_eq!(replace_scalar("older: old", "old", "new"), None);
    }
}
