use anyhow::{Context, Result, ensure};
use informerd_tests::{
    ControlPlane, Credentials, Informerd, Kubeconfig, Process, Scratch, User, samples,
    server::{Server, json_response},
    tool, unique, with_timeout,
};
use regex::Regex;
use serde_json::{Value, json};
use std::{
    env,
    ffi::{OsStr, OsString},
    path::PathBuf,
    process::{Command, Output, Stdio},
};

/// Text that would clear the screen, retitle the window and turn the line around.
pub(crate) const UNPRINTABLE: &str = "\u{1b}[2J\u{1b}]0;x\u{7}\u{9b}31m\u{7f}\u{202e}\t\nend";

/// A user's shell, with an empty home.
pub(crate) struct Shell {
    pub(crate) home: Scratch,
    env: Vec<(&'static str, OsString)>,
}

#[derive(Debug)]
pub(crate) struct Printed {
    pub(crate) code: i32,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Shell {
    /// There is no shell without a variable, so that no command goes to the default port.
    pub(crate) fn with(name: &'static str, value: impl AsRef<OsStr>) -> Result<Self> {
        let (home, env) = (Scratch::new()?, Vec::new());
        Ok(Self { home, env }.and(name, value))
    }

    pub(crate) fn of(informerd: &Informerd) -> Result<Self> {
        Self::with("INFORMERD_SERVER", informerd.url())
    }

    pub(crate) fn and(mut self, name: &'static str, value: impl AsRef<OsStr>) -> Self {
        self.env.push((name, value.as_ref().to_owned()));
        self
    }

    /// Puts informerd and kubectl on its path.
    pub(crate) fn with_tools(self) -> Result<Self> {
        let programs = [Informerd::binary()?, tool("kubectl")?];
        let folders = programs
            .iter()
            .filter_map(|it| Some(it.parent()?.to_owned()));
        let path = env::join_paths(folders.chain(env::split_paths(&env::var("PATH")?)))?;
        Ok(self.and("PATH", path))
    }

    pub(crate) fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().env("HOME", self.home.join(""));
        command.envs(self.env.iter().cloned()).stdin(Stdio::null());
        command
    }

    /// Runs informerd with these arguments, which have spaces between them.
    pub(crate) async fn run(&self, args: &str) -> Result<Printed> {
        Printed::by(self.informerd(args)?).await
    }

    pub(crate) async fn run_words(&self, args: &[&str]) -> Result<Printed> {
        let mut command = self.informerd("")?;
        command.args(args);
        Printed::by(command).await
    }

    pub(crate) fn spawn(&self, args: &str) -> Result<Process> {
        Process::spawn(&mut self.informerd(args)?, self.home.join(unique("log")))
    }

    /// Runs informerd into a pipe that nobody reads any more.
    pub(crate) async fn run_into_closed_pipe(&self, args: &str) -> Result<Printed> {
        let (reader, writer) = std::io::pipe()?;
        drop(reader);
        let mut command = tokio::process::Command::from(self.informerd(args)?);
        let child = command
            .stdout(writer)
            .stderr(Stdio::piped())
            .kill_on_drop(true);
        Printed::of(with_timeout(args, child.spawn()?.wait_with_output()).await??)
    }

    fn informerd(&self, args: &str) -> Result<Command> {
        let mut command = self.command(Informerd::binary()?);
        command.args(args.split_whitespace());
        Ok(command)
    }
}

impl Printed {
    pub(crate) async fn by(command: Command) -> Result<Self> {
        let what = format!("{command:?}");
        let output = tokio::process::Command::from(command)
            .kill_on_drop(true)
            .output();
        Self::of(with_timeout(&what, output).await??)
    }

    fn of(output: Output) -> Result<Self> {
        Ok(Self {
            code: output.status.code().context("a signal ended it")?,
            stdout: String::from_utf8(output.stdout)?,
            stderr: String::from_utf8(output.stderr)?,
        })
    }

    pub(crate) fn success(self) -> Result<Self> {
        self.said(0, "")
    }

    /// Fails unless it exited with `code`, and has `text` on stderr.
    pub(crate) fn said(self, code: i32, text: &str) -> Result<Self> {
        ensure!(
            self.code == code && self.stderr.contains(text),
            "expected {code} and {text:?}, found {self:#?}"
        );
        Ok(self)
    }

    /// Fails unless it has failed with `text`, and printed no answer.
    pub(crate) fn refused(self, text: &str) -> Result<Self> {
        ensure!(self.stdout.is_empty(), "{self:#?}");
        self.said(1, text)
    }

    pub(crate) fn json(&self) -> Result<Value> {
        serde_json::from_str(&self.stdout).with_context(|| format!("{self:#?}"))
    }

    /// The first `count` words of each line.
    pub(crate) fn words(&self, count: usize) -> Vec<String> {
        words(&self.stdout, count)
    }

    /// Fails if a terminal would act on any of the output.
    pub(crate) fn plain(self) -> Result<Self> {
        let acts = |c: char| (c.is_control() && c != '\n') || c == '\u{202e}';
        let all = [&*self.stdout, &self.stderr].concat();
        ensure!(!all.contains(acts) && !all.contains("\nend"), "{self:#?}");
        Ok(self)
    }
}

pub(crate) fn words(text: &str, count: usize) -> Vec<String> {
    let first = |line: &str| Vec::from_iter(line.split_whitespace().take(count)).join(" ");
    text.lines().map(first).collect()
}

/// Makes each age `0s`. Where a gap follows, the columns stay where they are.
pub(crate) fn without_ages(text: &str) -> String {
    let age = Regex::new(r"(?m)\b(\d+[smhd])+( +|$)").expect("it is valid");
    let mask = |found: &regex::Captures<'_>| match found[2].is_empty() {
        true => "0s".to_owned(),
        false => format!("{:width$}", "0s", width = found[0].len()),
    };
    age.replace_all(text, mask).into_owned()
}

pub(crate) fn without_times(text: &str) -> String {
    let time = Regex::new(r"\d{4}-\d\d-\d\dT[\d:.]+Z").expect("it is valid");
    time.replace_all(text, "TIME").into_owned()
}

/// A running pod with the label `app`, which is its name up to the first dash.
pub(crate) fn pod(name: &str, node: &str, restarts: u32) -> Value {
    let mut pod = samples::pod(name, json!({"app": name.split('-').next()}));
    pod["spec"]["nodeName"] = node.into();
    let container =
        json!({"name": "main", "ready": true, "restartCount": restarts, "state": {"running": {}}});
    pod["status"] = json!({"phase": "Running", "containerStatuses": [container]});
    pod
}

pub(crate) fn owned_by(mut object: Value, owner: &Value) -> Value {
    object["metadata"]["ownerReferences"] = json!([{
        "apiVersion": owner["apiVersion"],
        "kind": owner["kind"],
        "name": owner["metadata"]["name"],
        "uid": owner["metadata"]["uid"],
    }]);
    object
}

/// Writes a kubeconfig with these contexts: a name, a namespace, and the one context of another
/// kubeconfig. The first is the current one.
pub(crate) fn write_contexts(
    dir: &Scratch,
    contexts: &[(&str, &str, Kubeconfig)],
) -> Result<PathBuf> {
    let each = |entry: &dyn Fn(&str, &str, Value) -> Value| {
        let entries = contexts
            .iter()
            .map(|(name, namespace, it)| entry(name, namespace, it.to_json()));
        Vec::from_iter(entries)
    };
    let file = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": contexts[0].0,
        "clusters": each(&|name, _, it| json!({"name": name, "cluster": it["clusters"][0]["cluster"]})),
        "users": each(&|name, _, it| json!({"name": name, "user": it["users"][0]["user"]})),
        "contexts": each(&|name, namespace, _| {
            json!({"name": name, "context": {"cluster": name, "user": name, "namespace": namespace}})
        }),
    });
    dir.write(&unique("kubeconfig"), file.to_string())
}

pub(crate) fn as_admin(control_plane: &ControlPlane) -> Kubeconfig {
    control_plane.kubeconfig(Credentials::Token(control_plane.token(User::Admin)))
}

/// An instance from before queries and contexts, in front of a cluster that has only pods and no
/// Tables. `pods` gives their list or a watch's one event, for a query string.
pub(crate) async fn old_instance(pods: fn(&str) -> Value) -> Result<(Server, Shell)> {
    let server = Server::start(move |request| async move {
        let no_page = "informerd: there is no such page";
        let (code, body) = match request.uri().path() {
            "/api" => (200, json!({"versions": ["v1"]})),
            "/apis" => (200, json!({})),
            "/api/v1" => (
                200,
                json!({"resources": [{"name": "pods", "kind": "Pod", "namespaced": true}]}),
            ),
            "/api/v1/namespaces/default/pods" => {
                (200, pods(request.uri().query().unwrap_or_default()))
            }
            _ => (
                404,
                json!({"kind": "Status", "apiVersion": "v1", "message": no_page}),
            ),
        };
        let mut response = json_response(code, &body)?;
        let forwarded = "informerd; fwd=request; detail=unknown-parameter";
        response
            .headers_mut()
            .insert("cache-status", forwarded.parse()?);
        Ok(response)
    })
    .await?;
    let shell = Shell::with("INFORMERD_SERVER", format!("127.0.0.1:{}", server.port))?;
    let authority = shell.home.write("ca", &server.ca)?;
    Ok((
        server,
        shell.and("INFORMERD_CERTIFICATE_AUTHORITY", authority),
    ))
}
