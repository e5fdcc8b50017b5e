//! Paths and orders, with kubectl as the oracle.

use crate::support::{Printed, Shell};
use anyhow::{Context, Result};
use informerd_tests::{User, array, fixture::Fixture, kubectl, query, text};
use serde_json::{Value, json};

/// Each leads to some strings, numbers or booleans, in an order that kubectl doesn't vary.
const PATHS: &[&str] = &[
    "metadata.name",
    "{metadata.name}",
    "{.metadata.name}",
    "{ $.metadata.name }",
    "{['metadata']['name']}",
    r".metadata.labels.lab\.example/team",
    r".metadata.labels['lab\.example/team']",
    r".spec.odd.a:b=c",
    r".spec.odd.d\ e\@f\[",
    ".spec['odd.é']",
    ".spec.one.*",
    ".spec.one['*']",
    ".spec.parts[*].name",
    ".spec.parts.*.name",
    ".spec.parts[].name",
    ".spec.parts[1].name",
    ".spec.parts[-2].name",
    ".spec.parts[1:].name",
    ".spec.parts[:-1].name",
    ".spec.parts[-1:].name",
    ".spec.parts[0:3:2].name",
    ".spec.parts[2,0].name",
    ".spec.parts[0, 1:2].name",
    ".spec.parts[*]['name','port']",
    "{['metadata.name', 'spec.one.only']}",
    ".spec.parts..image",
    "..only",
    "..parts[1].port",
    r#".spec.parts[?(@.image=="web:1")].name"#,
    ".spec.parts[?(@.image != 'web:1')].name",
    r#".spec.parts[?(@.image=="a \"b\") ]=é")].name"#,
    r#".spec.parts[?("b"==@.name)].port"#,
    r#".spec.parts[?(@.name>"a")].name"#,
    ".spec.parts[?(@.ready==false)].name",
    ".spec.parts[?(@.ready!=false)].name",
    ".spec.parts[?(@.port==80)].name",
    ".spec.parts[?(@.port<443)].name",
    ".spec.parts[?(@.port<=443)].name",
    ".spec.parts[?(@.port>80)].name",
    ".spec.parts[?(@.port>=-1)].name",
    ".spec.parts[?(@.share>0.25)].name",
    ".spec.parts[?(@.port==@.target.port)].name",
    r".spec.parts[?(@.target.a\.b==1)].name",
    ".spec.parts[?(@.target)].name",
    ".spec.ports[?(@>80)]",
];

fn spec() -> Value {
    json!({
        "odd": {"a:b=c": "x", "d e@f[": "y", "é": "z"},
        "one": {"only": true},
        "ports": [80, 443],
        "parts": [
            {"name": "a", "image": "web:1", "ready": false, "port": 80, "share": 0.5,
                "target": {"port": 80, "a.b": 1}},
            {"name": "b", "image": "a \"b\") ]=é", "ready": true, "port": 443, "share": 0.125},
            {"name": "c", "image": "db", "port": 8080, "target": {"port": 1}},
        ],
    })
}

async fn run(shell: &Shell, args: &[&str]) -> Result<Printed> {
    let mut command = shell.command(informerd_tests::Informerd::binary()?);
    command.args(args);
    Printed::by(command).await
}

#[tokio::test]
async fn a_path_finds_what_kubectl_finds_wherever_it_is_taken() -> Result<()> {
    let fixture = Fixture::new().await?;
    let widgets = fixture.widgets().await?;
    let (collection, resource) = (widgets.within(&fixture.namespace), widgets.resource());
    let object = widgets.object("w", json!({"lab.example/team": "blue"}), spec());
    fixture.fill(&collection, [object]).await?;
    let named = |(number, path): (usize, &&str)| (format!("i{number}"), json!(path));
    let indexes = Value::from_iter(PATHS.iter().enumerate().map(named));
    let config = json!({"resources": [{"name": resource, "indexes": indexes}]});
    let shell = Shell::with("UNUSED", "")?;
    let config = shell.home.write("config", config.to_string())?;
    let builder = fixture
        .informerd()
        .args(["--namespace", &fixture.namespace]);
    let informerd = builder.arg("--config").arg(config).start().await?;
    let (shell, client) = (
        shell.and("INFORMERD_SERVER", informerd.url()),
        informerd.client(),
    );
    let direct = fixture.control_plane.kubeconfig_file(User::Admin)?;
    let get = ["get", &resource, "w", "-n", &fixture.namespace, "-o"];

    // `-o jsonpath` takes the whole dialect, but only within braces and after a dot.
    let template = PATHS
        .iter()
        .map(|path| match path.trim_matches(['{', '}']) {
            "metadata.name" => "{range .metadata.name}{@}{'\\t'}{end}{'\\n'}".to_owned(),
            path => format!("{{range {path}}}{{@}}{{'\\t'}}{{end}}{{'\\n'}}"),
        });
    let template = format!("jsonpath={}", String::from_iter(template));
    let printed = kubectl(&direct, &[&get[..], &[&template]].concat()).await?;
    assert_eq!(printed.lines().count(), PATHS.len());

    let ask = async |name: &str, value: &str| {
        let url = query::with(&collection, name, value);
        client.get(&url).await?.hit()?.success()?.json()
    };
    let mut cells = Vec::new();
    for (number, (path, line)) in PATHS.iter().zip(printed.lines()).enumerate() {
        let mut values = Vec::from_iter(line.split_terminator('\t'));
        cells.push(values.join(","));
        let first = *values.first().context(*path)?;
        let in_selector = first.replace('=', r"\=");
        for (name, value) in [
            (
                "where",
                format!("{}={first:?}", path.replace("b=c", r"b\=c")),
            ),
            ("fieldSelector", format!("index.i{number}={in_selector}")),
        ] {
            assert_eq!(
                array(&ask(name, &value).await?["items"])?.len(),
                1,
                "{value}"
            );
        }
        let kept = ask("keepFields", path).await?["items"].to_string();
        let is_kept = |it: &&str| kept.contains(&it.replace('"', "\\\""));
        assert!(values.iter().all(is_kept), "{path}: {kept}");
        let counts = ask("countBy", path).await?;
        let counted = array(&counts["counts"])?
            .iter()
            .map(|it| text(&it["value"]));
        let mut counted = counted.collect::<Result<Vec<_>>>()?;
        counted.sort_unstable();
        values.sort_unstable();
        assert_eq!(counted, values, "{path}");
    }

    let columns = |paths: &[&str]| format!("custom-columns=C:{}", paths.join(",C:"));
    let ours = run(
        &shell,
        &[&get[..], &[&columns(PATHS), "--no-headers"]].concat(),
    )
    .await?;
    let ours = ours.success()?.stdout;
    assert_eq!(
        Vec::from_iter(ours.split("   ").map(str::trim).filter(|it| !it.is_empty())),
        cells
    );
    // kubectl's custom columns end at any comma, and begin with a key.
    let mut plain = PATHS.to_vec();
    plain.retain(|path| !path.contains([',', '$']) && !path.starts_with("{["));
    let columns = columns(&plain);
    let args = [&get[..], &[&columns]].concat();
    assert_eq!(
        run(&shell, &args).await?.stdout,
        kubectl(&direct, &args).await?
    );
    Ok(())
}

#[tokio::test]
async fn names_addresses_and_quantities_are_sorted_as_kubectl_sorts_them() -> Result<()> {
    let fixture = Fixture::new().await?;
    let rows = [
        ["web-10", "10.0.0.10", "10", "1Gi"],
        ["web-9", "10.0.0.9", "9", "512Mi"],
        ["web09", "9.1.1.1", "100", "500m"],
        ["10", "10.0.10.0/24", "0", "2"],
        ["9a", "2001:db8::1", "11", "1k"],
    ];
    let object = |[name, ip, id, size]: [&str; 4]| {
        let data = json!({"ip": ip, "id": id, "size": size});
        json!({"metadata": {"name": name}, "data": data})
    };
    fixture
        .fill(&fixture.core("configmaps"), rows.map(object))
        .await?;
    let served = fixture.serve("configmaps", &[]).await?;
    let shell = Shell::of(&served.informerd)?;
    let direct = fixture.control_plane.kubeconfig_file(User::Admin)?;
    for path in ["{.metadata.name}", ".data.ip", "data['id']", "data.size"] {
        let args = [
            "get",
            "cm",
            "-n",
            &fixture.namespace,
            "-o",
            "name",
            "--sort-by",
            path,
        ];
        let ours = run(&shell, &args).await?.success()?;
        assert_eq!(ours.stdout, kubectl(&direct, &args).await?, "{path}");
    }
    Ok(())
}
