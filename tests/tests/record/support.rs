use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use http::Method;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use informerd_tests::{
    Client, ControlPlane, Informerd, InformerdBuilder, Scratch, array, eventually,
    faults::FaultFixture, mask, same_bytes, text, wait_for, with_timeout,
};
use jiff::Timestamp;
use serde_json::{Value, json};
use std::{
    fs,
    ops::Deref,
    path::{Path, PathBuf},
};
use tokio::sync::OnceCell;

/// A namespace behind a faulty relay, and a directory for its record.
pub(crate) struct Recording {
    fixture: FaultFixture<'static>,
    pub(crate) scratch: Scratch,
}

/// What the apiserver answered at a time when nothing was being written.
pub(crate) struct Moment {
    pub(crate) time: Timestamp,
    pub(crate) path: String,
    pub(crate) list: Bytes,
}

/// A watch of changes.
pub(crate) struct Lines {
    body: Incoming,
    unread: Vec<u8>,
}

impl Deref for Recording {
    type Target = FaultFixture<'static>;

    fn deref(&self) -> &Self::Target {
        &self.fixture
    }
}

impl Recording {
    pub(crate) async fn new() -> Result<Self> {
        Self::around(FaultFixture::shared().await?)
    }

    pub(crate) fn around(fixture: FaultFixture<'static>) -> Result<Self> {
        let scratch = Scratch::new()?;
        Ok(Self { fixture, scratch })
    }

    pub(crate) fn dir(&self) -> PathBuf {
        self.scratch.join("record")
    }

    pub(crate) fn recorded(&self, builder: InformerdBuilder) -> InformerdBuilder {
        builder.arg("--record").arg(self.dir())
    }

    /// An instance that records `resources` in the namespace.
    pub(crate) fn recording(&self, resources: &str) -> InformerdBuilder {
        self.recorded(self.caching(resources))
    }

    /// Starts an instance that records the ConfigMaps, and waits until it does.
    pub(crate) async fn start(&self, flags: &[&str]) -> Result<(Informerd, Client)> {
        self.run(self.recording("configmaps").args(flags)).await
    }

    pub(crate) async fn run(&self, builder: InformerdBuilder) -> Result<(Informerd, Client)> {
        let informerd = builder.start().await?;
        let client = informerd.client();
        self.moment(&client).await?;
        Ok((informerd, client))
    }

    /// Waits until the record has the present ConfigMaps.
    pub(crate) async fn moment(&self, client: &Client) -> Result<Moment> {
        Moment::recorded(&self.admin, client, &self.path).await
    }

    /// The answer about the changes of the namespace's ConfigMaps. `more` begins with `&`.
    pub(crate) async fn changes(&self, client: &Client, more: &str) -> Result<Value> {
        ask(client, &self.about_changes(more)).await
    }

    pub(crate) fn about_changes(&self, more: &str) -> String {
        let namespace = &self.namespace;
        format!("/informerd/changes?types=cm&namespace={namespace}{more}")
    }

    /// Gives a ConfigMap data that doesn't compress.
    pub(crate) async fn scramble(&self, name: &str, bytes: usize) -> Result<()> {
        let patch = json!({"data": {"filler": noise(bytes)}});
        self.admin.patch(&self.object(name), &patch).await.map(drop)
    }

    /// Creates a ConfigMap that another controls.
    pub(crate) async fn add_owned(&self, name: &str, owner: &str) -> Result<()> {
        let uid = &self.admin.read(&self.object(owner)).await?["metadata"]["uid"];
        let reference = json!({
            "apiVersion": "v1", "kind": "ConfigMap", "name": owner, "uid": uid, "controller": true,
        });
        let object = json!({"metadata": {"name": name, "ownerReferences": [reference]}});
        self.admin.create(&self.path, &object).await.map(drop)
    }

    /// The oldest first.
    pub(crate) fn segments(&self) -> Result<Vec<PathBuf>> {
        let mut files = files(&self.dir())?;
        files.retain(|it| it.extension().is_some_and(|it| it == "sqlite"));
        Ok(files)
    }
}

impl Moment {
    pub(crate) async fn now(admin: &Client, path: &str) -> Result<Self> {
        Ok(Self {
            time: Timestamp::now(),
            path: path.into(),
            list: admin.get(path).await?.success()?.body,
        })
    }

    /// Waits until the record has the present state of the collection at `path`.
    pub(crate) async fn recorded(admin: &Client, client: &Client, path: &str) -> Result<Self> {
        let Self { list, .. } = Self::now(admin, path).await?;
        let time = eventually("the record to have the present", || async {
            let time = Timestamp::now();
            let answer = client.get(&at(time, path)).await?.success()?;
            wait_for!(mask::list(&answer.body) == mask::list(&list), "{answer}");
            Ok(time)
        });
        let (time, path) = (time.await?, path.into());
        Ok(Self { time, path, list })
    }

    /// Fails unless the answer is the apiserver's, or else a 410.
    pub(crate) async fn is_answered(&self, client: &Client) -> Result<bool> {
        let answer = client.get(&at(self.time, &self.path)).await?;
        if answer.status == 410 {
            return Ok(false);
        }
        let answer = answer.success()?.hit()?;
        let [expected, found] = [&self.list, &answer.body].map(|it| mask::ages(&mask::list(it)));
        same_bytes(&expected, &found).context(answer.request)?;
        Ok(true)
    }

    /// Waits until a cache of the present has these objects.
    pub(crate) async fn until_cached(&self, client: &Client) -> Result<()> {
        eventually("the cache to have the present", || async {
            let answer = client.get(&self.path).await?.hit()?;
            wait_for!(
                mask::list(&answer.body) == mask::list(&self.list),
                "{answer}"
            );
            Ok(())
        })
        .await
    }

    pub(crate) async fn check(&self, client: &Client) -> Result<()> {
        let is_answered = self.is_answered(client).await?;
        ensure!(is_answered, "{} is gone at {}", self.path, self.time);
        Ok(())
    }
}

impl Lines {
    pub(crate) async fn open(client: &Client, query: &str) -> Result<Self> {
        let path = format!("{query}&watch=true");
        let response = client.open(Method::GET, &path, Bytes::new()).await?;
        ensure!(response.status() == 200, "{path}: {response:?}");
        Ok(Self {
            body: response.into_body(),
            unread: Vec::new(),
        })
    }

    pub(crate) async fn next(&mut self) -> Result<Option<Value>> {
        loop {
            if let Some(end) = memchr::memchr(b'\n', &self.unread) {
                let line = Vec::from_iter(self.unread.drain(..=end));
                return Ok(Some(serde_json::from_slice(&line)?));
            }
            match with_timeout("a line", self.body.frame()).await? {
                Some(frame) => self.unread.extend(frame?.into_data().unwrap_or_default()),
                None => return Ok(None),
            }
        }
    }

    /// The summaries of the lines up to `last`, which must come.
    pub(crate) async fn up_to(&mut self, last: &str) -> Result<Vec<String>> {
        let mut lines = Vec::new();
        while lines.last().is_none_or(|it| it != last) {
            let line = self.next().await.with_context(|| format!("{lines:?}"))?;
            lines.push(summary(&line.with_context(|| format!("only {lines:?}"))?));
        }
        Ok(lines)
    }
}

/// A control plane in which only the seeded run writes its types, so that it can list them all.
pub(crate) async fn other_cluster() -> Result<&'static ControlPlane> {
    static OTHER: OnceCell<ControlPlane> = OnceCell::const_new();
    let start = || ControlPlane::builder().without_audit().start();
    OTHER.get_or_try_init(start).await
}

pub(crate) fn at(time: Timestamp, path: &str) -> String {
    format!("/informerd/at/{time}{path}")
}

/// The answer to a query, once it is no longer a 429.
pub(crate) async fn ask(client: &Client, path: &str) -> Result<Value> {
    let response = eventually("an answer", || async {
        let response = client.get(path).await?;
        wait_for!(response.status != 429, "{response}");
        Ok(response)
    });
    response.await?.success()?.json()
}

/// Such as `ADDED web`, `DELETED web late` for one that is delayed, or `GAP configmaps`.
pub(crate) fn summary(item: &Value) -> String {
    let words = ["type", "name", "resource"].map(|key| item[key].as_str());
    let late = (item["delayed"] == true).then_some("late");
    Vec::from_iter(words.into_iter().flatten().chain(late)).join(" ")
}

/// The summary of each item.
pub(crate) fn items(answer: &Value) -> Vec<String> {
    let items = array(&answer["items"]).expect("it has items");
    items.iter().map(summary).collect()
}

pub(crate) fn time(value: &Value) -> Result<Timestamp> {
    Ok(text(value)?.parse()?)
}

/// Those of the first type that an answer covers.
pub(crate) fn gaps(answer: &Value) -> Result<Vec<[Timestamp; 2]>> {
    let gaps = answer["covered"][0]["gaps"]
        .as_array()
        .into_iter()
        .flatten();
    gaps.map(|it| Ok([time(&it["since"])?, time(&it["until"])?]))
        .collect()
}

pub(crate) fn is_in_a_gap(answer: &Value, time: Timestamp) -> Result<bool> {
    let has = |[since, until]: &[Timestamp; 2]| (*since..=*until).contains(&time);
    Ok(gaps(answer)?.iter().any(has))
}

pub(crate) fn noise(bytes: usize) -> String {
    (0..bytes).map(|_| fastrand::alphanumeric()).collect()
}

/// All files below `dir`, in the order of their paths.
pub(crate) fn files(dir: &Path) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for entry in fs::read_dir(dir)? {
        let path = entry?.path();
        match path.is_dir() {
            true => found.extend(files(&path)?),
            false => found.push(path),
        }
    }
    found.sort();
    Ok(found)
}

/// Whether a file below `dir` has `text`. Names of types and objects are stored as they are.
pub(crate) fn mentions(dir: &Path, text: &str) -> Result<bool> {
    let mut contents = files(dir)?.into_iter().flat_map(fs::read);
    Ok(contents.any(|it| memchr::memmem::find(&it, text.as_bytes()).is_some()))
}
