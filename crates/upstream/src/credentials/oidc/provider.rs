//! Asks an OIDC provider for new tokens.

use crate::{
    Body, Error, RESPONSE_TIMEOUT, collect,
    connect::Connector,
    credentials::{basic, data_or_file},
};
use http::{Request, Response, Uri, header};
use kube::Config;
use rustls::pki_types::{CertificateDer, pem::PemObject};
use serde::{Deserialize, de::DeserializeOwned};
use std::collections::HashMap;
use tokio::time::timeout;
use tower::BoxError;

/// Go's HTTP client follows this many redirects.
const MAX_REDIRECTS: usize = 10;

pub(super) type Settings = HashMap<String, String>;

#[derive(Deserialize)]
pub(super) struct Grant {
    pub(super) id_token: Option<String>,
    pub(super) refresh_token: Option<String>,
}

pub(super) async fn refresh(settings: &Settings, refresh_token: &str) -> Result<Grant, BoxError> {
    let token_endpoint = token_endpoint(settings).await?;
    let setting = |name| settings.get(name).map_or("", String::as_str);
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
    // A provider takes the client's secret in one of two places, and kubectl tries both. After any
    // other failure than a refusal, the token may have been spent.
    let mut response = call(settings, request(true)?).await?;
    if !response.status().is_success() {
        response = call(settings, request(false)?).await?;
    }
    parse(&token_endpoint, &response)
}

async fn token_endpoint(settings: &Settings) -> Result<String, BoxError> {
    #[derive(Deserialize)]
    struct Discovery {
        token_endpoint: String,
    }
    let issuer = settings.get("idp-issuer-url");
    let issuer = issuer.ok_or("the oidc provider has no idp-issuer-url")?;
    let issuer = issuer.trim_end_matches('/');
    let mut url = format!("{issuer}/.well-known/openid-configuration");
    for _ in 0..MAX_REDIRECTS {
        let response = call(settings, Request::get(&url).body(Body::default())?).await?;
        match response.headers().get(header::LOCATION) {
            Some(location) if response.status().is_redirection() => {
                url = resolve(&url.parse()?, location.to_str()?);
            }
            _ => return parse(&url, &response).map(|it: Discovery| it.token_endpoint),
        }
    }
    Err(format!("{issuer} redirects without end").into())
}

/// The URL that a `Location` header stands for.
fn resolve(base: &Uri, location: &str) -> String {
    let scheme = base.scheme_str().unwrap_or_default();
    let host = base.authority().map_or("", |it| it.as_str());
    let (folder, _) = base.path().rsplit_once('/').unwrap_or_default();
    match location.as_bytes() {
        [b'/', b'/', ..] => format!("{scheme}:{location}"),
        [b'/', ..] => format!("{scheme}://{host}{location}"),
        _ if location.parse().is_ok_and(|it: Uri| it.scheme().is_some()) => location.to_owned(),
        _ => format!("{scheme}://{host}{folder}/{location}"),
    }
}

fn parse<T: DeserializeOwned>(url: &str, response: &Response<Vec<u8>>) -> Result<T, BoxError> {
    if !response.status().is_success() {
        let code = response.status().as_u16();
        return Err(format!("{url} answered {code}; log in again").into());
    }
    let parsed = serde_json::from_slice(response.body());
    Ok(parsed.map_err(|_| format!("{url} sent JSON that can't be read"))?)
}

async fn call(settings: &Settings, request: Request<Body>) -> Result<Response<Vec<u8>>, BoxError> {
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
    let exchange = async {
        let (head, body) = client.request(request).await?.into_parts();
        Ok(Response::from_parts(head, collect(body).await?))
    };
    let response = timeout(RESPONSE_TIMEOUT, exchange).await;
    let response = response.unwrap_or(Err(Error::Timeout));
    Ok(response.map_err(|error| match error {
        Error::Connect(cause) => format!("{url}: {cause}"),
        Error::Broken(cause) | Error::NotHttp(cause) => format!("{url}: {cause}"),
        _ => format!("{url} gave no whole answer"),
    })?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_location_may_be_relative() {
        let base = Uri::from_static("https://a.test:1/b/c");
        for (location, expected) in [
            ("https://d.test/e", "https://d.test/e"),
            ("//d.test/e", "https://d.test/e"),
            ("/e?f", "https://a.test:1/e?f"),
            ("c/", "https://a.test:1/b/c/"),
        ] {
            assert_eq!(resolve(&base, location), expected);
        }
    }
}
