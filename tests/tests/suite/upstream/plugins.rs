//! How often an exec plugin runs, and who gets to see what it says.

use crate::support::{Fixture, whoami};
use anyhow::{Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use futures_util::future::try_join_all;
use informerd_tests::{
    Client, Credentials, Informerd, InformerdBuilder, Scratch, User, eventually, kubectl, wait_for,
    with_timeout,
};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use std::{fs, time::Instant};
use tokio::process::Command;

/// Notes each run, and prints the file `credential` if there is one.
const SCRIPT: &str = r#"cd "$0"; printf "%s\n" "$KUBERNETES_EXEC_INFO" >> runs
    cat credential 2>/dev/null || { echo secret-output; echo 'Your login has expired.' >&2; exit 3; }"#;

struct Plugin {
    fixture: Fixture,
    dir: Scratch,
}

impl Plugin {
    async fn new() -> Result<Self> {
        Ok(Self {
            fixture: Fixture::new().await?,
            dir: Scratch::new()?,
        })
    }

    fn gives(&self, mut status: Value, seconds: i64) -> Result<()> {
        let expires = Timestamp::now() + SignedDuration::from_secs(seconds);
        status["expirationTimestamp"] = expires.to_string().into();
        let credential = json!({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": status});
        Ok(fs::rename(
            self.dir.write("next", credential.to_string())?,
            self.dir.join("credential"),
        )?)
    }

    fn gives_token(&self, seconds: i64) -> Result<()> {
        self.gives(
            json!({"token": self.fixture.control_plane.token(User::Informerd)}),
            seconds,
        )
    }

    fn runs(&self) -> Result<Vec<Value>> {
        let runs = fs::read_to_string(self.dir.join("runs"))?;
        let runs = serde_json::Deserializer::from_str(&runs).into_iter();
        Ok(runs.collect::<Result<_, _>>()?)
    }

    /// Writes the kubeconfig, with these further settings of the plugin.
    fn informerd(&self, settings: Value) -> Result<InformerdBuilder> {
        self.informerd_with(&self.kubeconfig(settings))
    }

    fn kubeconfig(&self, settings: Value) -> Value {
        let args = ["-c", SCRIPT, &self.dir.join("").to_string_lossy()]
            .map(String::from)
            .to_vec();
        let credentials = Credentials::Exec {
            command: "sh".into(),
            args,
        };
        let mut kubeconfig = self.fixture.control_plane.kubeconfig(credentials).to_json();
        let exec = &mut kubeconfig["users"][0]["user"]["exec"];
        *exec = crate::support::merged(exec.take(), settings);
        kubeconfig
    }

    fn informerd_with(&self, kubeconfig: &Value) -> Result<InformerdBuilder> {
        let file = self.dir.write("kubeconfig", kubeconfig.to_string())?;
        Ok(self
            .fixture
            .informerd()
            .without_kubeconfig()
            .env("KUBECONFIG", file)
            .arg("--resource=configmaps"))
    }
}

async fn twenty_at_once(client: &Client) -> Result<Value> {
    let mut users = try_join_all((0..20).map(|_| whoami(client))).await?;
    Ok(users.swap_remove(0)["username"].take())
}

#[tokio::test]
async fn it_runs_once_for_each_credential() -> Result<()> {
    let plugin = Plugin::new().await?;
    plugin.fixture.config_maps(&["first"]).await?;
    plugin.gives_token(55)?;
    let builder = plugin.informerd(json!({}))?;
    let served = plugin
        .fixture
        .serves_kubectl(builder, &["configmaps"], "first")
        .await?;
    assert_eq!(twenty_at_once(&served.proxy).await?, "informerd");
    assert_eq!(plugin.runs()?.len(), 1);
    Ok(())
}

#[tokio::test]
async fn its_certificate_is_replaced_when_it_expires() -> Result<()> {
    let plugin = Plugin::new().await?;
    let gives = |user, seconds| {
        let identity = plugin
            .fixture
            .control_plane
            .authority()
            .client(user, "system:masters")?;
        plugin.gives(
            json!({"clientCertificateData": identity.cert, "clientKeyData": identity.key}),
            seconds,
        )
    };
    gives("old", 5)?;
    let informerd = plugin.informerd(json!({}))?.spawn().await?;
    gives("new", 3600)?;
    let client = informerd.client();
    eventually("the new certificate", || async {
        wait_for!(twenty_at_once(&client).await? == "new", "it is the old one");
        Ok(())
    })
    .await?;
    assert_eq!(plugin.runs()?.len(), 2);
    Ok(())
}

#[tokio::test]
async fn a_failure_is_told_and_backed_off_from() -> Result<()> {
    let plugin = Plugin::new().await?;
    plugin.gives_token(-1)?;
    let informerd = plugin.informerd(json!({}))?.spawn().await?;
    fs::remove_file(plugin.dir.join("credential"))?;
    let client = informerd.client();
    let told = || async {
        let response = client.get("/api/v1/nodes").await?.code(502)?;
        wait_for!(
            response
                .text()
                .contains("ended with exit status: 3. Your login has expired."),
            "{response}"
        );
        ensure!(!response.text().contains("secret-output"), "{response}");
        Ok(())
    };
    eventually("the plugin's message", told).await?;
    let (started, before) = (Instant::now(), plugin.runs()?.len());
    for _ in 0..50 {
        told().await?;
    }
    assert!(plugin.runs()?.len() - before <= 1 + started.elapsed().as_secs() as usize / 2);
    informerd.logged(&["Your login has expired."]).await?;
    assert!(!informerd.log().contains("secret-output"));

    plugin.gives_token(3600)?;
    eventually("a new login", || whoami(&client))
        .await
        .map(drop)
}

#[tokio::test]
async fn a_caller_is_not_told_what_it_says() -> Result<()> {
    let plugin = Plugin::new().await?;
    let control_plane = plugin.fixture.control_plane;
    plugin.gives_token(-1)?;
    let informerd = plugin
        .informerd(json!({}))?
        .for_callers(control_plane)?
        .start()
        .await?;
    let client = Client::builder(informerd.url()).trust(control_plane.authority().pem());
    let client = client
        .identity(
            control_plane
                .authority()
                .client("caller", "system:masters")?,
        )
        .build()?;
    eventually("a first answer", || client.read("/api/v1/nodes")).await?;
    fs::remove_file(plugin.dir.join("credential"))?;
    let response = eventually("a failure", || async {
        client.get("/api/v1/nodes").await?.code(502)
    })
    .await?;
    assert!(
        response.text().contains("its log has the cause"),
        "{response}"
    );
    informerd
        .logged(&["Your login has expired."])
        .await
        .map(drop)
}

#[tokio::test]
async fn a_plugin_that_cannot_work_stops_the_start_with_the_cause() -> Result<()> {
    let plugin = Plugin::new().await?;
    for (settings, cause) in [
        (
            json!({"command": "absent-login", "installHint": "Install it\nwith apt."}),
            "Install it with apt.",
        ),
        (json!({"interactiveMode": "Always"}), "needs a terminal"),
        (json!({}), "Your login has expired."),
    ] {
        let message = plugin.informerd(settings)?.failure().await?;
        assert!(
            message.contains(cause) && !message.contains("secret-output"),
            "{message}"
        );
    }
    Ok(())
}

#[tokio::test]
async fn it_is_interactive_only_on_a_terminal() -> Result<()> {
    let plugin = Plugin::new().await?;
    plugin.gives_token(3600)?;
    let builder = plugin.informerd(json!({"interactiveMode": "IfAvailable"}))?;
    builder
        .run(&["check"])
        .await?
        .said(0, "Nothing is in the way")?;
    let on_terminal = Command::new("python3")
        .args(["-c", "import pty, sys; pty.spawn(sys.argv[1:])"])
        .arg(Informerd::binary()?)
        .args(["check", "--kubeconfig"])
        .arg(plugin.dir.join("kubeconfig"))
        .output();
    with_timeout("informerd on a terminal", on_terminal).await??;
    let runs = plugin.runs()?;
    let interactive: Vec<_> = runs.iter().map(|run| &run["spec"]["interactive"]).collect();
    assert_eq!(interactive, [false, true]);
    Ok(())
}

#[tokio::test]
async fn contexts_of_one_user_share_its_runs() -> Result<()> {
    let plugin = Plugin::new().await?;
    let mut kubeconfig = plugin.kubeconfig(json!({}));
    let names = ["a", "b", "c", "d", "e"];
    let context = |name| json!({"name": name, "context": {"cluster": "test", "user": "test"}});
    kubeconfig["contexts"] = names.map(context).into();
    let builder = plugin.informerd_with(&kubeconfig)?.arg("--contexts=*");
    let informerd = builder.start().await?;
    let client = informerd.client();
    let all_at_once = async |names: &[&str]| {
        let ask = async |name| client.read(&format!("/clusters/{name}/api/v1/nodes")).await;
        try_join_all(names.iter().map(ask)).await.map(drop)
    };

    plugin.gives_token(3600)?;
    all_at_once(&names[..4]).await?;
    all_at_once(&names).await?;
    assert_eq!(plugin.runs()?.len(), 1);
    Ok(())
}

#[tokio::test]
async fn it_is_told_what_kubectl_tells_it() -> Result<()> {
    let plugin = Plugin::new().await?;
    plugin.gives_token(3600)?;
    let authority = plugin.fixture.control_plane.authority().pem();
    let extension =
        json!({"name": "client.authentication.k8s.io/exec", "extension": {"a": [1, ""]}});
    for cluster in [
        json!({"insecure-skip-tls-verify": false}),
        json!({
            "certificate-authority-data": BASE64_STANDARD.encode(authority.trim_end()),
            "disable-compression": true,
            "tls-server-name": "localhost",
            "extensions": [extension],
        }),
    ] {
        let mut kubeconfig = plugin.kubeconfig(json!({"provideClusterInfo": true}));
        let own = &mut kubeconfig["clusters"][0]["cluster"];
        *own = crate::support::merged(own.take(), cluster);
        let _informerd = plugin.informerd_with(&kubeconfig)?.spawn().await?;
        kubectl(&plugin.dir.join("kubeconfig"), &["get", "--raw=/api"]).await?;
        let runs = plugin.runs()?;
        assert_eq!((runs.len(), &runs[0]), (2, &runs[1]));
        fs::remove_file(plugin.dir.join("runs"))?;
    }
    Ok(())
}

#[tokio::test]
async fn it_runs_only_if_kuberc_allows_that() -> Result<()> {
    const REFUSAL: &str = "is not allowed by the credentialPluginPolicy";
    let plugin = Plugin::new().await?;
    plugin.gives_token(3600)?;
    let head =
        "apiVersion: kubectl.config.k8s.io/v1beta1\nkind: Preference\ncredentialPluginPolicy";
    let allowing = |command| {
        let text =
            format!("{head}: Allowlist\ncredentialPluginAllowlist: [{{command: {command}}}]");
        plugin.dir.write(command, text)
    };
    fs::create_dir(plugin.dir.join(".kube"))?;
    plugin
        .dir
        .write(".kube/kuberc", format!("{head}: DenyAll"))?;
    let with = |kuberc: &std::path::Path| {
        let builder = plugin
            .informerd(json!({}))?
            .env("HOME", plugin.dir.join(""));
        anyhow::Ok(builder.env("KUBERC", kuberc))
    };
    for (kuberc, cause) in [
        ("".into(), REFUSAL),
        (allowing("ls")?, REFUSAL),
        (plugin.dir.join("absent"), "absent can't be used"),
    ] {
        let run = with(&kuberc)?.args(["--", "true"]);
        run.run(&["run"]).await?.said(1, cause)?;
    }
    assert!(!plugin.dir.join("runs").exists());
    for kuberc in ["off".into(), allowing("sh")?] {
        let run = with(&kuberc)?.args(["--", "true"]);
        run.run(&["run"]).await?.said(0, "")?;
    }
    assert_eq!(plugin.runs()?.len(), 2);
    Ok(())
}
