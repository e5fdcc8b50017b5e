//! `auth-provider: oidc`: an ID token, and a refresh token that gets the next one.
//!
//! `kube` has this too, but trusts no `idp-certificate-authority`, and doesn't save a new refresh
//! token. Many providers take each one only once, so that would end the user's login for kubectl.

mod provider;

use self::provider::Settings;
use super::logins::Logins;
use crate::kubeconfig::UserEntry;
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use informerd_task::run_blocking;
use serde::Deserialize;
use serde_json::{Value, json};
use std::time::{Duration, Instant, SystemTime};

/// A token counts as expired this much earlier, like `expiryDelta` in client-go's
/// `plugin/pkg/client/auth/oidc/oidc.go`.
const EXPIRY_MARGIN: Duration = Duration::from_secs(10);

/// The logins by their refresh tokens, spent or not. So no token is spent twice if the kubeconfig
/// can't be written, or has it in several entries.
static LOGINS: Logins<Tokens> = Logins::new();

#[derive(Clone)]
pub(super) struct Tokens {
    pub(super) id_token: String,
    refresh_token: String,
}

/// Returns tokens that have not expired, if there is a way to get such, and saves new ones in `entry`.
pub(super) async fn tokens(
    settings: &Settings,
    entry: Option<&UserEntry>,
) -> Result<Tokens, String> {
    let (asked, loaded) = (Instant::now(), Tokens::of(settings));
    if loaded.id_token.is_empty() && loaded.refresh_token.is_empty() {
        return Err("the oidc provider has neither an id-token nor a refresh-token".into());
    }
    if loaded.is_valid() || loaded.refresh_token.is_empty() {
        return Ok(loaded);
    }
    let Some(entry) = entry.cloned() else {
        return renewed(settings, &loaded, asked).await;
    };
    // Where no lock can be made, no tokens can be saved, so there is no other program to wait for.
    let _lock = entry.lock_for_refresh().await.ok();
    let reader = entry.clone();
    let current = run_blocking(move || reader.provider_settings()).await;
    let current = current.filter(|it| client(it) == client(settings));
    let stored = current.as_ref().map_or(loaded, Tokens::of);
    if stored.is_valid() {
        return Ok(stored);
    }
    let tokens = renewed(settings, &stored, asked).await?;
    Ok(run_blocking(move || tokens.saved_in(&entry, &stored)).await)
}

/// The tokens that follow `stored`, which another context may have got already.
async fn renewed(settings: &Settings, stored: &Tokens, asked: Instant) -> Result<Tokens, String> {
    let key = |tokens: &Tokens| json!([client(settings), tokens.refresh_token]);
    let shared = LOGINS.get(&key(stored));
    let mut login = shared.lock().await;
    let newest = login.issued.as_ref().unwrap_or(stored).clone();
    if newest.is_valid() {
        return Ok(newest);
    }
    let tokens = login.attempt(asked, newest.refresh(settings)).await;
    let tokens = tokens.map_err(|cause| format!("can't refresh the OIDC token: {cause}"))?;
    LOGINS.alias(&key(&tokens), &shared);
    Ok(tokens)
}

/// Who issues the tokens, and to whom.
fn client(settings: &Settings) -> Value {
    json!([settings.get("idp-issuer-url"), settings.get("client-id")])
}

impl Tokens {
    fn of(settings: &Settings) -> Self {
        let setting = |name| settings.get(name).cloned().unwrap_or_default();
        Self {
            id_token: setting("id-token"),
            refresh_token: setting("refresh-token"),
        }
    }

    pub(super) fn expires(&self) -> Option<SystemTime> {
        expiry(&self.id_token)?.checked_sub(EXPIRY_MARGIN)
    }

    fn is_valid(&self) -> bool {
        self.expires().is_some_and(|it| it > SystemTime::now())
    }

    async fn refresh(self, settings: &Settings) -> Result<Self, String> {
        let grant = provider::refresh(settings, &self.refresh_token).await;
        let grant = grant.map_err(|error| error.to_string())?;
        let given = |token: Option<String>| token.filter(|it| !it.is_empty());
        Ok(Self {
            id_token: given(grant.id_token).ok_or("the provider sent no id_token")?,
            refresh_token: given(grant.refresh_token).unwrap_or(self.refresh_token),
        })
    }

    fn saved_in(self, entry: &UserEntry, stored: &Self) -> Self {
        let settings = [
            ("id-token", &*self.id_token),
            ("refresh-token", &self.refresh_token),
        ];
        if let Err(error) = entry.save(&stored.refresh_token, &settings) {
            tracing::warn!(file = %entry.file.display(), %error, "can't save the new OIDC tokens");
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
