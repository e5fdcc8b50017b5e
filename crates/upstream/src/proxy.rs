//! Which proxy leads to a server, by the rules of Go's `net/http`.

use http::Uri;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use ipnet::IpNet;
use std::{env, net::IpAddr};

/// `configured` is the kubeconfig's `proxy-url`, to which `NO_PROXY` doesn't apply.
pub(crate) fn find(server: &Uri, configured: Option<&Uri>) -> Option<Intercept> {
    let url = match configured {
        Some(url) => url.to_string(),
        None => from_environment(server, |name| env::var(name).ok())?,
    };
    Matcher::builder().all(url).build().intercept(server)
}

fn from_environment(server: &Uri, variable: impl Fn(&str) -> Option<String>) -> Option<String> {
    let variable = |name: &str| {
        let values = [variable(name), variable(&name.to_ascii_lowercase())];
        values.into_iter().flatten().find(|it| !it.is_empty())
    };
    let (name, default_port) = match server.scheme_str() {
        Some("https") => ("HTTPS_PROXY", 443),
        _ => ("HTTP_PROXY", 80),
    };
    let host = server.host()?.trim_matches(['[', ']']).to_ascii_lowercase();
    let port = server.port_u16().unwrap_or(default_port);
    let exemptions = variable("NO_PROXY")
        .unwrap_or_default()
        .to_ascii_lowercase();
    let is_exempt = exemptions
        .split(',')
        .any(|entry| exempts(entry.trim(), &host, port));
    variable(name).filter(|_| !is_local(&host) && !is_exempt)
}

pub(crate) fn is_local(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host == "localhost" || address.is_ok_and(|it| it.is_loopback())
}

/// Whether one entry of `NO_PROXY` covers this host and port, as for `useProxy` in
/// `golang.org/x/net/http/httpproxy/proxy.go`.
fn exempts(entry: &str, host: &str, port: u16) -> bool {
    let address = host.parse::<IpAddr>().ok();
    if let Ok(network) = entry
        .parse::<IpNet>()
        .or(entry.parse::<IpAddr>().map(IpNet::from))
    {
        return address.is_some_and(|address| network.contains(&address));
    }
    let pattern = match entry.rsplit_once(':') {
        Some((pattern, only)) if only.parse() == Ok(port) => pattern.trim_matches(['[', ']']),
        Some(_) => return false,
        None => entry,
    };
    if entry == "*" || address.is_some() {
        return entry == "*" || pattern.parse().ok() == address;
    }
    match pattern.strip_prefix("*.").or(pattern.strip_prefix('.')) {
        Some(domain) => host.ends_with(&format!(".{domain}")),
        None => !pattern.is_empty() && (host == pattern || host.ends_with(&format!(".{pattern}"))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn proxy(server: &str, variables: &[(&str, &str)]) -> Option<String> {
        from_environment(&server.parse().unwrap(), |name| {
            let (_, value) = variables.iter().find(|(key, _)| *key == name)?;
            Some(value.to_string())
        })
    }

    #[test]
    fn only_the_variable_of_the_scheme_counts() {
        let variables = [
            ("ALL_PROXY", "all"),
            ("HTTPS_PROXY", ""),
            ("https_proxy", "tls"),
        ];
        assert_eq!(
            proxy("https://api.test", &variables).as_deref(),
            Some("tls")
        );
        for server in ["http://api.test", "https://localhost", "https://[::1]:6443"] {
            assert_eq!(proxy(server, &variables), None, "{server}");
        }
    }

    #[test]
    fn no_proxy_is_read_as_go_reads_it() {
        for (server, entries, is_exempt) in [
            ("api.example.test", "other, EXAMPLE.test", true),
            ("api.example.test", "ample.test,,", false),
            ("api.example.test", "*.example.test", true),
            ("example.test", "*.example.test,.example.test", false),
            ("example.test", "example.test:443", true),
            ("example.test:6443", "example.test:6443", true),
            ("example.test:6443", "example.test:443", false),
            ("192.0.2.1", "*", true),
            ("192.0.2.1", "192.0.2.0/24", true),
            ("192.0.2.1", "0.2.1,192.0.2.2", false),
            ("192.0.2.1:6443", "192.0.2.1:6443", true),
            ("[2001:db8::1]", "2001:db8:0::1", true),
            ("[2001:db8::1]:6443", "[2001:db8::1]:6443", true),
        ] {
            let variables = [("HTTPS_PROXY", "proxy"), ("no_proxy", entries)];
            let found = proxy(&format!("https://{server}"), &variables);
            assert_eq!(found.is_none(), is_exempt, "{server} with {entries}");
        }
    }
}
