use super::{ROUTES, inspecting, install_gateways, name, rows, settled, stage};
use anyhow::Result;
use informerd_tests::{Client, eventually, fixture::Fixture, samples, source::Json, wait_for};
use serde_json::{Value, json};

/// A line for each related object.
fn related(answer: &Value) -> Vec<String> {
    let line = |it: &Value| {
        let line = format!(
            "{} {} {}",
            it["relation"].text(),
            name(it),
            it["via"].texts().join("+")
        );
        line.trim().to_owned()
    };
    answer["items"][0]["related"]
        .items()
        .iter()
        .map(line)
        .collect()
}

/// Each line of `references` is `FROM TO VIA`, and both of its ends must show it.
async fn shows_both_ways(fixture: &Fixture<'_>, client: &Client, references: &str) -> Result<()> {
    for line in references.replace("$NS", &fixture.namespace).trim().lines() {
        let [from, to, via] = Vec::from_iter(line.splitn(3, ' '))[..] else {
            panic!("{line}");
        };
        for (subject, expected) in [
            (from, format!("uses {to} {via}")),
            (to, format!("used-by {from} {via}")),
        ] {
            let answer = settled(client, &inspecting(fixture, subject)).await?;
            let lines = related(&answer);
            assert!(
                lines.contains(&expected),
                "{subject} lacks {expected}: {lines:#?}"
            );
        }
    }
    Ok(())
}

#[tokio::test]
async fn each_reference_shows_from_both_its_ends() -> Result<()> {
    let fixture = Fixture::new().await?;
    install_gateways(&fixture.admin).await?;
    let mut objects = String::from(
        "
- {is: Node/$NS}
- {is: StorageClass/$NS}
- {is: PersistentVolume/$NS, spec: {accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, hostPath: {path: /none}}}
- {is: PersistentVolumeClaim/data, spec: {volumeName: $NS, storageClassName: $NS}}
- {is: ServiceAccount/robot}
- is: Pod/app
  metadata: {labels: {app: app, tier: web}}
  spec:
    nodeName: $NS
    serviceAccountName: robot
    imagePullSecrets: [{name: pull}]
    volumes:
    - {name: a, configMap: {name: mounted}}
    - {name: b, secret: {secretName: mounted}}
    - {name: c, projected: {sources: [{configMap: {name: projected}}, {secret: {name: projected}}]}}
    - {name: d, persistentVolumeClaim: {claimName: data}}
    initContainers:
    - {name: init, image: a, envFrom: [{configMapRef: {name: whole}}, {secretRef: {name: whole}}]}
    containers:
    - name: main
      image: a
      env:
      - {name: A, valueFrom: {configMapKeyRef: {name: key, key: a}}}
      - {name: B, valueFrom: {secretKeyRef: {name: key, key: a}}}
- {is: Service/app, spec: {selector: {app: app}}}
- {is: Service/fallback, spec: {selector: {app: app, tier: other}}}
- {is: PodDisruptionBudget/app, spec: {selector: {matchExpressions: [{key: tier, operator: In, values: [web, db]}, {key: a, operator: DoesNotExist}]}}}
- {is: PodDisruptionBudget/others, spec: {selector: {matchExpressions: [{key: tier, operator: NotIn, values: [web]}]}}}
- {is: NetworkPolicy/all, spec: {podSelector: {}}}
- is: Ingress/door
  spec:
    defaultBackend: {service: {name: fallback, port: {number: 80}}}
    rules: [{http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: app, port: {number: 80}}}}]}}]
    tls: [{secretName: tls}]
- {is: Gateway/gate}
- {is: StatefulSet/db, spec: {serviceName: fallback}}
- {is: Deployment/web}
- {is: CronJob/nightly, spec: {jobTemplate: {spec: {template: {spec: {serviceAccountName: robot}}}}}}
- {is: HorizontalPodAutoscaler/web, spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}}
- {is: HorizontalPodAutoscaler/db, owner: Gateway/gate, spec: {scaleTargetRef: {apiVersion: apps/v1, kind: StatefulSet, name: db}}}
- {is: Secret/pull}
- {is: Secret/tls}",
    );
    let mut references = String::from(
        "
Pod/app Node/$NS node
Pod/app ServiceAccount/robot service account
Pod/app Secret/pull image pull
Pod/app PersistentVolumeClaim/data volume
PersistentVolumeClaim/data PersistentVolume/$NS volume
PersistentVolumeClaim/data StorageClass/$NS class
Service/app Pod/app selector
PodDisruptionBudget/app Pod/app selector
NetworkPolicy/all Pod/app selector
Ingress/door Service/fallback backend
Ingress/door Service/app backend
Ingress/door Secret/tls certificate
StatefulSet/db Service/fallback service name
CronJob/nightly ServiceAccount/robot service account
HorizontalPodAutoscaler/web Deployment/web scale target
HorizontalPodAutoscaler/db StatefulSet/db scale target",
    );
    for (name, via) in [
        ("mounted", "volume"),
        ("projected", "volume"),
        ("whole", "env"),
        ("key", "env"),
    ] {
        for kind in ["ConfigMap", "Secret"] {
            objects += &format!("\n- {{is: {kind}/{name}}}");
            references += &format!("\nPod/app {kind}/{name} {via}");
        }
    }
    for kind in ROUTES {
        let spec = "{parentRefs: [{name: gate}], rules: [{backendRefs: [{name: app}]}]}";
        objects += &format!("\n- {{is: {kind}/way, spec: {spec}}}");
        references += &format!("\n{kind}/way Service/app backend\n{kind}/way Gateway/gate parent");
    }
    stage(&fixture, &objects).await?;
    let served = fixture.serve("secrets", &["--on-demand"]).await?;
    shows_both_ways(&fixture, &served.proxy, &references).await?;

    // What leads to its Services leads to a pod, and a selector that it fails doesn't.
    let lines = related(&settled(&served.proxy, &inspecting(&fixture, "Pod/app")).await?);
    let users = Vec::from_iter(
        lines
            .iter()
            .filter_map(|it| it.strip_prefix("used-by ")?.split(' ').next()),
    );
    let expected = "GRPCRoute/way HTTPRoute/way Ingress/door NetworkPolicy/all PodDisruptionBudget/app \
        Service/app TCPRoute/way TLSRoute/way UDPRoute/way";
    assert_eq!(users.join(" "), expected);
    fixture
        .admin
        .delete(&format!("/api/v1/nodes/{}", fixture.namespace))
        .await
        .map(drop)
}

#[tokio::test]
async fn each_reference_of_a_device_claim_shows_from_both_its_ends() -> Result<()> {
    let fixture = Fixture::new().await?;
    if fixture.control_plane.minor() < 34 {
        return Ok(());
    }
    let objects = "
- {is: DeviceClass/$NS}
- {is: ResourceClaim/shared, spec: {devices: {requests: [{name: a, exactly: {deviceClassName: $NS}}]}}}
- {is: ResourceClaim/made, spec: {devices: {requests: [{name: a, firstAvailable: [{name: b, deviceClassName: $NS}]}]}}}
- {is: ResourceClaimTemplate/each, spec: {spec: {devices: {requests: [{name: a, exactly: {deviceClassName: $NS}}]}}}}
- is: Pod/app
  spec: {resourceClaims: [{name: a, resourceClaimName: shared}, {name: b, resourceClaimTemplateName: each}]}
  status: {resourceClaimStatuses: [{name: b, resourceClaimName: made}]}";
    let references = "
Pod/app ResourceClaim/shared device claim
Pod/app ResourceClaim/made device claim
Pod/app ResourceClaimTemplate/each device claim
ResourceClaim/shared DeviceClass/$NS class
ResourceClaim/made DeviceClass/$NS class
ResourceClaimTemplate/each DeviceClass/$NS class";
    stage(&fixture, objects).await?;
    let informerd = fixture.informerd().start().await?;
    shows_both_ways(&fixture, &informerd.client(), references).await
}

#[tokio::test]
async fn a_workload_has_its_family_its_warnings_and_the_deletion_of_what_it_uses() -> Result<()> {
    let fixture = Fixture::new().await?;
    let spec = "{volumes: [{name: a, configMap: {name: settings}}, {name: b, configMap: {name: extra, optional: true}}, {name: c, secret: {secretName: keys}}]}";
    let objects = "
- {is: ConfigMap/settings}
- {is: ConfigMap/unrelated}
- {is: Widget/shop}
- {is: Deployment/web, owner: Widget/shop, spec: {template: {spec: $SPEC}}}
- {is: ReplicaSet/web-0, owner: Deployment/web, spec: {replicas: 0}, status: {replicas: 0, observedGeneration: 1}}
- {is: ReplicaSet/web-1, owner: Deployment/web}
- {is: Pod/web-1-a, owner: ReplicaSet/web-1, spec: $SPEC, status: $CRASHING}
- {is: Pod/web-1-b, owner: ReplicaSet/web-1, spec: $SPEC, status: $CRASHING}
- {is: Pod/other}
- {is: Event/a, about: Pod/web-1-a, reason: BackOff, message: db1 of web-1-a, lastTimestamp: '2020-01-04T00:00:00Z'}
- {is: Event/b, about: Pod/web-1-b, reason: BackOff, message: db1 of web-1-b, lastTimestamp: '2020-01-03T00:00:00Z'}
- {is: Event/c, about: Pod/web-1-a, reason: BackOff, message: db2 of web-1-a, lastTimestamp: '2020-01-02T00:00:00Z'}
- {is: Event/d, about: Deployment/web, reason: Slow, message: it is slow}
- {is: Event/e, about: Pod/web-1-a, reason: Started, type: Normal}
- {is: Event/f, about: Pod/other, reason: Unrelated}";
    stage(&fixture, &objects.replace("$SPEC", spec)).await?;
    let informerd = fixture.informerd().start().await?;
    let (client, query) = (informerd.client(), inspecting(&fixture, "Deployment/web"));
    let before = &settled(&client, &query).await?["items"][0];
    assert_eq!(
        [&before["state"], &before["reason"]],
        ["Failed", "CrashLoopBackOff"]
    );
    let warnings = [
        "Deployment/web it is slow",
        "Pod/web-1-a db1 of web-1-a",
        "Pod/web-1-a db2 of web-1-a",
    ];
    assert_eq!(rows(&before["events"], &["message"]), warnings);

    let deployment = fixture.path("/apis/apps/v1", "deployments/web");
    let admin = &fixture.admin;
    admin
        .patch(&fixture.core("configmaps/unrelated"), &samples::change())
        .await?;
    admin
        .patch(
            &format!("{deployment}/status"),
            &json!({"status": {"replicas": 2}}),
        )
        .await?;
    admin.delete(&fixture.core("configmaps/settings")).await?;
    let after = eventually("the deletion", || async {
        let answer = settled(&client, &query).await?["items"][0].take();
        wait_for!(answer["related"].named("settings")?["state"] == "Missing");
        Ok(answer)
    });
    let after = after.await?;
    assert_eq!(
        rows(&after["changes"], &["type"]),
        ["ConfigMap/settings DELETED"]
    );
    let expected = [
        "Widget/shop owner Unknown",
        "Pod/web-1-a owned Failed container main keeps ending; 4 restarts",
        "Pod/web-1-b owned Failed container main keeps ending; 4 restarts",
        "ReplicaSet/web-1 owned InProgress",
        "ConfigMap/extra uses Missing it is optional",
        "ConfigMap/settings uses Missing",
        // No cache of Secrets starts by itself.
        "Secret/keys uses Unknown",
    ];
    assert_eq!(
        rows(&after["related"], &["relation", "state", "message"]),
        expected
    );
    let recent = settled(&client, &format!("{query}&since=now")).await?;
    assert_eq!(recent["items"][0]["changes"], json!([]));

    // The top owner stands for all the pods and templates that use an object.
    stage(&fixture, "- {is: ConfigMap/extra}").await?;
    let query = inspecting(&fixture, "ConfigMap/extra");
    let users = eventually("the ConfigMap", || settled(&client, &query));
    assert_eq!(related(&users.await?), ["used-by Widget/shop volume"]);
    Ok(())
}
