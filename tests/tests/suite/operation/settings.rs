//! Flags beat the environment, which beats the file.

use crate::support::{Fixture, Served, whoami};
use anyhow::Result;
use http::Method;
use informerd_tests::{Credentials, Scratch, User};
use serde_json::json;

/// Which of three types are hits.
async fn cached(fixture: &Fixture, served: &Served) -> Result<Vec<&'static str>> {
    let mut cached = Vec::new();
    for resource in ["configmaps", "limitranges", "podtemplates"] {
        if served.same(&fixture.core(resource)).await?.is_hit() {
            cached.push(resource);
        }
    }
    Ok(cached)
}

async fn allows_writes(fixture: &Fixture, served: &Served) -> Result<bool> {
    let answer = served
        .proxy
        .send(Method::DELETE, &fixture.core("pods/absent"), None)
        .await?;
    Ok(answer.status == 404)
}

#[tokio::test]
async fn the_order_of_precedence() -> Result<()> {
    let fixture = Fixture::new().await?;
    let dir = Scratch::new()?;
    let socket = format!("unix:{}", dir.join("socket").display());
    let settings =
        format!("# A comment.\nlisten: {socket}\nresources: [configmaps]\nallowWrites: true\n");
    let file = dir.write("settings.yaml", settings)?;
    let from_file = || fixture.informerd().arg("--config").arg(&file);
    let with_environment = || {
        from_file()
            .env("INFORMERD_RESOURCE", "limitranges,podtemplates")
            .env("INFORMERD_ALLOW_WRITES", "false")
    };

    let served = fixture.start(from_file().without_listen()).await?;
    assert_eq!(served.informerd.url(), socket);
    assert_eq!(cached(&fixture, &served).await?, ["configmaps"]);
    assert!(allows_writes(&fixture, &served).await?);

    let served = fixture.start(with_environment()).await?;
    assert!(served.informerd.url().starts_with("http://127.0.0.1:"));
    assert_eq!(
        cached(&fixture, &served).await?,
        ["limitranges", "podtemplates"]
    );
    assert!(!allows_writes(&fixture, &served).await?);

    let served = fixture
        .start(with_environment().args(["--resource", "podtemplates", "--allow-writes"]))
        .await?;
    assert_eq!(cached(&fixture, &served).await?, ["podtemplates"]);
    served
        .informerd
        .logged(&["WARN", "--resource replaces the file's resources"])
        .await?;
    assert!(allows_writes(&fixture, &served).await?);
    Ok(())
}

#[tokio::test]
async fn the_environment_alone_will_do() -> Result<()> {
    let fixture = Fixture::new().await?;
    let dir = Scratch::new()?;
    let builder = fixture
        .informerd()
        .without_listen()
        .env("INFORMERD_LISTEN", "127.0.0.1:0")
        .env(
            "INFORMERD_CONFIG",
            dir.write("settings.yaml", "resources: [limitranges]")?,
        )
        .env("INFORMERD_ALLOW_WRITES", "true")
        // Kubernetes sets these in every pod of a namespace with a Service called informerd.
        .env("INFORMERD_PORT", "tcp://192.0.2.1:443")
        .env("INFORMERD_PORT_443_TCP_ADDR", "192.0.2.1")
        .env("INFORMERD_SERVICE_HOST", "192.0.2.1")
        .env("INFORMERD_SERVICE_PORT_HTTPS", "443")
        .env("INFORMERD_METRICS_SERVICE_HOST", "192.0.2.2")
        .env("INFORMERD_METRICS_PORT", "tcp://192.0.2.2:80")
        // `informerd status` reads these.
        .env("INFORMERD_SERVER", "http://127.0.0.1:1")
        .env("INFORMERD_TOKEN", "token");
    let served = fixture.start(builder).await?;
    assert!(!served.informerd.log().contains("WARN"));

    assert_eq!(cached(&fixture, &served).await?, ["limitranges"]);
    assert!(allows_writes(&fixture, &served).await?);
    Ok(())
}

#[tokio::test]
async fn a_variable_that_is_no_setting_is_named_without_its_value() -> Result<()> {
    let fixture = Fixture::new().await?;
    let builder = fixture.informerd().env("INFORMERD_RESOURCES", "hidden");
    let informerd = builder.env("INFORMERD_PORT", "8002").start().await?;

    let hint = r#""INFORMERD_RESOURCES" is no setting; did you mean "INFORMERD_RESOURCE"?"#;
    informerd.logged(&["WARN", hint]).await?;
    informerd.logged(&["WARN", "INFORMERD_PORT"]).await?;
    assert!(!informerd.log().contains("hidden"));
    Ok(())
}

#[tokio::test]
async fn a_port_alone_is_loopback_and_on_demand_can_be_turned_off() -> Result<()> {
    let fixture = Fixture::new().await?;
    let builder = fixture.informerd().listen(":0").arg("--on-demand=false");
    let served = fixture.start(builder).await?;

    served.informerd.logged(&["no type is cached"]).await?;
    served
        .forwarded(&fixture.core("configmaps"), "not-cached")
        .await?;
    // Shared mode would not have started on any other address.
    assert!(served.informerd.url().starts_with("http://127.0.0.1:"));
    Ok(())
}

#[tokio::test]
async fn the_kubeconfig_is_found_as_kubectl_finds_it() -> Result<()> {
    let fixture = Fixture::new().await?;
    let control_plane = fixture.control_plane;
    let home = Scratch::new()?;
    std::fs::create_dir(home.join(".kube"))?;
    std::fs::copy(
        control_plane.kubeconfig_file(User::Alice)?,
        home.join(".kube/config"),
    )?;
    let (bobs, carols) = (
        control_plane.kubeconfig_file(User::Bob)?,
        control_plane.kubeconfig_file(User::Carol)?,
    );

    let at_home = || {
        fixture
            .informerd()
            .without_kubeconfig()
            .env("HOME", home.join(""))
    };
    let with_variable = || at_home().env("KUBECONFIG", &bobs);
    let cases = [
        (at_home(), "alice"),
        (with_variable(), "bob"),
        (with_variable().arg("--kubeconfig").arg(carols), "carol"),
    ];
    for (builder, user) in cases {
        assert_eq!(
            whoami(&fixture.start(builder).await?.proxy).await?["username"],
            user
        );
    }
    Ok(())
}

#[tokio::test]
async fn a_context_can_be_chosen() -> Result<()> {
    let fixture = Fixture::new().await?;
    let dir = Scratch::new()?;
    let token = |user| fixture.control_plane.token(user);
    let mut config = fixture
        .control_plane
        .kubeconfig(Credentials::Token(token(User::Alice)))
        .to_json();
    config["users"] =
        json!([config["users"][0], {"name": "bob", "user": {"token": token(User::Bob)}}]);
    config["contexts"] = json!([config["contexts"][0], {"name": "other", "context": {"cluster": "test", "user": "bob"}}]);
    let file = dir.write("kubeconfig", config.to_string())?;

    let builder = fixture
        .informerd()
        .without_kubeconfig()
        .arg("--kubeconfig")
        .arg(file);
    assert_eq!(
        whoami(
            &fixture
                .start(builder.args(["--context", "other"]))
                .await?
                .proxy
        )
        .await?["username"],
        "bob"
    );
    Ok(())
}
