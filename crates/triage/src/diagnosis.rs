//! The health of an object among others, and the one cause of several objects' trouble.

use crate::{
    answer::{Health, Problem, State},
    health::{PATIENCE, shorten, time},
    kind,
    objects::{Entity, Objects, Target},
};
use itertools::Itertools;
use std::cmp::Reverse;

const MAX_AFFECTED: usize = 20;
/// From this many on, it is no accident that a workload's new pods fail.
const FAILED_REPLACEMENTS: usize = 3;

/// An unhealthy object.
pub(crate) struct Trouble<'a> {
    pub(crate) entity: Entity<'a>,
    health: Health,
    /// It has failed and been replaced, and so matters only beside other trouble.
    is_leftover: bool,
    /// The claim that a pod waits for.
    pub(crate) claim: Option<(Entity<'a>, Health)>,
}

impl<'a> Objects<'a> {
    pub(crate) fn health_of(&'a self, target: &Target<'a>) -> Health {
        match target {
            Target::Found(entity) => self.health(*entity),
            Target::Absent(_, state) => Health {
                state: *state,
                ..Health::default()
            },
        }
    }

    /// What it says of itself, and what its Events and its selector add to that.
    pub(crate) fn health(&'a self, entity: Entity<'a>) -> Health {
        let signs = self.signs(entity);
        if signs.are_none() && signs.heeds.is_none() {
            let is_service = entity.kind() == kind::SERVICE;
            return is_service
                .then(|| self.selects_nothing(entity))
                .flatten()
                .unwrap_or_default();
        }
        let mut health = signs.health(self.now());
        if matches!(&*health.reason, "ProbeFailed" | "CrashLoopBackOff")
            && health.state.is_problem()
        {
            // A readiness probe fails in any crash, and causes none.
            let explains = |text: &str| {
                text.starts_with("Readiness") == (health.message.contains("readiness probe"))
            };
            let warnings = self.events(entity).recent(self.now());
            let mut probes = warnings.filter(|it| it.reason == "Unhealthy");
            if let Some(event) = probes.find(|it| explains(&it.message)) {
                health.message = shorten(&format!("{}; {}", health.message, event.message));
            }
        } else if let Some(heed) = signs.heeds.filter(|it| it.from <= Some(self.now()))
            && health.state != State::Failed
            && let Some(event) = self.events(entity).obstacle(self.now(), heed.count)
        {
            (health.state, health.reason, health.message) =
                (State::Failed, event.reason, event.message);
            health.since = health.since.or(event.time);
        }
        health
    }

    /// A workload that would make such pods has been scaled down on purpose, or has its own problem.
    fn selects_nothing(&'a self, service: Entity<'a>) -> Option<Health> {
        let (namespace, references) = (service.object.namespace(), self.references(service));
        let selector = references.selector()?;
        let is_unused = self.has_all(kind::POD, namespace)
            && self.pods(namespace, selector.clone()).is_empty()
            && !self.templates(namespace).match_any(&references)
            && service.read(|it| it.text("spec.type").is_none_or(|it| it != "ExternalName"));
        is_unused.then(|| Health {
            state: State::Degraded,
            reason: "NoMatchingPods".into(),
            message: shorten(&format!(
                "its selector {} matches no pod",
                references.selector_text().unwrap_or_default()
            )),
            since: None,
        })
    }

    pub(crate) fn trouble(&'a self, entity: Entity<'a>) -> Option<Trouble<'a>> {
        let mut health = self.health(entity);
        let claim = (health.reason == "Unschedulable")
            .then(|| self.awaited_claim(entity, &health))
            .flatten();
        if let Some((_, of_claim)) = &claim {
            health.state = health.state.min(of_claim.state);
        }
        if !health.state.is_problem() {
            return None;
        }
        let is_over = self.signs(entity).is_over;
        let owners = if is_over {
            self.owners(entity)
        } else {
            Vec::new()
        };
        let family = Vec::from_iter(
            [entity]
                .into_iter()
                .chain(owners.iter().filter_map(Target::entity)),
        );
        if family
            .iter()
            .tuple_windows()
            .any(|(child, owner)| self.has_made_up_for(*owner, *child))
        {
            return None;
        }
        let replaces = |it: &Target<'_>| {
            matches!(
                it.reference().group_and_kind(),
                ("apps", _) | kind::REPLICATION_CONTROLLER
            )
        };
        Some(Trouble {
            entity,
            is_leftover: owners.first().is_some_and(replaces),
            claim,
            health,
        })
    }

    /// Whether a new pod has failed, and its owner still lacks one.
    fn is_failed_replacement(&'a self, trouble: &Trouble<'a>) -> bool {
        let is_new = || {
            let created = trouble
                .entity
                .read(|it| time(it, "metadata.creationTimestamp"));
            created.is_some_and(|it| self.now().duration_since(it) < PATIENCE)
        };
        let lacks = |it: &Target<'a>| self.health_of(it).state == State::InProgress;
        trouble.is_leftover && self.owners(trouble.entity).first().is_some_and(lacks) && is_new()
    }

    /// Whether a Job has succeeded with another pod, or a CronJob with a later Job.
    fn has_made_up_for(&'a self, owner: Entity<'a>, child: Entity<'a>) -> bool {
        match owner.kind() {
            kind::JOB => self.signs(owner).is_over && self.signs(owner).are_none(),
            kind::CRON_JOB => {
                let succeeded = owner.read(|it| time(it, "status.lastSuccessfulTime"));
                succeeded > child.read(|it| time(it, "metadata.creationTimestamp"))
            }
            _ => false,
        }
    }

    fn awaited_claim(&'a self, pod: Entity<'a>, health: &Health) -> Option<(Entity<'a>, Health)> {
        let references = self.references(pod);
        let links = references
            .links
            .iter()
            .filter(|it| it.kind() == kind::CLAIM);
        let claims = links.filter_map(|link| self.follow(pod, link).entity());
        let is_awaited = |it: &Health| {
            it.state.is_problem()
                || (it.state == State::InProgress && health.message.contains("unbound"))
        };
        claims
            .map(|it| (it, self.health(it)))
            .find(|(_, health)| is_awaited(health))
    }

    /// `troubles` are those of `top` and of what it owns. Returns `None` if none of them matters.
    pub(crate) fn problem(&'a self, top: &Target<'a>, troubles: &[Trouble<'a>]) -> Option<Problem> {
        let is_top = |it: &&Trouble<'a>| top.entity().is_some_and(|top| top.is(it.entity));
        let failed = troubles.iter().filter(|it| self.is_failed_replacement(it));
        let keeps_failing = failed.count() >= FAILED_REPLACEMENTS;
        let live = troubles
            .iter()
            .filter(|it| !it.is_leftover || keeps_failing || is_top(it))
            .collect_vec();
        let own = live.iter().copied().find(is_top);
        // Pods know the cause, and their owners only its effect. Among pods, the commonest cause wins.
        let counts = live.iter().counts_by(|it| &it.health.reason);
        let rank = |it: &&Trouble<'a>| {
            (
                it.entity.kind() != kind::POD,
                it.health.state,
                Reverse(counts[&it.health.reason]),
                it.health.since,
            )
        };
        let cause = live.iter().copied().min_by_key(rank)?;
        let mut health = cause.cause();
        health.state = live.iter().map(|it| it.health.state).min()?;
        if let Some(job) = own.filter(|it| it.entity.kind() == kind::JOB && !is_top(&cause)) {
            health.message = shorten(&format!("{}: {}", health.reason, health.message));
            health.reason.clone_from(&job.health.reason);
        }
        let owned = troubles
            .iter()
            .filter(|it| !is_top(it))
            .map(|it| (it.entity, &it.health));
        let claims = troubles
            .iter()
            .filter_map(|it| it.claim.as_ref())
            .map(|(claim, health)| (*claim, health));
        let affected = owned.chain(claims).unique_by(|(it, _)| it.object.id());
        let affected = affected
            .sorted_by_key(|(it, health)| (health.state, it.kind(), it.object.key()))
            .collect_vec();
        let finding = |(entity, health): &(Entity<'a>, &Health)| {
            self.finding(&Target::Found(*entity), (*health).clone())
        };
        Some(Problem {
            finding: self.finding(top, health),
            affected: affected.iter().take(MAX_AFFECTED).map(finding).collect(),
            affected_count: affected.len(),
        })
    }
}

impl Trouble<'_> {
    fn cause(&self) -> Health {
        match &self.claim {
            Some((claim, health)) => Health {
                reason: health.reason.clone(),
                message: shorten(&format!(
                    "claim {}: {}",
                    claim.object.name(),
                    health.message
                )),
                ..self.health.clone()
            },
            None => self.health.clone(),
        }
    }
}
