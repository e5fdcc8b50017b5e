//! Each kubeconfig here works with kubectl, so it must work with informerd, as the same user.

use crate::support::{Fixture, Gateway, merged, whoami};
use anyhow::{Context, Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use informerd_tests::{Credentials, Identity, Scratch, User, kubectl, with_timeout};
use serde_json::{Value, json};
use std::{env, fs, path::PathBuf, process::Command};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    net::TcpListener,
};

/// A folder of kubeconfigs, and of the files that they name.
struct Files {
    fixture: Fixture,
    dir: Scratch,
}

impl Files {
    async fn new() -> Result<Self> {
        let (fixture, dir) = (Fixture::new().await?, Scratch::new()?);
        fixture.config_maps(&["first"]).await?;
        let authority = fixture.control_plane.authority().identity();
        dir.write("ca.crt", authority.cert)?;
        dir.write("ca.key", authority.key)?;
        Ok(Self { fixture, dir })
    }

    fn token(&self, user: User) -> String {
        self.fixture.control_plane.token(user)
    }

    /// A kubeconfig with this user, and these further fields in its cluster.
    fn kubeconfig(&self, user: Value, cluster: Value) -> Value {
        let mut kubeconfig = self
            .fixture
            .control_plane
            .kubeconfig(Credentials::None)
            .to_json();
        kubeconfig["users"][0]["user"] = user;
        let own = &mut kubeconfig["clusters"][0]["cluster"];
        *own = merged(own.take(), cluster);
        kubeconfig
    }

    async fn works(&self, user: Value, cluster: Value, username: &str) -> Result<()> {
        let kubeconfig = self.kubeconfig(user, cluster).to_string();
        let file = self.dir.write("kubeconfig", &kubeconfig)?;
        self.all_work(&[file], username).await.context(kubeconfig)
    }

    /// Requires that both programs are `username` with these files in `KUBECONFIG`.
    async fn all_work(&self, files: &[PathBuf], username: &str) -> Result<()> {
        let files = PathBuf::from(env::join_paths(files)?);
        let cache = format!("--cache-dir={}", self.dir.join("cache").display());
        let review = kubectl(&files, &["auth", "whoami", "-o=json", &cache]).await?;
        let expected = serde_json::from_str::<Value>(&review)?["status"]["userInfo"].take();
        ensure!(expected["username"] == username, "kubectl is {expected}");

        let builder = self
            .fixture
            .informerd()
            .without_kubeconfig()
            .env("KUBECONFIG", files);
        let builder = builder.args([
            "--resource=configmaps",
            "--namespace",
            &self.fixture.namespace,
        ]);
        let served = self
            .fixture
            .serves_kubectl(builder, &["configmaps"], "first")
            .await?;
        assert_eq!(whoami(&served.proxy).await?, expected);
        Ok(())
    }

    fn openssl(&self, arguments: &str) -> Result<String> {
        let mut openssl = Command::new("openssl");
        let output = openssl
            .current_dir(self.dir.join(""))
            .args(arguments.split_whitespace())
            .output()?;
        ensure!(output.status.success(), "{output:?}");
        Ok(String::from_utf8(output.stdout)?)
    }

    fn read(&self, name: &str) -> Result<String> {
        Ok(fs::read_to_string(self.dir.join(name))?)
    }
}

#[tokio::test]
async fn tokens_have_kubectls_precedence() -> Result<()> {
    let files = Files::new().await?;
    files
        .dir
        .write("token", format!("{}\n", files.token(User::Admin)))?;
    let inline = files.token(User::Informerd);
    let failing = json!({"apiVersion": "client.authentication.k8s.io/v1", "interactiveMode": "Never", "command": "false"});
    for (user, username) in [
        (json!({"tokenFile": "token"}), "admin"),
        (json!({"tokenFile": "token", "token": inline}), "admin"),
        (json!({"token": inline, "exec": failing}), "informerd"),
        (
            json!({"token": inline, "as": "someone", "as-groups": ["system:masters"]}),
            "someone",
        ),
    ] {
        files.works(user, json!({}), username).await?;
    }
    Ok(())
}

#[tokio::test]
async fn an_empty_string_is_not_set() -> Result<()> {
    let files = Files::new().await?;
    let user = json!({
        "token": files.token(User::Admin), "tokenFile": "", "username": "", "password": "", "as": "",
        "client-certificate": "", "client-certificate-data": "", "client-key-data": "",
    });
    let cluster = json!({
        "certificate-authority": "ca.crt", "certificate-authority-data": "", "tls-server-name": "", "proxy-url": "",
    });
    files.works(user, cluster, "admin").await
}

#[tokio::test]
async fn files_are_merged_and_unused_entries_ignored() -> Result<()> {
    let files = Files::new().await?;
    let first = json!({
        "current-context": "",
        "users": [
            {"name": "test", "user": {"tokenFile": "token"}},
            {"name": "unused", "user": {"auth-provider": {}, "exec": {"interactiveMode": ""}}},
        ],
        "contexts": [{"name": "unused", "context": {"user": "unused"}}, {"name": "bare"}],
        "clusters": null,
    });
    // A path is relative to the file that has it.
    fs::create_dir(files.dir.join("folder"))?;
    files.dir.write("folder/token", files.token(User::Admin))?;
    let second = files.kubeconfig(json!({"token": files.token(User::Alice)}), json!({}));
    let utf16 = format!("\u{feff}{}", serde_saphyr::to_string(&second)?);
    let paths = [
        files.dir.join("absent"),
        files.dir.write("empty", "")?,
        files.dir.write("folder/first", first.to_string())?,
        files.dir.write(
            "second",
            Vec::from_iter(utf16.encode_utf16().flat_map(u16::to_le_bytes)),
        )?,
    ];
    files.all_work(&paths, "admin").await
}

#[tokio::test]
async fn certificates_and_keys_may_have_any_form() -> Result<()> {
    let files = Files::new().await?;
    files.openssl("genrsa -traditional -out rsa.key 2048")?;
    files.openssl("ecparam -name prime256v1 -genkey -out ec.key")?;
    let wrapped = |pem: &str| {
        let base64 = BASE64_STANDARD.encode(pem).into_bytes();
        String::from_utf8(Vec::from_iter(base64.chunks(76)).join(&b'\n'))
    };
    let authority = json!({"certificate-authority-data": wrapped(&files.read("ca.crt")?)?});
    for key in ["rsa.key", "ec.key"] {
        files.openssl(&format!(
            "req -new -key {key} -subj /O=system:masters/CN=old -out csr"
        ))?;
        // Without extensions, OpenSSL up to 3.1 makes a certificate of version 1.
        let cert = files.openssl("x509 -req -in csr -CA ca.crt -CAkey ca.key -set_serial 1")?;
        let mislabelled = files.read(key)?.replace("RSA PRIVATE KEY", "PRIVATE KEY");
        let user = json!({
            "client-certificate-data": wrapped(&cert)?,
            "client-key-data": wrapped(&mislabelled)?,
            // Beside a certificate, kubectl runs no plugin.
            "exec": {"apiVersion": "client.authentication.k8s.io/v1beta1", "command": "false"},
        });
        files.works(user, authority.clone(), "old").await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_servers_own_certificate_may_be_the_authority_and_is_still_verified() -> Result<()> {
    let files = Files::new().await?;
    let control_plane = files.fixture.control_plane;
    let self_signed = |extensions: &str| {
        let new = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout own.key -subj /CN=gateway";
        let cert = files.openssl(&format!("{new} -addext {extensions}"))?;
        anyhow::Ok(Identity {
            cert,
            key: files.read("own.key")?,
        })
    };
    let loopback = "subjectAltName=IP:127.0.0.1";
    let user = json!({"token": files.token(User::Admin)});
    for identity in [self_signed(loopback)?, control_plane.authority().server()?] {
        let listed = BASE64_STANDARD.encode(&identity.cert);
        let gateway = Gateway::presenting(identity, control_plane, "", "").await?;
        let cluster =
            json!({"server": gateway.kubeconfig.server, "certificate-authority-data": listed});
        files.works(user.clone(), cluster, "admin").await?;
    }

    let mut expired = rcgen::CertificateParams::new(["127.0.0.1".into()])?;
    expired.not_after = rcgen::date_time_ymd(2021, 1, 1);
    let key = rcgen::KeyPair::generate()?;
    let expired = Identity {
        cert: expired.self_signed(&key)?.pem(),
        key: key.serialize_pem(),
    };
    let for_clients = format!("{loopback} -addext extendedKeyUsage=clientAuth");
    for (identity, listed, cause) in [
        (
            self_signed("subjectAltName=DNS:other.test")?,
            None,
            "not valid for name",
        ),
        (self_signed(&for_clients)?, None, "InvalidPurpose"),
        (expired, None, "Expired"),
        (
            self_signed(loopback)?,
            Some(self_signed(loopback)?.cert),
            "invalid peer certificate",
        ),
    ] {
        let listed = listed.unwrap_or(identity.cert.clone());
        let mut gateway = Gateway::presenting(identity, control_plane, "", "").await?;
        gateway.kubeconfig.ca = Some(listed);
        let builder = files
            .fixture
            .informerd()
            .kubeconfig(gateway.kubeconfig.clone());
        builder.run(&["check"]).await?.said(1, cause)?;
        assert_eq!(gateway.ended(&[]), 0);
    }
    Ok(())
}

#[tokio::test]
async fn a_server_without_a_scheme_is_plain_http() -> Result<()> {
    let files = Files::new().await?;
    let inner = files.fixture.serve("configmaps", &[]).await?;
    let cluster = json!({"server": inner.informerd.url().trim_start_matches("http://")});
    files
        .works(json!({"token": "unused"}), cluster, inner.informerd.user())
        .await
}

#[tokio::test]
async fn a_server_without_tls_gets_the_headers_that_kubectl_sends_it() -> Result<()> {
    let files = Files::new().await?;
    let ran = files.dir.join("ran");
    let plugin = json!({"apiVersion": "client.authentication.k8s.io/v1beta1", "command": "touch", "args": [ran]});
    for user in [
        json!({"token": "secret"}),
        json!({"username": "ann", "password": "secret", "as": "bob"}),
        json!({"exec": plugin}),
    ] {
        let server = TcpListener::bind("127.0.0.1:0").await?;
        let url = format!("http://{}", server.local_addr()?);
        let kubeconfig = files.kubeconfig(user, json!({"server": url}));
        let file = files.dir.write("kubeconfig", kubeconfig.to_string())?;
        let identity = async || {
            let mut lines = BufReader::new(server.accept().await?.0).lines();
            let mut headers = Vec::new();
            while let Some(line) = lines.next_line().await?.filter(|it| !it.is_empty()) {
                headers.push(line.to_lowercase());
            }
            headers.retain(|it| it.starts_with("authorization") || it.starts_with("impersonate"));
            anyhow::Ok(headers)
        };
        let expected = tokio::select! {
            headers = identity() => headers?,
            ended = kubectl(&file, &["get", "--raw=/api"]) => anyhow::bail!("{ended:?}"),
        };
        let builder = files.fixture.informerd().without_kubeconfig();
        let _running = builder.env("KUBECONFIG", &file).launch(&["check"])?;
        assert_eq!(with_timeout("a request", identity()).await??, expected);
    }
    assert!(!ran.exists());
    Ok(())
}

#[tokio::test]
async fn an_authority_beside_insecure_skip_tls_verify_is_refused() -> Result<()> {
    let files = Files::new().await?;
    let user = json!({"token": files.token(User::Admin)});
    let kubeconfig = files.kubeconfig(user.clone(), json!({"insecure-skip-tls-verify": true}));
    let file = files.dir.write("kubeconfig", kubeconfig.to_string())?;
    assert!(kubectl(&file, &["get", "--raw=/api"]).await.is_err());
    let builder = files.fixture.informerd().without_kubeconfig();
    let failure = builder.env("KUBECONFIG", file).failure().await?;
    ensure!(failure.contains("remove one of the two"), "{failure}");

    let alone = json!({"insecure-skip-tls-verify": true, "certificate-authority-data": ""});
    files.works(user, alone, "admin").await
}
