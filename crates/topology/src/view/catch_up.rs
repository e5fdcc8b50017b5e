//! Makes sure that the view's inputs have the changes that a trigger announces.

use crate::{
    inputs::Input,
    names::{INPUT_VERSIONS, UPDATE_TRIGGER},
    objects::annotation,
    versions::InputVersions,
};
use informerd_cacher::Registry;
use informerd_store::{GenerationId, Object, Snapshot, key};
use informerd_upstream::Error;
use informerd_wire::ResourceVersion;
use parking_lot::Mutex;

/// The version up to which each input must have every change, before a trigger is passed on.
pub(super) struct Required {
    pub(super) service: ResourceVersion,
    pub(super) node: ResourceVersion,
    pub(super) pool: ResourceVersion,
}

impl Required {
    /// Returns `None` if the change from `before` to `after` is no trigger.
    pub(super) fn by(before: Option<&Object>, after: &Object, node: &str) -> Option<Self> {
        let annotations =
            |object| [UPDATE_TRIGGER, INPUT_VERSIONS].map(|key| annotation(object, key));
        let new = annotations(after);
        if new == before.map(annotations).unwrap_or_default() {
            return None;
        }
        let versions = match &new {
            [Some(trigger), Some(versions)] => InputVersions::parse(versions, trigger),
            _ => None,
        };
        let versions = versions.as_ref();
        // The trigger's own version is always enough, whatever someone wrote in the annotation.
        let limited = |stated: Option<ResourceVersion>| {
            stated.map_or(after.version(), |it| it.min(after.version()))
        };
        Some(Self {
            service: limited(versions.and_then(InputVersions::of_service)),
            node: limited(versions.map(|it| it.of_node(node))),
            pool: limited(versions.map(InputVersions::of_node_pools)),
        })
    }
}

/// The last question that was put to upstream about each input. One change triggers many objects,
/// and one answer serves them all.
#[derive(Default)]
pub(super) struct Checks([Mutex<Option<Check>>; Input::ALL.len()]);

/// The cache had every change of the object with this `key` up to `revision`.
struct Check {
    key: String,
    revision: ResourceVersion,
    /// Identifies the cache's list, since revisions start over after an etcd restore.
    generation: GenerationId,
}

impl Checks {
    /// Waits until the cache of `input` has every change of one object up to `version`. This costs
    /// a LIST of that object, unless the cache's own version or the last check settles it.
    pub(super) async fn catch_up(
        &self,
        registry: &Registry,
        input: Input,
        (namespace, name): (Option<&str>, &str),
        version: ResourceVersion,
    ) -> Result<(), Error> {
        let Ok(Some(cacher)) = input.cacher(registry) else {
            return Ok(());
        };
        let (last, key) = (&self.0[input as usize], key(namespace, name));
        let has_changes = |held: &Snapshot| {
            let settles = |it: &Check| {
                it.key == key && it.revision >= version && held.generation() == it.generation
            };
            held.version() >= version || last.lock().as_ref().is_some_and(settles)
        };
        let held = cacher.snapshot();
        if held.as_ref().is_some_and(has_changes) {
            return Ok(());
        }
        let generation = held.map(|it| it.generation());
        let revision = cacher.catch_up(namespace, name).await?;
        *last.lock() = generation.map(|generation| Check {
            key,
            revision,
            generation,
        });
        Ok(())
    }
}
