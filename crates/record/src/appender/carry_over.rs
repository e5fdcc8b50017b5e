//! Copies the latest states into the next segment. It goes in steps, and the old segment takes the
//! changes meanwhile, so that a large cluster's record never falls behind.

use super::{Appender, NewState, heads::split};
use crate::{Error, payload, segment::State, time::Time};
use foldhash::HashSet;
use informerd_cacher::past::{OwnerName, Span};
use informerd_wire::{GroupVersionResource, json::Node};

/// The types and namespaces of which the record still has a span. Only these are copied, or the
/// objects of a cache that has been removed would stay for ever.
pub(crate) struct Recorded<'a>(HashSet<(&'a GroupVersionResource, &'a str)>);

impl<'a> FromIterator<&'a Span> for Recorded<'a> {
    fn from_iter<I: IntoIterator<Item = &'a Span>>(spans: I) -> Self {
        let scopes = spans.into_iter().map(|it| &it.scope);
        let keys = scopes.map(|it| (&it.resource, it.namespace.as_deref().unwrap_or("")));
        Self(keys.collect())
    }
}

impl Recorded<'_> {
    /// An empty namespace stands for all.
    fn has(&self, resource: &GroupVersionResource, namespace: &str) -> bool {
        self.0.contains(&(resource, "")) || self.0.contains(&(resource, namespace))
    }
}

impl Appender {
    /// Copies up to `limit` states that `next` lacks. Returns whether it now has them all.
    pub(crate) fn carry_over(
        &mut self,
        next: &mut Self,
        recorded: &Recorded<'_>,
        limit: usize,
    ) -> Result<bool, Error> {
        let mut lacking = self.lacking_in(next, recorded, limit.saturating_add(1));
        let is_done = lacking.len() <= limit;
        lacking.truncate(limit);
        for (resource, key, state) in lacking {
            let payload = self.payload(&resource, &key)?;
            let metadata = payload
                .as_deref()
                .and_then(|it| Node::find(payload::json(it), "metadata"));
            let new = NewState {
                key: &key,
                // These states come before any span, so their times only have to differ.
                time: Time::default(),
                version: state.version,
                class: None,
                is_delayed: false,
                payload: payload.as_deref(),
                previous: None,
                owners: metadata.as_ref().map(OwnerName::all_in).unwrap_or_default(),
            };
            next.append(&resource, new)?;
        }
        Ok(is_done)
    }

    fn lacking_in(
        &self,
        next: &Self,
        recorded: &Recorded<'_>,
        limit: usize,
    ) -> Vec<(GroupVersionResource, Box<str>, State)> {
        let content = |it: State| (it.version, it.checksum);
        let lacking = self.types.iter().flat_map(|(resource, heads)| {
            let copied = next.heads(resource);
            let objects = heads.objects.iter().filter(move |(key, head)| {
                let own = Some(head.state).filter(|it| it.exists);
                own.map(content) != copied.and_then(|it| it.state(key)).map(content)
                    && recorded.has(resource, split(key).0)
            });
            objects.map(|(key, head)| (resource.clone(), key.clone(), head.state))
        });
        lacking.take(limit).collect()
    }

    /// Lets `next` go on from here, once it has all the states.
    pub(crate) fn hand_over(
        &mut self,
        next: &mut Self,
        recorded: &Recorded<'_>,
    ) -> Result<(), Error> {
        for (resource, heads) in &self.types {
            let mut marks = heads.marks.clone();
            marks.retain(|namespace, _| recorded.has(resource, namespace));
            if !marks.is_empty() {
                *next.heads_mut(resource)?.marks_mut() = marks;
            }
        }
        next.advance(self.clock);
        next.set_fact("first", self.clock)?;
        if let Some(caches) = self.segment.on_demand()? {
            next.set_on_demand(&caches)?;
        }
        match self.segment.discovery(Time::MAX)? {
            Some(id) => next.set_discovery(&self.segment.document_text(id)?),
            None => Ok(()),
        }
    }
}
