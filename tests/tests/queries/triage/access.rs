//! Neither route shows what its caller may not list.

use super::{GATEWAYS, inspecting, install_gateways, rows, settled, stage};
use crate::support::skipped;
use anyhow::Result;
use informerd_tests::{
    Scratch, eventually,
    fixture::{Credential, Fixture},
    rbac::Grant,
    source::Json,
    wait_for,
};
use jiff::Timestamp;
use serde_json::json;

#[tokio::test]
async fn a_caller_learns_nothing_of_other_types_and_namespaces() -> Result<()> {
    let (fixture, record) = (Fixture::new().await?, Scratch::new()?);
    let neighbour = Fixture::on(fixture.control_plane).await?;
    install_gateways(&fixture.admin).await?;
    let (here, there) = (&fixture.namespace, &neighbour.namespace);
    // All that the caller must not see says "private".
    let ours = "
- {is: Node/$NS, status: {conditions: [{type: Ready, status: 'False', message: private}]}}
- {is: ConfigMap/present}
- {is: Deployment/private}
- {is: ReplicaSet/web-1, owner: Deployment/private, status: {replicas: 0, conditions: [{type: ReplicaFailure, status: 'True', message: private}]}}
- is: Pod/web-1-a
  owner: ReplicaSet/web-1
  spec: {nodeName: $NS, volumes: [{name: a, configMap: {name: present}}, {name: b, configMap: {name: absent}}]}
  status: $CRASHING
- {is: Event/a, about: Pod/web-1-a, reason: Unhealthy, message: private}
- {is: Service/web}
- {is: HTTPRoute/out, spec: {rules: [{backendRefs: [{name: present, namespace: $THERE}, {name: absent, namespace: $THERE}]}]}}";
    let theirs = "
- {is: Service/present, spec: {selector: {private: private}}}
- {is: Pod/private, spec: {nodeName: $HERE}, status: $CRASHING}
- {is: HTTPRoute/private, spec: {rules: [{backendRefs: [{name: web, namespace: $HERE}]}]}}";
    stage(&fixture, &ours.replace("$THERE", there)).await?;
    stage(&neighbour, &theirs.replace("$HERE", here)).await?;
    let builder = fixture
        .informerd()
        .arg("--record")
        .arg(record.join("record"));
    let served = fixture
        .for_callers(builder, "pods,svc,httproutes,nodes,cm,rs,deploy,events")
        .await?;
    let account = fixture.account().await?;
    let rule = json!({"apiGroups": ["", GATEWAYS], "resources": ["pods", "services", "httproutes"], "verbs": ["list"]});
    Grant::new(&fixture.admin, &account.user, Some(here), rule).await?;
    let url = served.informerd.url();
    let client = fixture.client(url, &Credential::Token(account.token))?;
    let admin = fixture.client(url, &fixture.certificate("root", "system:masters")?)?;
    let node = format!("/api/v1/nodes/{here}");
    for path in [
        &fixture.core("configmaps/present"),
        &neighbour.core("services/present"),
        &node,
    ] {
        fixture.label(path, "private", "private").await?;
    }
    let pod = inspecting(&fixture, "Pod/web-1-a");
    eventually("the changes", || async {
        let all = &settled(&admin, &pod).await?["items"][0];
        wait_for!(all["changes"].items().len() == 2, "{all:#}");
        assert_eq!(rows(&all["events"], &["message"]), ["Pod/web-1-a private"]);
        let changes = settled(&admin, &format!("changes?types=svc&namespace={there}")).await?;
        wait_for!(changes["items"].items().len() == 1);
        Ok(())
    })
    .await?;

    for at in [String::new(), format!("at/{}/informerd/", Timestamp::now())] {
        let ask = async |query: &str| {
            let answer = settled(&client, &format!("{at}{query}")).await?;
            assert!(!answer.to_string().contains("private"), "{answer:#}");
            assert!(
                skipped(&answer).contains(&"events forbidden".into()),
                "{answer:#}"
            );
            anyhow::Ok(answer)
        };
        let problems = ask(&format!("problems?namespace={here}")).await?;
        assert_eq!(
            rows(&problems["items"], &["reason"]),
            ["ReplicaSet/web-1 CrashLoopBackOff"]
        );
        let of_pod = [
            "ReplicaSet/web-1",
            "ConfigMap/absent",
            "ConfigMap/present",
            &format!("Node/{here}"),
        ];
        for (subject, named) in [
            ("Pod/web-1-a", &of_pod[..]),
            ("HTTPRoute/out", &["Service/absent", "Service/present"]),
            ("Service/web", &[]),
        ] {
            let answer = &ask(&inspecting(&fixture, subject)).await?["items"][0];
            let unknown = Vec::from_iter(named.iter().map(|it| format!("{it} Unknown")));
            assert_eq!(rows(&answer["related"], &["state"]), unknown);
            assert_eq!([&answer["events"], &answer["changes"]], [&json!([]); 2]);
        }
        for query in [
            "problems".into(),
            format!("problems?namespace={there}"),
            inspecting(&neighbour, "Pod/private"),
            inspecting(&neighbour, "Pod/absent"),
            inspecting(&fixture, "ConfigMap/present"),
            inspecting(&fixture, "ConfigMap/absent"),
            inspecting(&fixture, &format!("Node/{here}")),
        ] {
            let path = format!("/informerd/{at}{query}");
            client.get(&path).await?.code(403)?;
            fixture
                .client(url, &Credential::None)?
                .get(&path)
                .await?
                .code(403)?;
        }
    }

    // The right to list nodes shows none of the pods on them.
    let auditor = fixture.account().await?;
    fixture
        .grant(&auditor.user, &["list"], "nodes", None)
        .await?;
    let auditor = fixture.client(url, &Credential::Token(auditor.token))?;
    let answer = settled(&auditor, &format!("inspect?type=nodes&name={here}")).await?;
    assert_eq!(answer["items"][0]["related"], json!([]));
    fixture.admin.delete(&node).await.map(drop)
}

#[tokio::test]
async fn a_secret_shows_that_it_exists_and_has_changed_but_no_value() -> Result<()> {
    let fixture = Fixture::new().await?;
    let objects = "
- {is: Secret/keys, stringData: {password: swordfish}, metadata: {annotations: {kubectl.kubernetes.io/last-applied-configuration: swordfish}}}
- {is: Secret/old, stringData: {password: swordfish}}
- {is: Pod/app, spec: {imagePullSecrets: [{name: keys}, {name: old}]}}";
    stage(&fixture, objects).await?;
    let served = fixture.serve("secrets,pods", &[]).await?;
    let change = json!({"stringData": {"password": "swordfish2"}});
    fixture
        .admin
        .patch(&fixture.core("secrets/keys"), &change)
        .await?;
    fixture.admin.delete(&fixture.core("secrets/old")).await?;
    let pod = inspecting(&fixture, "Pod/app");
    eventually("both changes", || async {
        let answer = &settled(&served.proxy, &pod).await?["items"][0];
        let changes = rows(&answer["changes"], &["type"]);
        wait_for!(
            changes == ["Secret/old DELETED", "Secret/keys MODIFIED"],
            "{answer:#}"
        );
        wait_for!(
            rows(&answer["related"], &["state"]) == ["Secret/old Missing", "Secret/keys Current"]
        );
        Ok(())
    })
    .await?;
    let secret = inspecting(&fixture, "Secret/keys");
    let problems = format!("problems?types=secrets&namespace={}", fixture.namespace);
    for query in [&pod, &secret, &problems] {
        let answer = settled(&served.proxy, query).await?.to_string();
        assert!(
            !answer.contains("swordfish") && !answer.contains("c3dvcmRmaXNo"),
            "{answer}"
        );
    }

    // An instance that doesn't name Secrets says the same of one that exists and one that doesn't.
    let informerd = fixture.informerd().start().await?;
    let answer = &settled(&informerd.client(), &pod).await?["items"][0];
    assert_eq!(
        rows(&answer["related"], &["state"]),
        ["Secret/keys Unknown", "Secret/old Unknown"]
    );
    informerd
        .client()
        .get(&format!("/informerd/{secret}"))
        .await?
        .code(400)?;
    Ok(())
}
