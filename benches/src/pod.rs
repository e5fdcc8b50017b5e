//! The pods under test, shaped like a Deployment's in production. Their values are seeded.

use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};
use memchr::memmem;
use serde_json::{Value, json};

pub(crate) const PER_APP: usize = 20;
pub(crate) const PER_NODE: usize = 100;
pub(crate) const PER_NAMESPACE: usize = 200;

const WORDS: [&str; 11] = [
    "billing", "cart", "catalog", "checkout", "gateway", "ledger", "mailer", "orders", "profile",
    "search", "shipping",
];

/// One pod, known by its place in the cluster.
pub(crate) struct Pod {
    index: usize,
    pub(crate) name: String,
    pub(crate) namespace: String,
    pub(crate) node: String,
    pub(crate) app: App,
}

/// The values that the pods of one Deployment share.
pub(crate) struct App {
    pub(crate) name: String,
    seed: u64,
    template_hash: String,
    version: String,
    digest: String,
}

impl App {
    fn new(index: usize) -> Self {
        let mut rng = Rng::with_seed(!(index as u64));
        Self {
            name: format!("{}-{index:04}", WORDS[index % WORDS.len()]),
            seed: rng.u64(..),
            template_hash: hex(&mut rng, 10),
            version: format!("{}.{}.{}", rng.u8(1..5), rng.u8(..40), rng.u8(..10)),
            digest: hex(&mut rng, 64),
        }
    }

    fn repository(&self) -> String {
        format!("registry.example.com/{}", self.name)
    }

    fn image(&self) -> String {
        format!("{}:{}", self.repository(), self.version)
    }
}

const PROXY_REPOSITORY: &str = "registry.example.com/proxy";
const PROXY_IMAGE: &str = "registry.example.com/proxy:1.31.2";

impl Pod {
    /// Pod `index` of a cluster of `total`. An app's pods share a namespace, but not a node.
    pub(crate) fn new(index: usize, total: usize) -> Self {
        let app = App::new(index / PER_APP);
        let suffix = hex(&mut Rng::with_seed(index as u64), 3);
        let replica = index % PER_APP;
        Self {
            index,
            name: format!("{}-{}-{suffix}{replica:02}", app.name, app.template_hash),
            namespace: format!("team-{:03}", index / PER_NAMESPACE),
            node: format!("worker-{:04}", index % (total / PER_NODE)),
            app,
        }
    }

    pub(crate) fn collection(&self) -> String {
        format!("/api/v1/namespaces/{}/pods", self.namespace)
    }

    pub(crate) fn path(&self) -> String {
        format!("{}/{}", self.collection(), self.name)
    }

    /// The pod as the ReplicaSet controller would create it.
    pub(crate) fn manifest(&self) -> Value {
        let app = &self.app;
        let mut rng = Rng::with_seed(app.seed);
        let owner = format!("{}-{}", app.name, app.template_hash);
        let port = rng.u16(8000..9000);
        let probe = |path: &str| json!({"httpGet": {"path": path, "port": port}});
        let database = format!("postgres://{}.{}.svc:5432/main", app.name, self.namespace);
        let field = |path: &str| json!({"fieldRef": {"fieldPath": path}});
        let mount =
            |name: &str, path: &str| json!({"name": name, "mountPath": path, "readOnly": true});
        let token = mount(
            "kube-api-access",
            "/var/run/secrets/kubernetes.io/serviceaccount",
        );
        let token_sources = json!([
            {"serviceAccountToken": {"expirationSeconds": 3607, "path": "token"}},
            {"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
        ]);
        json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {
                "name": self.name,
                "generateName": format!("{owner}-"),
                "labels": {
                    "app": app.name,
                    "pod-template-hash": app.template_hash,
                    "version": app.version,
                },
                "annotations": {
                    "checksum/config": hex(&mut rng, 64),
                    "prometheus.io/port": port.to_string(),
                    "prometheus.io/path": "/metrics",
                    "prometheus.io/scrape": "true",
                },
                "ownerReferences": [{
                    "apiVersion": "apps/v1",
                    "kind": "ReplicaSet",
                    "name": owner,
                    "uid": ([8, 4, 4, 4, 12].map(|digits| hex(&mut rng, digits)).join("-")),
                    "controller": true,
                    "blockOwnerDeletion": true,
                }],
            },
            "spec": {
                "nodeName": self.node,
                "serviceAccountName": app.name,
                "containers": [
                    {
                        "name": "app",
                        "image": app.image(),
                        "ports": [{"name": "http", "containerPort": port}],
                        "env": [
                            {"name": "DATABASE_URL", "value": database},
                            {"name": "DATABASE_PASSWORD", "valueFrom": {"secretKeyRef": {"name": app.name, "key": "password"}}},
                            {"name": "WORKERS", "value": rng.u8(2..64).to_string()},
                            {"name": "POD_NAME", "valueFrom": field("metadata.name")},
                            {"name": "POD_NAMESPACE", "valueFrom": field("metadata.namespace")},
                            {"name": "LOG_LEVEL", "value": rng.choice(["debug", "info", "warn"])},
                        ],
                        "resources": {
                            "requests": {"cpu": format!("{}m", rng.u16(50..900)), "memory": "256Mi"},
                            "limits": {"memory": format!("{}Mi", rng.u16(300..1000))},
                        },
                        "livenessProbe": probe("/healthz"),
                        "readinessProbe": probe("/readyz"),
                        "volumeMounts": [mount("config", "/etc/app"), token],
                    },
                    {
                        "name": "proxy",
                        "image": PROXY_IMAGE,
                        "env": [{"name": "UPSTREAM_PORT", "value": port.to_string()}],
                        "resources": {"requests": {"cpu": "20m", "memory": "64Mi"}},
                        "readinessProbe": {"httpGet": {"path": "/ready", "port": 15021}},
                        "volumeMounts": [token],
                    },
                ],
                "volumes": [
                    {"name": "config", "configMap": {"name": app.name}},
                    {"name": "kube-api-access", "projected": {"sources": token_sources}},
                ],
            },
        })
    }

    /// The patch by which the kubelet would report it running.
    pub(crate) fn status(&self) -> Value {
        let app = &self.app;
        let mut rng = Rng::with_seed(app.seed ^ self.index as u64);
        let scheduled = Timestamp::constant(1_750_000_000 + rng.i64(0..5_000_000), 0);
        let after = |seconds| (scheduled + SignedDuration::from_secs(seconds)).to_string();
        let started = rng.i64(2..30);
        let conditions = [
            ("PodReadyToStartContainers", 1),
            ("Initialized", 0),
            ("Ready", started + 10),
            ("ContainersReady", started + 10),
            ("PodScheduled", 0),
        ]
        .map(|(kind, delay)| {
            json!({"type": kind, "status": "True", "lastTransitionTime": after(delay)})
        });
        let proxy_digest = hex(&mut Rng::with_seed(0), 64);
        let containers = [
            ("app", app.image(), app.repository(), &app.digest),
            (
                "proxy",
                PROXY_IMAGE.into(),
                PROXY_REPOSITORY.into(),
                &proxy_digest,
            ),
        ]
        .map(|(name, image, repository, digest)| {
            json!({
                "name": name,
                "image": image,
                "imageID": format!("{repository}@sha256:{digest}"),
                "containerID": format!("containerd://{}", hex(&mut rng, 64)),
                "ready": true,
                "started": true,
                "restartCount": 0,
                "state": {"running": {"startedAt": after(started)}},
            })
        });
        // Loopback, since the apiserver may dial a pod.
        let [.., high, middle, low] = (self.index + 0x01_0001).to_be_bytes();
        let pod_ip = format!("127.{high}.{middle}.{low}");
        json!({"status": {
            "phase": "Running",
            "startTime": after(0),
            "hostIP": "127.0.0.1",
            "hostIPs": [{"ip": "127.0.0.1"}],
            "podIP": pod_ip,
            "podIPs": [{"ip": pod_ip}],
            "conditions": conditions,
            "containerStatuses": containers,
        }})
    }
}

/// Moves whatever `bytes` say of a pod to other namespaces, apps and nodes. The names keep their
/// lengths, so this works on protobuf too. `copy` is below 16.
pub(crate) fn renamed(mut bytes: Vec<u8>, copy: u8) -> Vec<u8> {
    for stem in WORDS.into_iter().chain(["team", "worker"]) {
        for at in memmem::find_iter(&bytes, &format!("{stem}-0")).collect::<Vec<_>>() {
            bytes[at + stem.len() + 1] = b"0123456789abcdef"[usize::from(copy)];
        }
    }
    bytes
}

fn hex(rng: &mut Rng, digits: usize) -> String {
    (0..digits).map(|_| rng.digit(16)).collect()
}
