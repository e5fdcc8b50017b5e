//! nginx in front of the apiserver, ending TLS as Rancher or an ingress does.

use anyhow::Result;
use informerd_tests::{
    ControlPlane, Credentials, Identity, Kubeconfig, OrWait, Process, Scratch, User, free_port,
    nginx,
};
use std::fs;
use tokio::net::TcpStream;

pub(crate) struct Gateway {
    /// Leads through the gateway, with a token that has every right.
    pub(crate) kubeconfig: Kubeconfig,
    files: Scratch,
    _nginx: Process,
}

impl Gateway {
    /// Serves the cluster under `prefix`. `directives` go into the `server` block.
    pub(crate) async fn start(
        control_plane: &ControlPlane,
        prefix: &str,
        directives: &str,
    ) -> Result<Self> {
        let identity = control_plane.authority().server()?;
        Self::presenting(identity, control_plane, prefix, directives).await
    }

    pub(crate) async fn presenting(
        identity: Identity,
        control_plane: &ControlPlane,
        prefix: &str,
        directives: &str,
    ) -> Result<Self> {
        let (files, port) = (Scratch::new()?, free_port()?);
        files.write("cert", identity.cert)?;
        files.write("key", identity.key)?;
        files.write("ca", control_plane.authority().pem())?;
        let apiserver = control_plane.url();
        let config = format!(
            "log_format short '$status $request_uri ';
            server {{
                listen 127.0.0.1:{port} ssl;
                ssl_certificate cert;
                ssl_certificate_key key;
                ssl_client_certificate ca;
                access_log requests short;
                proxy_http_version 1.1;
                proxy_buffering off;
                {directives}
                location {prefix}/ {{ proxy_pass {apiserver}/; }}
            }}"
        );
        let _nginx = nginx(&files, &config)?;
        let listens = || async { TcpStream::connect(("127.0.0.1", port)).await.or_wait() };
        _nginx.until("nginx", listens).await?;
        let mut kubeconfig =
            control_plane.kubeconfig(Credentials::Token(control_plane.token(User::Informerd)));
        kubeconfig.server = format!("https://127.0.0.1:{port}{prefix}");
        Ok(Self {
            kubeconfig,
            files,
            _nginx,
        })
    }

    /// How many requests have ended whose status and target hold each of `texts`.
    pub(crate) fn ended(&self, texts: &[&str]) -> usize {
        let log = fs::read_to_string(self.files.join("requests")).unwrap_or_default();
        log.lines()
            .filter(|line| texts.iter().all(|text| line.contains(text)))
            .count()
    }
}
