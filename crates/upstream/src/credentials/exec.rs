//! Runs a credential plugin, by the protocol of `client.authentication.k8s.io`.

use super::{kuberc, logins::Logins};
use crate::tls::ClientCertificate;
use informerd_task::run_blocking;
use jiff::Timestamp;
use kube::{
    Config,
    config::{ExecConfig, ExecInteractiveMode},
};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};
use std::{
    io::{self, IsTerminal, Write},
    path::Path,
    process::Stdio,
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};
use tokio::{
    io::AsyncReadExt,
    process::{ChildStderr, Command},
    time::timeout,
};
use tower::BoxError;

/// A plugin gets enough time for a login in a browser.
const RUN_TIMEOUT: Duration = Duration::from_secs(600);
/// A browser that the plugin has started may keep its stderr open after it has ended.
const STDERR_TIMEOUT: Duration = Duration::from_millis(500);
const MAX_OUTPUT: u64 = 1 << 20;
/// How much of the end of stderr goes into an error.
const MAX_MESSAGE: usize = 2048;

static LOGINS: Logins<Arc<Issued>> = Logins::new();

pub(super) struct Issued {
    pub(super) token: Option<String>,
    pub(super) certificate: Option<ClientCertificate>,
    pub(super) expires: Option<SystemTime>,
}

#[derive(Deserialize)]
struct ExecCredential {
    status: Status,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Status {
    token: Option<String>,
    client_certificate_data: Option<String>,
    client_key_data: Option<String>,
    expiration_timestamp: Option<String>,
}

/// The credentials of `plugin`. It runs unless another context with the same settings has got some
/// that still last, and that are not the `old` ones.
pub(super) async fn credentials(
    plugin: &ExecConfig,
    config: &Config,
    old: Option<&Arc<Issued>>,
) -> Result<Arc<Issued>, String> {
    let (asked, cluster) = (Instant::now(), cluster_info(plugin, config));
    let variables = plugin.env.iter().flatten();
    let variables = Vec::from_iter(variables.map(|it| (it.get("name"), it.get("value"))));
    let program = (&plugin.command, &plugin.args, variables, &plugin.drop_env);
    let shared = LOGINS.get(&json!([program, plugin.api_version, cluster]));
    let mut login = shared.lock().await;
    if let Some(issued) = &login.issued
        && issued.expires.is_none_or(|it| it > SystemTime::now())
        && old.is_none_or(|old| !Arc::ptr_eq(old, issued))
    {
        return Ok(issued.clone());
    }
    login.attempt(asked, run(plugin, cluster)).await
}

/// `Cluster` in client-go's `pkg/apis/clientauthentication/v1/types.go`, if the plugin asks for it.
fn cluster_info(plugin: &ExecConfig, config: &Config) -> Option<Value> {
    let mut cluster = json!(plugin.cluster.as_ref()?);
    cluster["disable-compression"] = config.disable_compression.into();
    let members = cluster.as_object_mut()?;
    members.retain(|key, value| key == "config" || *value != false);
    members.entry("config").or_insert(Value::Null);
    Some(cluster)
}

/// An error has the plugin's stderr, and never its stdout, which may hold a token.
async fn run(plugin: &ExecConfig, cluster: Option<Value>) -> Result<Arc<Issued>, String> {
    let name = plugin.command.as_deref();
    let name = name.ok_or("the exec plugin has no command")?;
    let issued = async {
        let wanted = name.to_owned();
        let program = run_blocking(move || kuberc::allowed_program(&wanted)).await?;
        let command = command(&program, plugin, cluster)?;
        let output = timeout(RUN_TIMEOUT, output(command, plugin)).await;
        parse(&output.map_err(|_| "gave no answer in ten minutes")??)
    };
    let issued = issued.await.map(Arc::new);
    issued.map_err(|error| format!("the exec plugin {name} {error}"))
}

async fn output(mut command: Command, plugin: &ExecConfig) -> Result<Vec<u8>, BoxError> {
    let mut child = command.spawn().map_err(|error| {
        let hint = plugin.install_hint.as_deref().unwrap_or_default();
        one_line(&format!("can't be run: {error}. {hint}"))
    })?;
    let (stdout, stderr) = child
        .stdout
        .take()
        .zip(child.stderr.take())
        .expect("both are piped");
    let message = Arc::default();
    let relaying = tokio::spawn(relay(stderr, Arc::clone(&message)));
    let mut output = Vec::new();
    stdout.take(MAX_OUTPUT).read_to_end(&mut output).await?;
    let status = child.wait().await?;
    let _ = timeout(STDERR_TIMEOUT, relaying).await;
    if !status.success() {
        let message = String::from_utf8_lossy(&message.lock()).into_owned();
        return Err(one_line(&format!("ended with {status}. {message}")).into());
    }
    Ok(output)
}

fn command(
    program: &Path,
    plugin: &ExecConfig,
    cluster: Option<Value>,
) -> Result<Command, BoxError> {
    let interactive = match (&plugin.interactive_mode, io::stdin().is_terminal()) {
        (Some(ExecInteractiveMode::Never), _) => false,
        (Some(ExecInteractiveMode::Always), false) => {
            return Err("needs a terminal, since its interactiveMode is Always".into());
        }
        (_, is_terminal) => is_terminal,
    };
    let mut request = json!({
        "apiVersion": plugin.api_version,
        "kind": "ExecCredential",
        "spec": {"interactive": interactive},
    });
    if let Some(cluster) = cluster {
        request["spec"]["cluster"] = cluster;
    }
    let mut command = Command::new(program);
    for variable in plugin.env.iter().flatten() {
        if let Some(name) = variable.get("name") {
            command.env(name, variable.get("value").map_or("", String::as_str));
        }
    }
    for name in plugin.drop_env.iter().flatten() {
        command.env_remove(name);
    }
    command
        .args(plugin.args.iter().flatten())
        .env("KUBERNETES_EXEC_INFO", request.to_string())
        .stdin(if interactive {
            Stdio::inherit()
        } else {
            Stdio::null()
        })
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .kill_on_drop(true);
    Ok(command)
}

/// Shows stderr as it comes, since it may be a prompt or a link to log in at, and keeps its end.
async fn relay(mut stderr: ChildStderr, end: Arc<Mutex<Vec<u8>>>) {
    let mut buffer = [0; MAX_MESSAGE];
    while let Ok(length @ 1..) = stderr.read(&mut buffer).await {
        let text = &buffer[..length];
        if io::stderr().is_terminal() {
            let _ = io::stderr().write_all(text);
        } else {
            let text = one_line(&String::from_utf8_lossy(text));
            tracing::warn!("the exec plugin says: {text}");
        }
        let mut end = end.lock();
        end.extend_from_slice(text);
        let excess = end.len().saturating_sub(MAX_MESSAGE);
        end.drain(..excess);
    }
}

fn one_line(text: &str) -> String {
    let words = text.split(|c: char| c.is_whitespace() || c.is_control());
    Vec::from_iter(words.filter(|word| !word.is_empty())).join(" ")
}

fn parse(output: &[u8]) -> Result<Issued, BoxError> {
    let ExecCredential { status } =
        serde_saphyr::from_slice(output).map_err(|_| "printed no ExecCredential")?;
    let given = |value: Option<String>| value.filter(|it| !it.is_empty());
    let pair = given(status.client_certificate_data).zip(given(status.client_key_data));
    let certificate =
        pair.map(|(chain, key)| ClientCertificate::from_pem(chain.as_bytes(), key.as_bytes()));
    let expires = given(status.expiration_timestamp).map(|it| it.parse::<Timestamp>());
    let expires = expires
        .transpose()
        .map_err(|_| "gave an expirationTimestamp that is no time")?;
    // Go writes the year 1 for a time that is not set.
    let expires = expires.filter(|it| *it >= Timestamp::UNIX_EPOCH);
    let certificate = certificate.transpose();
    let certificate = certificate.map_err(|error| format!("failed: {error}"))?;
    let not_after = certificate.as_ref().map(|it| it.not_after);
    let issued = Issued {
        token: given(status.token),
        certificate,
        expires: expires
            .map(SystemTime::from)
            .into_iter()
            .chain(not_after)
            .min(),
    };
    if issued.token.is_none() && issued.certificate.is_none() {
        return Err("gave neither a token nor a certificate with its key".into());
    }
    Ok(issued)
}
