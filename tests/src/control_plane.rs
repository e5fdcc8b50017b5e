//! etcd and kube-apiserver on loopback. A `Node` adds the rest of a cluster.

use crate::{
    Audit, Authority, Client, Credentials, Kubeconfig, OrWait, Process, Scratch, audit, free_port,
    pki, tool,
};
use anyhow::{Context, Result};
use aws_lc_rs::{
    rand::SystemRandom,
    signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair},
};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use rcgen::KeyPair;
use serde_json::Value;
use std::{env, path::PathBuf, process::Command, time::UNIX_EPOCH};
use tokio::sync::OnceCell;

/// A running control plane. Dropping it kills both programs.
pub struct ControlPlane {
    apiserver: Process,
    etcd: Process,
    apiserver_command: Command,
    port: u16,
    minor: u32,
    etcd_url: String,
    authority: Authority,
    token_secret: u128,
    signing: KeyPair,
    dir: Scratch,
}

pub struct ControlPlaneBuilder {
    /// `None` for the one that `scripts/tools` gives by default.
    version: Option<String>,
    flags: Vec<String>,
    audit: bool,
    etcd_data: Option<PathBuf>,
    node_address: Option<&'static str>,
}

/// The users in the token file.
#[derive(Clone, Copy, Debug)]
pub enum User {
    /// In `system:masters`, for the tests' own requests.
    Admin,
    /// In `system:masters`, for informerd.
    Informerd,
    /// Alice, Bob and Carol have no rights until a test grants some.
    Alice,
    Bob,
    Carol,
}

impl User {
    const ALL: [Self; 5] = [
        Self::Admin,
        Self::Informerd,
        Self::Alice,
        Self::Bob,
        Self::Carol,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Admin => "admin",
            Self::Informerd => "informerd",
            Self::Alice => "alice",
            Self::Bob => "bob",
            Self::Carol => "carol",
        }
    }

    fn group(self) -> &'static str {
        match self {
            Self::Admin | Self::Informerd => "system:masters",
            Self::Alice | Self::Bob | Self::Carol => "people",
        }
    }

    fn token(self, secret: u128) -> String {
        format!("{}-{secret:032x}", self.name())
    }
}

impl ControlPlaneBuilder {
    /// Adds an apiserver flag.
    pub fn flag(mut self, flag: impl Into<String>) -> Self {
        self.flags.push(flag.into());
        self
    }

    /// Runs another release of the apiserver, such as `1.24.3`.
    pub fn version(mut self, version: &str) -> Self {
        self.version = Some(version.to_owned());
        self
    }

    /// Keeps no audit log, which costs the apiserver CPU.
    pub fn without_audit(mut self) -> Self {
        self.audit = false;
        self
    }

    /// Keeps etcd's data in `dir`, which may hold an earlier run's and is left in place.
    pub fn etcd_data(mut self, dir: impl Into<PathBuf>) -> Self {
        self.etcd_data = Some(dir.into());
        self
    }

    /// Also serves the pods and reaches the kubelet of the node in whose network it starts.
    pub fn on_node(mut self, address: &'static str) -> Self {
        self.node_address = Some(address);
        self
    }

    /// The apiserver's.
    pub fn program(&self) -> Result<PathBuf> {
        match &self.version {
            Some(version) => tool(&format!("kube-apiserver@{version}")),
            None => tool("kube-apiserver"),
        }
    }

    /// Starts both programs and waits until the apiserver is ready.
    pub async fn start(self) -> Result<ControlPlane> {
        let program = self.program()?;
        let dir = Scratch::new()?;
        let authority = Authority::new()?;
        let token_secret = fastrand::u128(..);
        let port = free_port()?;

        let data = self.etcd_data.unwrap_or_else(|| dir.join("etcd"));
        let (etcd, etcd_url) = start_etcd(&dir, data).await?;

        let version = String::from_utf8(Command::new(&program).arg("--version").output()?.stdout)?;
        let minor = version.split('.').nth(1).context("no version")?.parse()?;
        let mut command = Command::new(program);
        if minor == 30 {
            // The tests' custom type has selectable fields, which are on by default from 1.31.
            command.arg("--feature-gates=CustomResourceFieldSelectors=true");
        }
        command.args([
            &format!("--etcd-servers={etcd_url}"),
            &format!("--secure-port={port}"),
            "--authorization-mode=Node,RBAC",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-cluster-ip-range=10.96.0.0/16",
        ]);

        let mut files = Vec::new();
        let serving = if let Some(address) = self.node_address {
            command.arg(format!("--advertise-address={address}"));
            command.args([
                "--kubelet-preferred-address-types=InternalIP",
                "--allow-privileged",
            ]);
            let client = authority.client("apiserver", "system:masters")?;
            files.push(("kubelet-client-certificate", client.cert));
            files.push(("kubelet-client-key", client.key));
            authority.server_also_called(&[
                address,
                "10.96.0.1",
                "kubernetes",
                "kubernetes.default",
                "kubernetes.default.svc",
                "kubernetes.default.svc.cluster.local",
            ])?
        } else {
            command.args([
                "--bind-address=127.0.0.1",
                "--advertise-address=127.0.0.1",
                "--endpoint-reconciler-type=none",
                "--disable-admission-plugins=ServiceAccount",
            ]);
            authority.server()?
        };
        let signing = pki::key()?;
        let tokens = User::ALL.map(|user| {
            let (name, group) = (user.name(), user.group());
            format!("{},{name},uid-{name},{group}\n", user.token(token_secret))
        });
        files.extend([
            ("tls-cert-file", serving.cert),
            ("tls-private-key-file", serving.key),
            ("client-ca-file", authority.pem()),
            ("token-auth-file", tokens.concat()),
            ("service-account-key-file", signing.public_key_pem()),
            ("service-account-signing-key-file", signing.serialize_pem()),
        ]);
        if self.audit {
            files.push(("audit-policy-file", audit::POLICY.to_owned()));
            command.arg("--audit-log-path").arg(dir.join("audit.log"));
            command.arg("--audit-log-maxsize=10000");
        }
        for (flag, contents) in files {
            let path = dir.write(flag, contents)?;
            command.arg(format!("--{flag}")).arg(path);
        }
        command.args(self.flags);

        let control_plane = ControlPlane {
            apiserver: Process::spawn(&mut command, dir.join("apiserver.log"))?,
            etcd,
            apiserver_command: command,
            port,
            minor,
            etcd_url,
            authority,
            token_secret,
            signing,
            dir,
        };
        control_plane.ready().await?;
        Ok(control_plane)
    }
}

async fn start_etcd(dir: &Scratch, data: PathBuf) -> Result<(Process, String)> {
    let url = format!("http://127.0.0.1:{}", free_port()?);
    let peer = format!("http://127.0.0.1:{}", free_port()?);
    let mut command = Command::new(tool("etcd")?);
    command.arg("--data-dir").arg(data).args([
        &format!("--listen-client-urls={url}"),
        &format!("--advertise-client-urls={url}"),
        &format!("--listen-peer-urls={peer}"),
        "--unsafe-no-fsync",
        "--experimental-watch-progress-notify-interval=5s",
    ]);
    let etcd = Process::spawn(&mut command, dir.join("etcd.log"))?;
    let client = Client::builder(&url).build()?;
    etcd.until("etcd", || async { client.read("/health").await.or_wait() })
        .await?;
    Ok((etcd, url))
}

impl ControlPlane {
    /// A builder for the release that `TESTBED_KUBERNETES` names, or else the newest that is
    /// tested.
    pub fn builder() -> ControlPlaneBuilder {
        ControlPlaneBuilder {
            version: env::var("TESTBED_KUBERNETES").ok(),
            flags: Vec::new(),
            audit: true,
            etcd_data: None,
            node_address: None,
        }
    }

    /// The one that this process's tests share, since a start costs seconds of CPU. A test keeps
    /// to its own namespaces, names and API groups in it: see [`unique`](crate::unique).
    pub async fn shared() -> Result<&'static Self> {
        static SHARED: OnceCell<ControlPlane> = OnceCell::const_new();
        SHARED.get_or_try_init(|| Self::builder().start()).await
    }

    /// Kills the apiserver, leaving etcd running.
    pub fn stop_apiserver(&self) {
        self.apiserver.kill();
    }

    /// Starts a new apiserver on the same port, killing the old one if it still runs.
    pub async fn restart_apiserver(&mut self) -> Result<()> {
        self.respawn_apiserver()?;
        self.ready().await
    }

    /// Restarts the apiserver without waiting for the new one to be ready.
    pub fn respawn_apiserver(&mut self) -> Result<()> {
        self.stop_apiserver();
        let log = self.dir.join("apiserver.log");
        self.apiserver = Process::spawn(&mut self.apiserver_command, log)?;
        Ok(())
    }

    async fn ready(&self) -> Result<()> {
        let admin = self.admin();
        let probe = || async {
            admin.get("/readyz").await.or_wait()?.success().or_wait()?;
            admin.read("/api/v1/namespaces/default").await
        };
        self.apiserver.until("kube-apiserver", probe).await?;
        Ok(())
    }

    /// The 34 of Kubernetes 1.34.
    pub fn minor(&self) -> u32 {
        self.minor
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    pub fn url(&self) -> String {
        format!("https://127.0.0.1:{}", self.port)
    }

    pub fn etcd_url(&self) -> &str {
        &self.etcd_url
    }

    pub fn apiserver(&self) -> &Process {
        &self.apiserver
    }

    /// How the apiserver was started, for starting another like it.
    pub fn apiserver_command(&self) -> &Command {
        &self.apiserver_command
    }

    pub fn etcd(&self) -> &Process {
        &self.etcd
    }

    /// Signs the apiserver's certificate, and the client certificates that it accepts.
    pub fn authority(&self) -> &Authority {
        &self.authority
    }

    pub fn audit(&self) -> Audit {
        Audit::new(self.dir.join("audit.log"))
    }

    pub fn token(&self, user: User) -> String {
        user.token(self.token_secret)
    }

    /// A service account's `token`, signed again to expire `seconds` from now. The apiserver issues
    /// none that lasts less than ten minutes.
    pub fn account_token(&self, token: &str, seconds: i64) -> Result<String> {
        let base64 = BASE64_URL_SAFE_NO_PAD;
        let mut parts = token.split('.');
        let (header, claims) = parts.next().zip(parts.next()).context("no JWT")?;
        let mut claims: Value = serde_json::from_slice(&base64.decode(claims)?)?;
        let expires = UNIX_EPOCH.elapsed()?.as_secs().cast_signed() + seconds;
        claims["exp"] = expires.into();
        for earlier in ["iat", "nbf"] {
            claims[earlier] = (expires - 600).into();
        }
        let signed = format!("{header}.{}", base64.encode(claims.to_string()));
        let (random, key) = (SystemRandom::new(), self.signing.serialize_der());
        let key = EcdsaKeyPair::from_pkcs8(&ECDSA_P256_SHA256_FIXED_SIGNING, &key);
        let signature = key
            .ok()
            .and_then(|key| key.sign(&random, signed.as_bytes()).ok());
        Ok(format!(
            "{signed}.{}",
            base64.encode(signature.context("signing failed")?)
        ))
    }

    /// A folder that lasts as long as the control plane.
    pub fn scratch(&self) -> &Scratch {
        &self.dir
    }

    /// A new client without credentials. Clients aren't shared: their connections belong to the
    /// runtime of the test that opened them.
    pub fn anonymous(&self) -> Client {
        let builder = Client::builder(&self.url()).trust(self.authority.pem());
        builder.build().expect("our own certificate is valid")
    }

    pub fn client(&self, user: User) -> Client {
        self.anonymous().with_token(&self.token(user))
    }

    pub fn admin(&self) -> Client {
        self.client(User::Admin)
    }

    pub fn kubeconfig(&self, credentials: Credentials) -> Kubeconfig {
        Kubeconfig {
            server: self.url(),
            ca: Some(self.authority.pem()),
            credentials,
        }
    }

    /// Writes a new kubeconfig with `user`'s token, and returns its path.
    pub fn kubeconfig_file(&self, user: User) -> Result<PathBuf> {
        let path = self.dir.join(crate::unique(user.name()));
        let kubeconfig = self.kubeconfig(Credentials::Token(self.token(user)));
        kubeconfig.write(&path)?;
        Ok(path)
    }
}
