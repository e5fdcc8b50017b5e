//! Turns a kubeconfig's user into headers and a client certificate, with kubectl's precedence.

mod exec;
mod kuberc;
mod logins;
mod oidc;

use crate::{
    Body,
    kubeconfig::{UserEntry, impersonation},
    tls::ClientCertificate,
};
use base64::{Engine, engine::general_purpose::STANDARD};
use http::{HeaderMap, HeaderValue, Request, Response, header};
use kube::{
    Config,
    client::{AuthError, ConfigExt},
    config::AuthInfo,
};
use secrecy::ExposeSecret;
use std::{
    fs, future,
    sync::Arc,
    time::{Duration, SystemTime},
};
use tokio::{runtime::Handle, task::spawn_blocking};
use tower::{BoxError, ServiceBuilder, ServiceExt};

/// How often files are read again. `NewCachedFileTokenSource` in client-go's
/// `transport/token_source.go` reads a token file as often.
const REREAD_INTERVAL: Duration = Duration::from_secs(60);

/// Who informerd is upstream.
#[derive(Default)]
pub(crate) struct Credentials {
    /// `Authorization`, and any `Impersonate-*` that the kubeconfig asks for.
    pub(crate) headers: HeaderMap,
    pub(crate) certificate: Option<ClientCertificate>,
    pub(crate) expires: Option<SystemTime>,
    /// When to look at the files again. `None` if a plugin or a provider issued the credentials,
    /// since asking again may take a person.
    pub(crate) reread_at: Option<SystemTime>,
    /// What a plugin has issued, which other contexts may hold too.
    issued: Option<Arc<exec::Issued>>,
}

impl Credentials {
    /// `entry` is where a kubeconfig has the user of `config`.
    pub(crate) async fn load(
        config: &Config,
        entry: Option<&UserEntry>,
        previous: Option<&Self>,
    ) -> Result<Self, BoxError> {
        let user = config.auth_info.clone();
        let mut credentials = spawn_blocking(move || Self::read(&user)).await??;
        let has_header = credentials.headers.contains_key(header::AUTHORIZATION);
        let mut for_kube = config.clone();
        for_kube.auth_info = impersonation(&config.auth_info);
        match (&config.auth_info.auth_provider, &config.auth_info.exec) {
            _ if has_header => {}
            (Some(provider), _) if provider.name == "oidc" => {
                let tokens = oidc::tokens(&provider.config, entry).await?;
                credentials.set_token(&tokens.id_token)?;
                credentials.expires = credentials
                    .expires
                    .into_iter()
                    .chain(tokens.expires())
                    .min();
                credentials.reread_at = None;
            }
            (Some(provider), _) => {
                for_kube.auth_info.auth_provider = Some(provider.clone());
                credentials.reread_at = None;
            }
            (None, Some(plugin)) if credentials.certificate.is_none() => {
                let old = previous.and_then(|it| it.issued.as_ref());
                let issued = exec::credentials(plugin, config, old).await?;
                credentials = Self {
                    expires: issued.expires,
                    certificate: issued.certificate.clone(),
                    issued: Some(issued.clone()),
                    ..Self::default()
                };
                if let Some(token) = &issued.token {
                    credentials.set_token(token)?;
                }
            }
            (None, _) => {}
        }
        let headers = spawn_blocking(move || kube_headers(for_kube)).await??;
        credentials.headers.extend(headers);
        Ok(credentials)
    }

    /// Expired credentials, with as much as the kubeconfig says about the user before a login.
    pub(crate) async fn before_login(config: &Config) -> Result<Self, BoxError> {
        let mut for_kube = config.clone();
        for_kube.auth_info = impersonation(&config.auth_info);
        let mut credentials = Self {
            headers: spawn_blocking(move || kube_headers(for_kube)).await??,
            expires: Some(SystemTime::UNIX_EPOCH),
            ..Self::default()
        };
        let provider = config.auth_info.auth_provider.as_ref();
        if let Some(token) = provider.and_then(|it| it.config.get("id-token")) {
            credentials.set_token(token)?;
        }
        Ok(credentials)
    }

    /// Reads the credentials that are in the kubeconfig, or in files that it names.
    fn read(user: &AuthInfo) -> Result<Self, BoxError> {
        let certificate = certificate(user)?;
        let (now, expires) = (
            SystemTime::now(),
            certificate.as_ref().map(|it| it.not_after),
        );
        // The files are read again after at most half of the certificate's remaining life, so that
        // a short-lived one is replaced in time.
        let left = expires.map(|it| it.duration_since(now).unwrap_or_default() / 2);
        let mut credentials = Self {
            certificate,
            expires,
            reread_at: Some(now + left.map_or(REREAD_INTERVAL, |it| it.min(REREAD_INTERVAL))),
            ..Self::default()
        };
        if let Some(token) = token(user)? {
            credentials.set_token(&token)?;
        } else if let Some(username) = &user.username {
            let password = user.password.as_ref().map_or("", |it| it.expose_secret());
            credentials.set_authorization(basic(username, password))?;
        }
        Ok(credentials)
    }

    fn set_token(&mut self, token: &str) -> Result<(), BoxError> {
        self.set_authorization(format!("Bearer {token}"))
    }

    fn set_authorization(&mut self, value: String) -> Result<(), BoxError> {
        let value = HeaderValue::try_from(value);
        let mut value = value.map_err(|_| "the token holds a control character")?;
        value.set_sensitive(true);
        self.headers.insert(header::AUTHORIZATION, value);
        Ok(())
    }

    pub(crate) fn has_expired(&self) -> bool {
        self.expires.is_some_and(|it| it <= SystemTime::now())
    }

    pub(crate) fn is_same_as(&self, other: &Self) -> bool {
        self.headers == other.headers && self.certificate == other.certificate
    }

    /// `impersonation` replaces the kubeconfig's own, whose groups no caller is to get.
    pub(crate) fn add_to(&self, request: &mut Request<Body>, impersonation: Option<&HeaderMap>) {
        for (name, value) in &self.headers {
            if impersonation.is_none() || !name.as_str().starts_with("impersonate-") {
                request.headers_mut().append(name, value.clone());
            }
        }
        request
            .headers_mut()
            .extend(impersonation.cloned().unwrap_or_default());
    }
}

fn basic(username: &str, password: &str) -> String {
    format!(
        "Basic {}",
        STANDARD.encode(format!("{username}:{password}"))
    )
}

/// A token file wins over a token, which stands in while the file can't be used.
fn token(user: &AuthInfo) -> Result<Option<String>, BoxError> {
    let inline = user.token.as_ref().map(|it| it.expose_secret().to_owned());
    let Some(file) = &user.token_file else {
        return Ok(inline);
    };
    match fs::read_to_string(file) {
        Ok(token) if !token.trim().is_empty() => Ok(Some(token.trim().to_owned())),
        _ if inline.is_some() => Ok(inline),
        Ok(_) => Err(format!("the token file {file} is empty").into()),
        Err(error) => Err(format!("can't read the token file {file}: {error}").into()),
    }
}

fn certificate(user: &AuthInfo) -> Result<Option<ClientCertificate>, BoxError> {
    let (data, file) = (&user.client_certificate_data, &user.client_certificate);
    let Some(chain) = data_or_file("client-certificate", data.as_deref(), file.as_deref())? else {
        return Ok(None);
    };
    let data = user.client_key_data.as_ref().map(|it| it.expose_secret());
    let key = data_or_file("client-key", data, user.client_key.as_deref())?;
    let key = key.ok_or("the client certificate has no client-key")?;
    ClientCertificate::from_pem(&chain, &key).map(Some)
}

/// The contents of a setting that has the two forms `NAME-data` and `NAME`.
fn data_or_file(
    name: &str,
    data: Option<&str>,
    file: Option<&str>,
) -> Result<Option<Vec<u8>>, String> {
    let decode = |data| {
        STANDARD
            .decode(data)
            .map_err(|_| format!("{name}-data is not base64"))
    };
    let read =
        |file| fs::read(file).map_err(|error| format!("can't read the {name} {file}: {error}"));
    data.map(decode).or_else(|| file.map(read)).transpose()
}

/// The headers that `kube` would add to a request. This blocks.
fn kube_headers(mut config: Config) -> Result<HeaderMap, BoxError> {
    // The gcp provider runs a command here, which is a plugin in all but name.
    let provider = config.auth_info.auth_provider.as_mut();
    if let Some(command) = provider.and_then(|it| it.config.get_mut("cmd-path")) {
        let program = kuberc::allowed_program(command);
        let program = program.map_err(|cause| format!("the command {command} {cause}"))?;
        *command = program.to_string_lossy().into_owned();
    }
    // `kube`'s error would quote the command's output.
    let auth = match config.auth_layer() {
        Err(kube::Error::Auth(AuthError::AuthExecRun { cmd, out })) => {
            return Err(format!("{cmd} ended with {}", out.status).into());
        }
        auth => auth?,
    };
    let echo = |request: Request<Body>| future::ready(Ok::<_, BoxError>(Response::new(request)));
    let layers = ServiceBuilder::new()
        .option_layer(auth)
        .layer(config.extra_headers_layer()?);
    let echoed = Handle::current().block_on(layers.service_fn(echo).oneshot(Request::default()))?;
    Ok(echoed.into_body().into_parts().0.headers)
}
