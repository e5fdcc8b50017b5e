//! `--at` and `informerd at`.

use crate::{
    support::{Printed, Shell, as_admin, owned_by, pod, write_contexts},
    terminal::Terminal,
};
use anyhow::Result;
use informerd_tests::{
    Credentials, Informerd, InformerdBuilder, Kubeconfig, Process, Scratch, User, fixture::Fixture,
    samples, tool, wait_for,
};
use jiff::Timestamp;
use std::{fs, path::Path, process::Command};

/// Both kubectl and informerd's own commands must find the pod of then.
const BOTH: &str = "kubectl get pods -o name; informerd get pods -o name";
const TWICE: &str = "pod/checkout-0\npod/checkout-0\n";

/// A Deployment and its pod `checkout-0`, which were deleted after `then`.
struct Past {
    fixture: Fixture<'static>,
    informerd: Informerd,
    then: Timestamp,
    _record: Scratch,
}

impl Past {
    async fn new(
        edit: impl FnOnce(InformerdBuilder, &Fixture<'_>) -> Result<InformerdBuilder>,
    ) -> Result<Self> {
        let (fixture, record) = (Fixture::new().await?, Scratch::new()?);
        let deployments = fixture.path("/apis/apps/v1", "deployments");
        let checkout = samples::deployment("checkout");
        let checkout = fixture.admin.create(&deployments, &checkout).await?;
        let pods = [owned_by(pod("checkout-0", "a", 0), &checkout)];
        fixture.fill(&fixture.core("pods"), pods).await?;
        let context = ("prod", &*fixture.namespace, as_admin(fixture.control_plane));
        let builder = fixture
            .informerd()
            .without_kubeconfig()
            .env("KUBECONFIG", write_contexts(&record, &[context])?)
            .args(["--resource=deploy,rs,pods,events,ns", "--record"])
            .arg(record.join("record"));
        let informerd = edit(builder, &fixture)?.start().await?;
        let then = Timestamp::now();
        for path in [
            format!("{deployments}/checkout"),
            fixture.core("pods/checkout-0?gracePeriodSeconds=0"),
        ] {
            fixture.admin.delete(&path).await?;
        }
        Ok(Self {
            fixture,
            informerd,
            then,
            _record: record,
        })
    }

    /// `informerd at THEN FLAGS -- bash -ec SCRIPT`, in the shell's home.
    fn command(&self, shell: &Shell, flags: &str, script: &str) -> Result<Command> {
        let mut command = shell.command(Informerd::binary()?);
        command
            .current_dir(shell.home.path())
            .arg("at")
            .arg(self.then.to_string());
        command
            .args(flags.split_whitespace())
            .args(["--", "bash", "-ec", script]);
        Ok(command)
    }

    async fn run(&self, shell: &Shell, flags: &str, script: &str) -> Result<Printed> {
        Printed::by(self.command(shell, flags, script)?).await
    }
}

#[tokio::test]
async fn each_query_reads_a_moment() -> Result<()> {
    let past = Past::new(|it, _| Ok(it)).await?;
    let shell = Shell::of(&past.informerd)?.and("TZ", "IST-5:30");
    let at = async |when: &str, args: &str| {
        let namespace = &past.fixture.namespace;
        shell
            .run(&format!("{args} -n {namespace} --at {when}"))
            .await
    };
    let india = jiff::tz::Offset::from_seconds(19_800)?;
    for when in [
        past.then.to_string(),
        india.to_datetime(past.then).to_string(),
    ] {
        let pods = at(&when, "get pods --where spec.nodeName=a").await?;
        assert_eq!(pods.success()?.words(1), ["NAME", "checkout-0"]);
    }
    let then = past.then.to_string();
    let found = at(&then, "search checkout-0").await?.success()?;
    assert_eq!(found.words(2), ["KIND NAME", "Pod checkout-0"]);
    let tree = at(&then, "tree deploy/checkout").await?.success()?;
    assert!(tree.stdout.contains("└─ Pod/checkout-0"), "{tree:#?}");

    at("1h", "get pods")
        .await?
        .refused("the nearest recorded time is")?;
    at(&then, "get cm").await?.refused("not recorded")?;
    at("1h", "get pods --watch")
        .await?
        .said(2, "cannot be used with")?;
    at("noon", "get pods")
        .await?
        .said(2, "expected a duration")?;
    Ok(())
}

#[tokio::test]
async fn kubectl_sees_the_moment_and_nothing_else() -> Result<()> {
    let past = Past::new(|it, _| Ok(it.arg("--allow-writes"))).await?;
    let shell = Shell::of(&past.informerd)?.with_tools()?;
    let run = async |script: &str| past.run(&shell, "", script).await;

    let both = run(BOTH)
        .await?
        .said(0, &format!("prod as of {}", past.then))?;
    assert_eq!(both.stdout, TWICE);
    let described = run("kubectl describe deploy/checkout").await?.success()?;
    assert!(
        described.stdout.contains("example.test/main:1"),
        "{described:#?}"
    );
    assert_eq!(described.stderr.lines().count(), 1, "{described:#?}");
    run("kubectl create cm a")
        .await?
        .refused("the past can only be read")?;
    run("informerd get pods --at 1s")
        .await?
        .refused("a past moment already")?;
    run("informerd changes --since now")
        .await?
        .refused("earlier than since")?;
    let curl = run("curl -sf $INFORMERD_SERVER/api/v1/pods")
        .await?
        .success()?;
    assert!(curl.stdout.contains("checkout-0"));

    for lost in ["", "/key/informerd/at/2026-01-01T00:00:00Z"] {
        let host = "$(cut -d / -f 1-3 <<<$INFORMERD_SERVER)";
        let answer = run(&format!("curl -s {host}{lost}/api/v1/pods")).await?;
        assert!(answer.success()?.stdout.contains("has lost the path"));
    }

    let files = run("stat -c %a $KUBECONFIG; echo $KUBECONFIG")
        .await?
        .success()?
        .words(1);
    assert_eq!(files[0], "600");
    assert!(!Path::new(&files[1]).exists() && !shell.home.join(".kube").exists());
    Ok(())
}

#[tokio::test]
async fn the_command_decides_the_exit_code_and_gets_the_signals() -> Result<()> {
    let past = Past::new(|it, _| Ok(it)).await?;
    let shell = Shell::of(&past.informerd)?.with_tools()?;
    past.run(&shell, "", "exit 7").await?.said(7, "")?;
    let absent = shell.run(&format!("at {} -- absent", past.then)).await?;
    absent.said(127, "can't run absent")?;
    let early = shell.run("at 1h -- echo ran").await?;
    early.refused("the nearest recorded time is")?;

    let script = "trap 'exit 9' TERM; echo waiting; while sleep 0.1; do :; done";
    let process = Process::spawn(
        &mut past.command(&shell, "", script)?,
        shell.home.join("log"),
    )?;
    let is_waiting = async || {
        wait_for!(process.log().contains("waiting"), "{}", process.log());
        Ok(())
    };
    process.until("the trap", is_waiting).await?;
    process.signal("TERM")?;
    assert_eq!(process.exited().await?.code(), Some(9));
    Ok(())
}

#[tokio::test]
async fn the_command_gets_the_users_trust_and_credentials() -> Result<()> {
    let past = Past::new(|it, fixture| it.for_callers(fixture.control_plane)).await?;
    let (shell, control_plane) = (
        Shell::of(&past.informerd)?.with_tools()?,
        past.fixture.control_plane,
    );
    let identity = control_plane
        .authority()
        .client("operator", "system:masters")?;
    for (name, text) in [
        ("ca", control_plane.authority().pem()),
        ("token", control_plane.token(User::Admin)),
        ("cert", identity.cert),
        ("key", identity.key),
    ] {
        shell.home.write(name, text)?;
    }
    let instance = Kubeconfig {
        server: past.informerd.url().into(),
        ..control_plane.kubeconfig(Credentials::TokenFile("token".into()))
    };
    let contexts = [
        ("present", "default", as_admin(control_plane)),
        ("shared", &past.fixture.namespace, instance),
    ];
    fs::rename(
        write_contexts(&shell.home, &contexts)?,
        shell.home.join("config"),
    )?;
    let script = format!("cd /; {BOTH}; test $(kubectl config get-contexts -o name | wc -l) = 1");
    for flags in [
        "--certificate-authority ca --token-file token",
        "--certificate-authority ca --client-certificate cert --client-key key",
        "--insecure-skip-tls-verify --token-file token",
        "--kubeconfig config --context shared",
    ] {
        assert_eq!(
            past.run(&shell, flags, &script).await?.success()?.stdout,
            TWICE,
            "{flags}"
        );
    }
    let direct = past.run(&shell, "--kubeconfig config", BOTH).await?;
    direct.refused("is no informerd")?;
    Ok(())
}

#[tokio::test]
async fn each_context_keeps_its_name_and_namespace() -> Result<()> {
    const ARN: &str = "arn:aws:eks:eu-west-1:123456789012:cluster/eu";
    let dir = Scratch::new()?;
    let written = dir.join("written");
    let mut past = Past::new(|builder, fixture| {
        let admin = || as_admin(fixture.control_plane);
        let contexts = [
            ("prod", "default", admin()),
            (ARN, &*fixture.namespace, admin()),
        ];
        let builder = builder.env("KUBECONFIG", write_contexts(&dir, &contexts)?);
        Ok(builder
            .args(["--contexts=*", "--write-kubeconfig"])
            .arg(&written))
    })
    .await?;
    // Only the current context is waited for at the start.
    let by_server = Shell::of(&past.informerd)?.with_tools()?;
    by_server
        .run(&format!("search a --context {ARN}"))
        .await?
        .success()?;
    let pods = past.fixture.core("pods");
    past.fixture
        .fill(&pods, [pod("checkout-1", "a", 0)])
        .await?;
    let arrived = async || {
        let found = by_server
            .run(&format!("get pods --context {ARN} -o name"))
            .await?;
        wait_for!(found.stdout == "pod/checkout-1\n", "{found:#?}");
        Ok(Timestamp::now())
    };
    past.then = past.informerd.process().until("the pod", arrived).await?;
    past.fixture
        .admin
        .delete(&format!("{pods}/checkout-1?gracePeriodSeconds=0"))
        .await?;

    let by_kubeconfig = Shell::of(&past.informerd)?
        .with_tools()?
        .and("KUBECONFIG", &written);
    let expected = TWICE.replace('0', "1");
    for shell in [&by_server, &by_kubeconfig] {
        let one = past.run(shell, &format!("--context {ARN}"), BOTH).await?;
        assert_eq!(one.success()?.stdout, expected);
        let script = format!("kubectl config use-context {ARN} >&2; {BOTH}");
        let all = past.run(shell, "--contexts *", &script).await?;
        assert_eq!(all.said(0, "this is prod as of")?.stdout, expected);
    }
    Ok(())
}

#[tokio::test]
async fn an_instance_on_a_unix_socket_serves_moments_too() -> Result<()> {
    let dir = Scratch::new()?;
    let address = format!("unix:{}", dir.join("socket").display());
    let past = Past::new(|it, _| Ok(it.listen(&address))).await?;
    let shell = Shell::of(&past.informerd)?.with_tools()?;
    assert_eq!(past.run(&shell, "", BOTH).await?.success()?.stdout, TWICE);
    let pods = shell
        .run(&format!("get pods -o name --at {}", past.then))
        .await?;
    assert_eq!(pods.success()?.stdout, "pod/checkout-0\n");
    Ok(())
}

#[tokio::test]
async fn k9s_browses_the_moment() -> Result<()> {
    let past = Past::new(|it, _| Ok(it)).await?;
    let shell = Shell::of(&past.informerd)?.with_tools()?;
    // k9s would otherwise ask the internet for its latest version.
    fs::create_dir_all(shell.home.join(".config/k9s"))?;
    let config = "k9s: {skipLatestRevCheck: true, ui: {splashless: true}}";
    shell.home.write(".config/k9s/config.yaml", config)?;
    let mut script = shell.command("script");
    script.env("K9S_LOGS_DIR", shell.home.path());
    let at = format!(
        "exec informerd at {} -- {}",
        past.then,
        tool("k9s")?.display()
    );
    let mut terminal = Terminal::open(script.into(), &at)?;
    terminal.shows("checkout-0").await?;
    terminal
        .shows(&format!("User:    {}", past.then.strftime("%FT%T")))
        .await?;
    terminal.press(":deploy").await?;
    terminal.shows("> deploy").await?;
    terminal.press("\r").await?;
    terminal.shows("UP-TO-DATE").await?;
    terminal.shows("checkout").await.map(drop)
}
