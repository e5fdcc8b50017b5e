//! Follows the references to and from one object and its pods.

use crate::{
    answer::{Related, Relation, State},
    kind,
    objects::{Entity, Objects, Target},
    relations,
};
use foldhash::HashMap;
use informerd_server::answer::ObjectRef;
use itertools::Itertools;

/// Every pod mounts this ConfigMap, so it says nothing about any.
const ROOT_CA: &str = "kube-root-ca.crt";

pub(super) struct Neighbour<'a> {
    pub(super) entity: Option<Entity<'a>>,
    pub(super) related: Related,
}

pub(super) struct Neighbours<'a> {
    objects: &'a Objects<'a>,
    subject: Entity<'a>,
    found: Vec<Neighbour<'a>>,
    positions: HashMap<ObjectRef, usize>,
}

impl<'a> Neighbours<'a> {
    /// `owned` has all that `subject` owns.
    pub(super) fn of(
        objects: &'a Objects<'a>,
        subject: Entity<'a>,
        owned: &[Entity<'a>],
    ) -> Vec<Neighbour<'a>> {
        let mut this = Self {
            objects,
            subject,
            found: Vec::new(),
            positions: HashMap::default(),
        };
        for owner in objects.owners(subject) {
            this.add(owner, Relation::Owner, None);
        }
        for entity in owned
            .iter()
            .filter(|it| !this.is_history(**it))
            .collect_vec()
        {
            this.add(Target::Found(*entity), Relation::Owned, None);
        }
        // Pods that have ended may have used what has since been removed on purpose.
        let is_user = |it: &&Entity<'a>| it.kind() == kind::POD && !objects.signs(**it).is_over;
        let users = [subject]
            .into_iter()
            .chain(owned.iter().filter(is_user).copied())
            .collect_vec();
        for user in &users {
            this.add_uses(*user);
        }
        this.add_selectors(&users);
        this.add_users(subject);
        // A workload is reached through its Services, and those through Ingresses and routes.
        let services = this
            .found
            .iter()
            .filter(|it| it.related.relation == Relation::UsedBy)
            .filter_map(|it| it.entity);
        for service in services
            .filter(|it| it.kind() == kind::SERVICE)
            .collect_vec()
        {
            this.add_users(service);
        }
        this.found
    }

    /// Whether it is only kept for a rollback.
    fn is_history(&self, entity: Entity<'a>) -> bool {
        match entity.kind() {
            kind::REPLICA_SET => {
                self.objects.signs(entity).are_none()
                    && entity.read(|it| it.integer("spec.replicas")) == Some(0)
            }
            kind => kind == ("apps", "ControllerRevision"),
        }
    }

    /// An object has the first relation that is found for it.
    fn add(
        &mut self,
        target: Target<'a>,
        relation: Relation,
        via: Option<&str>,
    ) -> Option<&mut Related> {
        if target.entity().is_some_and(|it| it.is(self.subject)) {
            return None;
        }
        let position = *self
            .positions
            .entry(target.reference())
            .or_insert(self.found.len());
        if position == self.found.len() {
            let finding = self
                .objects
                .finding(&target, self.objects.health_of(&target));
            self.found.push(Neighbour {
                entity: target.entity(),
                related: Related {
                    finding,
                    relation,
                    via: Vec::new(),
                },
            });
        }
        let related = &mut self.found[position].related;
        related.via.extend(
            via.filter(|via| !related.via.iter().any(|it| it == via))
                .map(String::from),
        );
        Some(related)
    }

    fn add_uses(&mut self, user: Entity<'a>) {
        let references = self.objects.references(user);
        for link in references.links.iter().filter(|it| it.name != ROOT_CA) {
            let target = self.objects.follow(user, link);
            let is_new = !self.positions.contains_key(&target.reference());
            let Some(related) = self.add(target, Relation::Uses, Some(link.via)) else {
                continue;
            };
            let health = &mut related.finding.health;
            if health.state == State::Missing && (is_new || !link.is_optional) {
                health.message = if link.is_optional {
                    "it is optional"
                } else {
                    ""
                }
                .into();
            }
        }
        let selected = references
            .selector()
            .map(|it| self.objects.pods(user.object.namespace(), it));
        for pod in selected.unwrap_or_default() {
            self.add(Target::Found(pod), Relation::Uses, Some("selector"));
        }
    }

    /// Adds the objects that select one of `users`, or the pods that it would make.
    fn add_selectors(&mut self, users: &[Entity<'a>]) {
        let objects = self.objects;
        for (namespace, users) in users.iter().into_group_map_by(|it| it.object.namespace()) {
            let selecting = relations::sources_of(kind::POD)
                .unique()
                .flat_map(|kind| objects.all(kind, namespace));
            for entity in selecting.filter(|_| !namespace.is_empty()) {
                let Some(selector) = objects.references(entity).selector() else {
                    continue;
                };
                let is_selected = |it: &&Entity<'a>| match it.kind() {
                    kind::POD => selector.matches(|key| it.object.label(key)),
                    _ => objects.references(**it).makes_pods_for(&selector),
                };
                if users.iter().any(is_selected) {
                    self.add(Target::Found(entity), Relation::UsedBy, Some("selector"));
                }
            }
        }
    }

    /// Adds the objects that name `used`. A workload stands for its pods, except on a node.
    fn add_users(&mut self, used: Entity<'a>) {
        let objects = self.objects;
        for entity in relations::sources_of(used.kind())
            .unique()
            .flat_map(|kind| objects.all(kind, ""))
        {
            let references = objects.references(entity);
            let links = references
                .links
                .iter()
                .filter(|it| it.kind() == used.kind() && it.name == used.object.name());
            for link in links.filter(|it| {
                objects
                    .follow(entity, it)
                    .entity()
                    .is_some_and(|it| it.is(used))
            }) {
                if used.kind() == kind::NODE || !kind::WORKLOADS.contains(&entity.kind()) {
                    self.add(Target::Found(entity), Relation::UsedBy, Some(link.via));
                } else if !self.is_history(entity) {
                    self.add(objects.top(entity), Relation::UsedBy, Some(link.via));
                }
            }
        }
    }
}
