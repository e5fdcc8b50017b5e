//! One test's share of the control plane.

use super::{CRDS, array, text};
use anyhow::{Result, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use informerd_tests::{
    Client, ControlPlane, Credentials, Differential, Informerd, InformerdBuilder, eventually,
    kubectl, rbac,
    samples::{self, Widgets},
    unique, version,
};
use serde_json::{Value, json};
use std::ops::Deref;
use tokio::sync::{OnceCell, RwLock, RwLockReadGuard, RwLockWriteGuard};

static TURNS: RwLock<()> = RwLock::const_new(());

/// A namespace of one's own in the shared control plane.
///
/// A test that fills it before it starts informerd never has to wait for the cache.
pub(crate) struct Bed {
    pub(crate) control_plane: &'static ControlPlane,
    pub(crate) admin: Client,
    pub(crate) namespace: String,
    _turn: Turn,
}

enum Turn {
    Shared {
        _guard: RwLockReadGuard<'static, ()>,
    },
    Alone {
        _guard: RwLockWriteGuard<'static, ()>,
    },
}

/// A ready informerd, and the comparison of its answers with the apiserver's.
pub(crate) struct Served {
    pub(crate) informerd: Informerd,
    differential: Differential,
}

impl Deref for Served {
    type Target = Differential;

    fn deref(&self) -> &Differential {
        &self.differential
    }
}

impl Bed {
    pub(crate) async fn new() -> Result<Self> {
        let _guard = TURNS.read().await;
        Self::with(Turn::Shared { _guard }).await
    }

    /// For a test that looks at the whole cluster: no other runs beside it.
    pub(crate) async fn alone() -> Result<Self> {
        let _guard = TURNS.write().await;
        Self::with(Turn::Alone { _guard }).await
    }

    async fn with(_turn: Turn) -> Result<Self> {
        let control_plane = ControlPlane::shared().await?;
        let admin = control_plane.admin();
        Ok(Self {
            control_plane,
            namespace: samples::namespace(&admin).await?,
            admin,
            _turn,
        })
    }

    /// The path of a collection in the namespace, such as `path("/apis/apps/v1", "deployments")`.
    pub(crate) fn path(&self, api: &str, resource: &str) -> String {
        format!("{api}/namespaces/{}/{resource}", self.namespace)
    }

    pub(crate) fn core(&self, resource: &str) -> String {
        self.path("/api/v1", resource)
    }

    /// Creates objects in no certain order, and then sets the status of those that have one.
    pub(crate) async fn fill(
        &self,
        collection: &str,
        objects: impl IntoIterator<Item = Value>,
    ) -> Result<()> {
        let create = |object: Value| async move {
            self.admin.create(collection, &object).await?;
            if let Some(status) = object.get("status") {
                let name = text(&object["metadata"]["name"])?;
                let path = format!("{collection}/{name}/status");
                self.admin.patch(&path, &json!({"status": status})).await?;
            }
            anyhow::Ok(())
        };
        let creations = stream::iter(objects).map(create);
        creations.buffer_unordered(8).try_collect().await
    }

    /// Creates ConfigMaps in the namespace, and returns the collection's path.
    pub(crate) async fn config_maps(&self, names: &[&str]) -> Result<String> {
        let path = self.core("configmaps");
        let object = |name| samples::config_map(name, json!({"name": name}));
        self.fill(&path, names.iter().copied().map(object)).await?;
        Ok(path)
    }

    /// The namespaced type that tests share, since the apiserver delays writes to a new one.
    pub(crate) async fn widgets(&self) -> Result<&'static Widgets> {
        static SHARED: OnceCell<Widgets> = OnceCell::const_new();
        let install = || Widgets::install(&self.admin, "Namespaced");
        SHARED.get_or_try_init(install).await
    }

    /// A ConfigMap and a Widget of each name: a built-in and a custom type differ in most bytes.
    /// Returns the two collections, which [`serve_both`](Self::serve_both) caches.
    pub(crate) async fn both(&self, names: &[&str]) -> Result<[String; 2]> {
        let widgets = self.widgets().await?;
        let path = widgets.within(&self.namespace);
        let object = |name| widgets.object(name, json!({"name": name}), json!({"size": 1}));
        self.fill(&path, names.iter().copied().map(object)).await?;
        Ok([self.config_maps(names).await?, path])
    }

    pub(crate) async fn serve_both(&self, flags: &[&str]) -> Result<Served> {
        let resources = format!("configmaps,{}", self.widgets().await?.resource());
        self.serve(&resources, flags).await
    }

    /// An object that `collection`, one of [`both`](Self::both), takes.
    pub(crate) async fn either(&self, collection: &str, name: &str) -> Result<Value> {
        let labels = json!({"name": name});
        Ok(match collection.ends_with("widgets") {
            true => self.widgets().await?.object(name, labels, json!({})),
            false => samples::config_map(name, labels),
        })
    }

    /// Installs a Widget CRD in a new group, as changed by `edit`.
    pub(crate) async fn custom_widgets(&self, edit: impl FnOnce(&mut Value)) -> Result<Widgets> {
        let widgets = Self::new_widgets();
        let mut definition = widgets.definition("Namespaced");
        edit(&mut definition["spec"]);
        self.admin.create(CRDS, &definition).await?;
        for served in array(&definition["spec"]["versions"])? {
            let api = format!("/apis/{}/{}", widgets.group, text(&served["name"])?);
            let all = format!("{api}/widgets");
            eventually("the CRD's discovery", || self.admin.read(&api)).await?;
            eventually("the CRD to be served", || self.admin.read(&all)).await?;
        }
        Ok(widgets)
    }

    /// A type that the cluster doesn't serve yet.
    pub(crate) fn new_widgets() -> Widgets {
        let group = format!("{}.example.test", unique("group"));
        Widgets { group }
    }

    /// Lets `user` use these verbs on a core resource, in the namespace or else everywhere.
    pub(crate) async fn grant(
        &self,
        user: &str,
        verbs: &[&str],
        resource: &str,
        namespace: Option<&str>,
    ) -> Result<()> {
        let rule = rbac::rule(verbs, &[resource]);
        rbac::Grant::new(&self.admin, user, namespace, rule)
            .await
            .map(drop)
    }

    /// The apiserver's current version of a list.
    pub(crate) async fn version(&self, path: &str) -> Result<u64> {
        Ok(version(&self.admin.read(path).await?))
    }

    /// Sets a label, or with `Value::Null` removes it, directly at the apiserver.
    pub(crate) async fn label(
        &self,
        path: &str,
        key: &str,
        value: impl Into<Value>,
    ) -> Result<Value> {
        let patch = json!({"metadata": {"labels": {key: value.into()}}});
        self.admin.patch(path, &patch).await
    }

    pub(crate) fn informerd(&self) -> InformerdBuilder {
        Informerd::builder(self.control_plane)
    }

    /// An instance with only the rights that `user` has been [granted](Self::grant).
    pub(crate) fn informerd_as(&self, user: &str) -> Result<InformerdBuilder> {
        let identity = self.control_plane.authority().client(user, "limited")?;
        let kubeconfig = self
            .control_plane
            .kubeconfig(Credentials::Certificate(identity));
        Ok(self.informerd().kubeconfig(kubeconfig))
    }

    /// Starts `informerd serve --resource RESOURCES FLAGS`.
    pub(crate) async fn serve(&self, resources: &str, flags: &[&str]) -> Result<Served> {
        let builder = self.informerd().args(["--resource", resources]);
        self.start(builder.args(flags)).await
    }

    pub(crate) async fn start(&self, builder: InformerdBuilder) -> Result<Served> {
        Ok(self.compare(builder.start().await?))
    }

    /// Starts an instance, and requires that `kubectl get ARGS` prints `expected` from its cache, as
    /// names and as a Table. The first argument is the type.
    pub(crate) async fn serves_kubectl(
        &self,
        builder: InformerdBuilder,
        args: &[&str],
        expected: &str,
    ) -> Result<Served> {
        let file = self.control_plane.scratch().join(unique("kubeconfig"));
        let served = self
            .start(builder.arg("--write-kubeconfig").arg(&file))
            .await?;
        for output in ["name", "wide"] {
            let args = [&["get", "-n", &self.namespace, "-o", output], args].concat();
            let printed = kubectl(&file, &args).await?;
            ensure!(printed.contains(expected), "kubectl {args:?}: {printed}");
        }
        let metrics = served.proxy.get("/informerd/metrics").await?;
        let hits = format!(r#"{{outcome="hit",resource="{}",verb="list"}} 2"#, args[0]);
        ensure!(metrics.text().contains(&hits), "{}", metrics.text());
        Ok(served)
    }

    pub(crate) fn compare(&self, informerd: Informerd) -> Served {
        Served {
            differential: Differential::new(self.control_plane, &informerd),
            informerd,
        }
    }
}
