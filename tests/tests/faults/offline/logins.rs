//! Logins that need the network, and plugins that become another user.

use super::{age, saving, stop};
use crate::support::FaultFixture;
use anyhow::{Result, ensure};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use informerd_tests::{
    Credentials, Informerd, InformerdBuilder, Scratch, User, eventually, wait_for,
};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use std::fs;

/// An exec plugin whose settings stay the same, whatever it does.
struct Plugin<'a> {
    fixture: FaultFixture<'a>,
    dir: Scratch,
}

impl Plugin<'_> {
    async fn new() -> Result<Self> {
        let (fixture, dir) = (FaultFixture::shared().await?, Scratch::new()?);
        fixture.add("private").await?;
        Ok(Self { fixture, dir })
    }

    fn does(&self, script: &str) -> Result<()> {
        let next = self.dir.write("next", script)?;
        Ok(fs::rename(next, self.dir.join("plugin"))?)
    }

    fn gives(&self, user: User, seconds: i64) -> Result<()> {
        let expires = Timestamp::now() + SignedDuration::from_secs(seconds);
        let token = self.fixture.control_plane.token(user);
        let status = json!({"token": token, "expirationTimestamp": expires.to_string()});
        let api_version = "client.authentication.k8s.io/v1";
        let issued = json!({"apiVersion": api_version, "kind": "ExecCredential", "status": status});
        self.does(&format!("echo '{issued}'"))
    }

    fn informerd(&self) -> InformerdBuilder {
        let credentials = Credentials::Exec {
            command: "sh".into(),
            args: vec![self.dir.join("plugin").display().to_string()],
        };
        let kubeconfig = self.fixture.relay.kubeconfig(credentials);
        let builder = self.fixture.caching("configmaps").kubeconfig(kubeconfig);
        saving(builder, &self.dir).arg("--serve-stale=1h")
    }

    async fn serves_stale(&self, informerd: &Informerd) -> Result<()> {
        let response = informerd.client().get(&self.fixture.path).await?;
        age(&response)?;
        ensure!(response.names()? == ["private"]);
        Ok(())
    }

    async fn serves_nothing(&self, builder: InformerdBuilder) -> Result<()> {
        let informerd = builder.spawn().await?;
        let response = informerd.client().get(&self.fixture.path).await?;
        response.code(502)?;
        informerd.logged(&["another user"]).await.map(drop)
    }
}

#[tokio::test]
async fn a_plugin_that_needs_the_network_is_part_of_the_outage() -> Result<()> {
    let plugin = Plugin::new().await?;
    let network = &plugin.fixture.relay.network;
    plugin.gives(User::Informerd, 3600)?;
    stop(plugin.informerd().start().await?, &plugin.dir).await?;

    // While upstream is in reach, a failed login is no outage.
    plugin.does("echo 'please log in' >&2; exit 1")?;
    ensure!(
        plugin
            .informerd()
            .failure()
            .await?
            .contains("please log in")
    );

    network.unplug();
    let other_profile = plugin.informerd().env("AWS_PROFILE", "other");
    plugin.serves_nothing(other_profile).await?;
    plugin.does("while kill -0 $PPID; do sleep 1; done")?;
    plugin
        .serves_stale(&plugin.informerd().start().await?)
        .await?;
    plugin.does("exit 1")?;
    let informerd = plugin.informerd().start().await?;
    plugin.serves_stale(&informerd).await?;

    // The link comes back, and then goes again while the token expires.
    network.mend();
    eventually("a plain hit", || async {
        plugin.gives(User::Informerd, 3)?;
        let response = informerd.client().get(&plugin.fixture.path).await?.hit()?;
        wait_for!(response.header("warning").is_none());
        Ok(())
    })
    .await?;
    plugin.does("exit 7")?;
    network.unplug();
    informerd.logged(&["can't renew", "status: 7"]).await?;
    informerd
        .logged(&["not caching", "the login has failed"])
        .await?;
    plugin.serves_stale(&informerd).await
}

#[tokio::test]
async fn another_user_of_the_same_plugin_never_gets_the_files() -> Result<()> {
    let plugin = Plugin::new().await?;
    let network = &plugin.fixture.relay.network;
    plugin.gives(User::Informerd, 3600)?;
    // Alice will not ask for this type while upstream could refuse it.
    let with_accounts = || plugin.informerd().arg("--resource=serviceaccounts");
    stop(with_accounts().start().await?, &plugin.dir).await?;

    network.unplug();
    plugin.gives(User::Alice, 3600)?;
    plugin.serves_nothing(plugin.informerd()).await?;

    // That has cost the owner nothing. The plugin then becomes Alice while informerd runs.
    plugin.gives(User::Informerd, 3)?;
    let informerd = plugin.informerd().start().await?;
    plugin.serves_stale(&informerd).await?;
    plugin.gives(User::Alice, 3600)?;
    network.mend();
    let client = informerd.client();
    eventually("Alice's rights", || async {
        client.get(&plugin.fixture.path).await?.code(403)
    })
    .await?;
    informerd.logged(&["replacing the files"]).await?;
    informerd.terminate().await?;

    network.unplug();
    plugin.does("exit 1")?;
    let offline = with_accounts().spawn().await?;
    let accounts = plugin.fixture.core("serviceaccounts");
    offline.client().get(&accounts).await?.code(502)?;
    offline
        .logged(&["serviceaccounts", "another user"])
        .await
        .map(drop)
}

#[tokio::test]
async fn an_expired_id_token_still_says_whose_the_files_are() -> Result<()> {
    let plugin = Plugin::new().await?;
    let fixture = &plugin.fixture;
    let accounts = fixture.core("serviceaccounts");
    let named = json!({"metadata": {"name": "reader"}});
    fixture.admin.create(&accounts, &named).await?;
    let subject =
        json!({"kind": "ServiceAccount", "name": "reader", "namespace": fixture.namespace});
    let role = json!({"kind": "ClusterRole", "name": "cluster-admin"});
    let binding = json!({"metadata": {"name": "reader"}, "subjects": [subject], "roleRef": role});
    let bindings = format!(
        "/apis/rbac.authorization.k8s.io/v1/namespaces/{}/rolebindings",
        fixture.namespace
    );
    fixture.admin.create(&bindings, &binding).await?;
    // A service account's token is a JWT that the apiserver accepts, as an id-token is.
    let path = format!("{accounts}/reader/token");
    let issued = fixture.admin.create(&path, &json!({"spec": {}})).await?;
    let token = issued["status"]["token"].as_str().unwrap_or_default();
    let with_token = |token: &str| {
        let mut kubeconfig = fixture.relay.kubeconfig(Credentials::None).to_json();
        kubeconfig["users"][0]["user"] = json!({"auth-provider": {"name": "oidc", "config": {
            "id-token": token,
            "refresh-token": "unspent",
            "client-id": "informerd",
            "idp-issuer-url": kubeconfig["clusters"][0]["cluster"]["server"],
        }}});
        let file = plugin.dir.write("kubeconfig", kubeconfig.to_string())?;
        anyhow::Ok(
            plugin
                .informerd()
                .without_kubeconfig()
                .env("KUBECONFIG", file),
        )
    };
    let online = with_token(token)?.spawn().await?;
    fixture.settle(&online.client()).await?;
    stop(online, &plugin.dir).await?;

    fixture.relay.network.unplug();
    let claims = URL_SAFE_NO_PAD.decode(token.split('.').nth(1).unwrap_or_default())?;
    let claims: Value = serde_json::from_slice(&claims)?;
    let expired = |subject: &Value| {
        let claims = json!({"iss": claims["iss"], "sub": subject, "exp": 1});
        with_token(&format!(
            "e30.{}.",
            URL_SAFE_NO_PAD.encode(claims.to_string())
        ))
    };
    plugin.serves_nothing(expired(&json!("another"))?).await?;
    plugin
        .serves_stale(&expired(&claims["sub"])?.start().await?)
        .await
}
