//! The kinds that became stable after 1.34, which has them in early versions behind feature gates.

use super::mock::{Mock, promoted};
use crate::support::{Served, accept, array, text, warm};
use anyhow::Result;
use informerd_tests::{
    Client, ControlPlane, eventually, fixture::Fixture, mask, query, same_bytes, wait_for,
};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

const RULES: &str = "/apis/resource.k8s.io/v1alpha3/devicetaintrules";
const BUNDLES: &str = "/apis/certificates.k8s.io/v1beta1/clustertrustbundles";
const POLICIES: &str = "/apis/admissionregistration.k8s.io/v1beta1/mutatingadmissionpolicies";

fn rule(name: &str, seconds_ago: i64) -> Value {
    let added = Timestamp::now() - SignedDuration::from_secs(seconds_ago);
    let added = added.strftime("%FT%TZ").to_string();
    let taint = json!({"key": "example.test/a", "effect": "NoSchedule", "timeAdded": added});
    json!({"metadata": {"name": name}, "spec": {"taint": taint}})
}

/// Waits until the cache has moved both ages of the first rule on, and agrees with the apiserver.
async fn ages_move_on(direct: &Client, proxy: &Client, path: &str) -> Result<()> {
    let [direct, proxy] = [direct, proxy].map(|it| it.with_header("accept", accept::TABLE));
    let cells = |table: Value| {
        let rows = array(&table["rows"])?.iter();
        anyhow::Ok(Vec::from_iter(rows.map(|row| row["cells"].clone())))
    };
    let first = cells(warm(&proxy, path).await?.json()?)?;
    eventually("later ages", || async {
        let found = cells(proxy.get(path).await?.hit()?.json()?)?;
        let expected = cells(direct.read(RULES).await?)?;
        let pairs = array(&found[0])?.iter().zip(array(&first[0])?);
        let moved = pairs.filter(|(now, then)| now != then).count();
        wait_for!(
            moved == 2 && found == expected,
            "{found:?}, not {expected:?}"
        );
        Ok(())
    })
    .await
}

/// One test, since it needs a control plane of its own.
#[tokio::test]
async fn they_have_tables_and_field_selectors() -> Result<()> {
    let control_plane = ControlPlane::builder()
        .version("1.34.3")
        .flag("--feature-gates=DRADeviceTaints=true,ClusterTrustBundle=true,MutatingAdmissionPolicy=true,PodCertificateRequest=true")
        .flag("--runtime-config=resource.k8s.io/v1alpha3=true,certificates.k8s.io/v1beta1=true,certificates.k8s.io/v1alpha1=true,admissionregistration.k8s.io/v1beta1=true")
        .start()
        .await?;
    let fixture = Fixture::on(&control_plane).await?;
    let rules = [rule("a", 200), rule("b", 3 * 86_400), rule("c", -500)];
    fixture.fill(RULES, rules).await?;
    let resources = "devicetaintrules,clustertrustbundles,mutatingadmissionpolicies,mutatingadmissionpolicybindings,podcertificaterequests";
    let served = fixture.serve(resources, &["--protobuf"]).await?;

    // The ages of an alpha version are learned, as those of an unknown kind are.
    ages_move_on(&fixture.admin, &served.proxy, RULES).await?;
    let by_cell = query::with(RULES, "where", "column:Name=a");
    assert_eq!(served.proxy.get(&by_cell).await?.hit()?.names()?, ["a"]);
    served
        .proxy
        .get(&format!("{by_cell}&watch=true"))
        .await?
        .code(400)?;
    as_of_1_37(&fixture).await?;
    other_kinds(&fixture, &served).await?;
    a_doubtful_row_ends_the_hits(&fixture, &served).await
}

async fn as_of_1_37(fixture: &Fixture<'_>) -> Result<()> {
    let mock = Mock::start(fixture.admin.clone()).await?;
    let builder = fixture.informerd().kubeconfig(mock.kubeconfig());
    let informerd = builder.args(["--resource", "devicetaintrules.v1.resource.k8s.io"]);
    let informerd = informerd.start().await?;
    let (client, path) = (informerd.client(), RULES.replace("v1alpha3", "v1"));
    ages_move_on(&fixture.admin, &client, &path).await?;
    let expected = promoted(&fixture.admin.get(RULES).await?.body);
    let found = client.get(&path).await?.hit()?.body;
    same_bytes(&mask::list(&expected), &mask::list(&found))
}

async fn other_kinds(fixture: &Fixture<'_>, served: &Served) -> Result<()> {
    let pem = fixture.control_plane.authority().pem();
    for signer in ["a", "b"] {
        let spec = json!({"signerName": format!("example.test/{signer}"), "trustBundle": pem});
        let metadata = json!({"name": format!("example.test:{signer}:1")});
        let bundle = json!({"metadata": metadata, "spec": spec});
        fixture.admin.create(BUNDLES, &bundle).await?;
    }
    let rule = json!({"apiGroups": ["example.test"], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["none"]});
    let mutation = json!({"patchType": "ApplyConfiguration", "applyConfiguration": {"expression": "Object{}"}});
    let spec = json!({"matchConstraints": {"resourceRules": [rule]}, "mutations": [mutation], "reinvocationPolicy": "Never"});
    let policy = json!({"metadata": {"name": "a"}, "spec": spec});
    fixture.admin.create(POLICIES, &policy).await?;
    let bindings = POLICIES.replace("policies", "policybindings");
    let binding = json!({"metadata": {"name": "a"}, "spec": {"policyName": "a"}});
    fixture.admin.create(&bindings, &binding).await?;
    for path in [BUNDLES, POLICIES, &bindings] {
        served.settle(path).await?;
        served
            .with_header("accept", accept::TABLE)
            .hit(path)
            .await?;
    }

    let by_signer = query::fields(BUNDLES, "spec.signerName=example.test/b");
    let requests = fixture.path(
        "/apis/certificates.k8s.io/v1alpha1",
        "podcertificaterequests",
    );
    let by_pod = query::fields(
        &requests,
        "spec.signerName=a,spec.podName=b,spec.nodeName=c",
    );
    for accept in [accept::JSON, accept::PROTOBUF] {
        let asking = served.with_header("accept", accept);
        asking.settle(BUNDLES).await?;
        assert!(
            asking
                .hit(&by_signer)
                .await?
                .text()
                .contains("example.test:b:1")
        );
        warm(&asking.proxy, &requests).await?;
        asking.hit(&by_pod).await?;
    }
    Ok(())
}

/// This rule's `TimeAdded` reads the same as a value of its own, so it may or may not be an age.
async fn a_doubtful_row_ends_the_hits(fixture: &Fixture<'_>, served: &Served) -> Result<()> {
    let tables = served.proxy.with_header("accept", accept::TABLE);
    let version = fixture.version(RULES).await?;
    let path = format!("{RULES}?watch=true&resourceVersion={version}");
    let mut watch = eventually("a hit", || async { tables.watch(&path).await?.hit() }).await?;
    let mut doubtful = rule("d", 20 * 86_400 + 60);
    doubtful["metadata"]["labels"] = json!({"keep": "20d"});
    fixture.admin.create(RULES, &doubtful).await?;
    assert!(watch.next_change().await?.is_none());

    let mut resumed = tables.watch(&path).await?;
    assert_eq!(resumed.head.forward_reason(), Some("media-type"));
    let event = resumed.event().await?;
    assert_eq!(text(&event.object["rows"][0]["cells"][0])?, "d");
    tables.get(RULES).await?.forwarded("media-type")?;
    served.hit(RULES).await.map(drop)
}
