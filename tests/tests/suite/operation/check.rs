//! `informerd check` and `informerd rbac`.

use crate::support::{Fixture, accept, warm};
use anyhow::Result;
use informerd_tests::{
    Credentials, InformerdBuilder, OrWait, User, eventually, free_port, kubectl,
    rbac::{Account, Grant, rule},
    unique,
};
use serde::Deserialize;
use serde_json::{Value, json};

/// Applies what `informerd rbac` prints to an account without rights, and returns that.
async fn grant_least(
    fixture: &Fixture,
    builder: InformerdBuilder,
    account: &Account,
) -> Result<String> {
    let subject = account.user.trim_start_matches("system:serviceaccount:");
    let printed = builder
        .args(["--service-account", subject])
        .run(&["rbac"])
        .await?;
    let yaml = printed.said(0, "kind: ClusterRole")?.output;
    let file = fixture
        .control_plane
        .scratch()
        .write(&unique("rbac"), &yaml)?;
    kubectl(
        &fixture.control_plane.kubeconfig_file(User::Admin)?,
        &["apply", "-f", &file.to_string_lossy()],
    )
    .await?;
    Ok(yaml)
}

#[tokio::test]
async fn the_printed_role_is_enough_and_holds_nothing_more() -> Result<()> {
    let fixture = Fixture::new().await?;
    let [config_maps, widgets] = fixture.both(&["a"]).await?;
    let (account, crd) = (
        Account::new(&fixture.admin, &fixture.namespace).await?,
        fixture.widgets().await?,
    );
    let kubeconfig = fixture
        .control_plane
        .kubeconfig(Credentials::Token(account.token.clone()));
    let resources = format!("cm,no,{}", crd.resource());
    let configured = || {
        fixture.informerd().kubeconfig(kubeconfig.clone()).args([
            "--auth=caller",
            "--resource",
            &resources,
            "--namespace",
            &fixture.namespace,
        ])
    };

    let before = configured().run(&["check"]).await?;
    let before = before.said(
        1,
        &format!("FAIL  it may not watch configmaps in {}", fixture.namespace),
    )?;
    before
        .said(1, "FAIL  it may not list nodes")?
        .said(1, "informerd rbac")?;

    #[derive(Deserialize)]
    struct Role {
        #[serde(default)]
        rules: Vec<Value>,
    }
    let roles: Vec<Role> =
        serde_saphyr::from_multiple(&grant_least(&fixture, configured(), &account).await?)?;
    let listing = |group: &str, resource: &str| json!({"apiGroups": [group], "resources": [resource], "verbs": ["list", "watch"]});
    let expected = [
        listing("", "nodes"),
        json!({"apiGroups": ["apiextensions.k8s.io"], "resources": ["customresourcedefinitions"], "resourceNames": [crd.resource()], "verbs": ["get"]}),
        listing("apiextensions.k8s.io", "customresourcedefinitions"),
        listing("apiregistration.k8s.io", "apiservices"),
        listing("", "configmaps"),
        listing(&crd.group, "widgets"),
    ];
    assert_eq!(
        Vec::from_iter(roles.into_iter().flat_map(|it| it.rules)),
        expected
    );
    let after = eventually("the role to hold", || async {
        configured()
            .run(&["check"])
            .await?
            .said(0, "ok    all 11 rights")
            .or_wait()
    })
    .await?;
    assert!(!after.output.contains("warn"), "{after:?}");

    let (identity, files) = (
        fixture.control_plane.authority().server()?,
        fixture.control_plane.scratch(),
    );
    let builder = configured()
        .arg("--tls-cert")
        .arg(files.write(&unique("pem"), identity.cert)?);
    let served = fixture
        .start(
            builder
                .arg("--tls-key")
                .arg(files.write(&unique("pem"), identity.key)?),
        )
        .await?;
    let token = format!("Bearer {}", fixture.control_plane.token(User::Admin));
    let both = served
        .with_header("authorization", &token)
        .with_header("accept", accept::TABLE);
    both.hits([
        config_maps,
        widgets,
        "/api/v1/nodes?labelSelector=absent".into(),
    ])
    .await?;
    warm(&both.proxy, "/version").await?;
    assert!(!served.informerd.log().contains("WARN"));
    Ok(())
}

#[tokio::test]
async fn a_presets_role_covers_types_that_come_later() -> Result<()> {
    let fixture = Fixture::new().await?;
    let flags = ["--preset=spark", "--service-topology", "--node-name=n"];
    let yaml = fixture
        .informerd()
        .args(flags)
        .run(&["rbac"])
        .await?
        .said(0, "demands.scaler.palantir.com")?
        .output;
    for resource in [
        "resourcereservations",
        "nodepools",
        "endpointslices",
        "services",
        "nodes",
    ] {
        assert!(
            yaml.contains(&format!("- {resource}\n")),
            "{resource}: {yaml}"
        );
    }
    assert!(
        !yaml.contains("Binding") && !yaml.contains("impersonate") && !yaml.contains('*'),
        "{yaml}"
    );
    Ok(())
}

#[tokio::test]
async fn check_names_each_fault_and_its_fix() -> Result<()> {
    let fixture = Fixture::new().await?;
    let check = async |flags: &[&str]| fixture.informerd().args(flags).run(&["check"]).await;
    check(&["--preset=all"]).await?.said(0, "ok    pods\n")?;
    check(&["--resource=pods,deploymnets"])
        .await?
        .said(1, "did you mean \"deployments\"")?
        .said(1, "ok    pods\n")?;
    check(&["--auth=caller"])
        .await?
        .said(1, "no type is cached")?;
    check(&["--tls-cert=absent", "--tls-key=absent"])
        .await?
        .said(1, "FAIL  the configuration: can't use absent")?;
    check(&["--listen=0.0.0.0:1"])
        .await?
        .said(1, "--auth caller")?;
    let file = fixture.control_plane.scratch().write(
        &unique("config"),
        "resources: [{name: pods, fieldSelector: spec.x=1}]",
    )?;
    check(&["--config", &file.to_string_lossy()])
        .await?
        .said(1, "FAIL  pods: the apiserver refuses its selectors")?;

    let down = fixture
        .informerd()
        .via(format!("https://127.0.0.1:{}", free_port()?));
    down.run(&["check"])
        .await?
        .said(1, "FAIL  the connection to https://127.0.0.1")?;

    let user = unique("limited");
    Grant::new(
        &fixture.admin,
        &user,
        None,
        rule(&["list", "watch", "get"], &["pods"]),
    )
    .await?;
    let limited = fixture
        .informerd_as(&user)?
        .arg("--resource=pods")
        .run(&["check"])
        .await?;
    limited
        .said(
            0,
            "warn  it may not watch apiservices.apiregistration.k8s.io, so discovery is forwarded",
        )
        .map(drop)
}

#[tokio::test]
async fn check_shows_each_setting_with_its_source() -> Result<()> {
    let fixture = Fixture::new().await?;
    let text = "resources: [pods]\nhistory: 1m\nlogLevel: warn\nnamespaces: [no, 12e4567]";
    let file = fixture
        .control_plane
        .scratch()
        .write(&unique("config"), text)?;
    let builder = fixture.informerd().arg("--config").arg(file);
    let builder = builder
        .env("INFORMERD_LOG_LEVEL", "debug")
        .arg("--resource=cm,limits");

    let checked = builder.run(&["check"]).await?;
    let checked = checked
        .said(0, "set   resources: cm,limits (from --resource)\n")?
        .said(0, r#"set   namespaces: ["no","#)?
        .said(0, "warn  the cluster has no namespace 12e4567")?
        .said(0, "set   history: 1m (from the file)\n")?
        .said(0, "set   logLevel: debug (from INFORMERD_LOG_LEVEL)\n")?
        .said(0, "warn  --resource replaces the file's resources\n")?;
    assert!(!checked.output.contains("maxStaleness"), "{checked:?}");
    Ok(())
}

#[tokio::test]
async fn check_fails_for_types_that_fit_the_limit_but_not_the_caches_share() -> Result<()> {
    let fixture = Fixture::new().await?;
    let large = json!({"metadata": {"name": "a"}, "data": {"a": "eHl6".repeat(225_000)}});
    let paths = ["configmaps", "secrets"].map(|plural| fixture.core(plural));
    for path in &paths {
        fixture.admin.create(path, &large).await?;
    }
    let check = async |limit: &str| {
        let flags = [
            "--resource=cm,secrets",
            "-n",
            &fixture.namespace,
            "--memory-limit",
            limit,
        ];
        fixture.informerd().args(flags).run(&["check"]).await
    };

    check("3MB").await?.said(0, "1.8 MB of the 2.0 MB")?;
    check("2.4MB").await?.said(1, "doesn't fit in memory")?;
    for path in &paths {
        fixture.admin.delete(&format!("{path}/a")).await?;
    }
    Ok(())
}

#[tokio::test]
async fn check_judges_a_large_type_by_its_first_pages() -> Result<()> {
    let fixture = Fixture::new().await?;
    let (path, text) = (fixture.core("configmaps"), "a line of text\n".repeat(400));
    let object = |n| json!({"metadata": {"name": format!("n{n}")}, "data": {"a": text}});
    fixture.fill(&path, (0..600).map(object)).await?;
    let file = "resources: [{name: cm, labelSelector: '!absent'}]";
    let file = fixture
        .control_plane
        .scratch()
        .write(&unique("config"), file)?;
    let narrowed = format!("--config={}", file.display());
    for (flags, finding) in [
        (
            ["--resource=cm", "--memory-limit=1GB"],
            "ok    the caches would take about 4.",
        ),
        (
            ["--resource=cm", "--memory-limit=4MB"],
            "they would be compressed to about",
        ),
        ([&*narrowed, "--memory-limit=1GB"], "would take at least 3."),
    ] {
        let builder = fixture.informerd().args(["-n", &fixture.namespace]);
        builder
            .args(flags)
            .run(&["check"])
            .await?
            .said(0, finding)?;
    }
    fixture.admin.delete(&path).await.map(drop)
}

#[tokio::test]
async fn bash_completes_commands_and_flags() -> Result<()> {
    let fixture = Fixture::new().await?;
    let script = fixture
        .informerd()
        .without_kubeconfig()
        .run(&["completions", "bash"])
        .await?
        .said(0, "complete")?
        .output;
    let file = fixture
        .control_plane
        .scratch()
        .write(&unique("completions"), script)?;
    let ask = r#"source "$0"; COMP_WORDS=(informerd serve --adm); COMP_CWORD=2; _informerd informerd --adm serve; echo "${COMPREPLY[@]}""#;
    let output = tokio::process::Command::new("bash")
        .args(["-c", ask])
        .arg(file)
        .output()
        .await?;
    assert_eq!(String::from_utf8(output.stdout)?, "--admin-listen\n");
    Ok(())
}
