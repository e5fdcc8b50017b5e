//! `/informerd/search`: the objects whose name, labels or images contain a text.

use super::{
    answer::{Answer, Match, MatchedField, SearchItem},
    coverage::Coverage,
    error::QueryError,
    gist::{Gist, IMAGE_KEY, labels},
    items::Room,
    question::Search,
    service::{Answered, Asker, QueryService},
};
use crate::{query_pool::Work, request::ApiError};
use informerd_cacher::{MemoSpan, Memory};
use informerd_store::Object;
use informerd_wire::{
    json::{Members, Node, Pace},
    value::fold_case,
};
use itertools::Itertools;
use memchr::memmem::Finder;
use std::{borrow::Cow, sync::Arc};

/// How deep below `spec` an image is looked for. That of a CronJob is seven levels down.
const MAX_IMAGE_DEPTH: usize = 16;

impl QueryService {
    pub async fn search(
        &self,
        asker: &Asker,
        question: Search,
    ) -> Result<Answered<SearchItem>, QueryError> {
        let call = self.admit(asker).await?;
        let namespace = question.namespace.as_ref().map(|it| &*it.0);
        let coverage = call.cover_named(&question.types.0, namespace, None).await?;
        let text = Text(Finder::new(&fold_case(&question.text.0)).into_owned());
        let memory = self.caches.registry.memory().clone();
        call.run(move |work| search(&coverage, &text, question.limit.0, &memory, work))
            .await
    }
}

fn search(
    coverage: &Coverage,
    text: &Text,
    limit: usize,
    memory: &Arc<Memory>,
    work: &Work<'_>,
) -> Result<Answer<SearchItem>, ApiError> {
    let found = coverage.sources.iter().enumerate().map(|(index, source)| {
        // In a kind that embeds a Secret, `image` may be a key of its data.
        let has_images = !source.snapshot.type_info().resource.holds_secrets();
        let gists = memory.memo(&source.snapshot, MemoSpan::Cache, "search", Gist::heap_size);
        let objects = source.snapshot.select(&source.scope, "");
        let objects = objects.take_while(move |object| work.may_read(object));
        let items = objects.filter_map(move |object| {
            let gist = gists.get_or_read(object, work.pace, || Gist::of(object, has_images));
            let matches = text.matches(object, &gist, work.pace);
            (!matches.is_empty()).then(|| SearchItem {
                object: source.reference(object),
                matches,
            })
        });
        items
            .enumerate()
            .map(move |(rank, item)| (rank, index, item))
    });
    // The caches take turns, so that a thousand pods don't crowd out their Deployment.
    let in_turns = found.kmerge_by(|a, b| (a.0, a.1) < (b.0, b.1));
    let (mut taken, truncated) =
        Room::new(work, limit).fill(in_turns.map(|(_, index, item)| (index, item)))?;
    taken.sort_by_key(|(index, _)| *index);
    let items = taken.into_iter().map(|(_, item)| item);
    Ok(coverage.answer(items.collect(), truncated))
}

/// What is searched for, with its case folded.
struct Text(Finder<'static>);

impl Text {
    fn is_in(&self, value: &str) -> bool {
        self.0.find(fold_case(value).as_bytes()).is_some()
    }

    fn matches(&self, object: &Object, gist: &Gist, pace: Pace<'_>) -> Vec<Match> {
        let mut matches = Vec::new();
        let mut add = |field, value| matches.push(Match { field, value });
        if self.is_in(object.name()) {
            add(MatchedField::Name, object.name().to_owned());
        }
        if gist.may_have_label(&self.0) {
            for label in labels(object).filter(|it| self.is_in(it)) {
                add(MatchedField::Label, label);
            }
        }
        if gist.may_have_image(&self.0) {
            for image in self.images(object, pace) {
                add(MatchedField::Image, image);
            }
        }
        matches
    }

    fn images(&self, object: &Object, pace: Pace<'_>) -> Vec<String> {
        let (mut json, mut images) = (Vec::with_capacity(object.item_length()), Vec::new());
        object.write_item(&mut json);
        let json = str::from_utf8(&json).unwrap_or_default();
        // A PodTemplate has no `spec` of its own.
        for key in ["spec", "template"] {
            if let Some(part) = Members::of(json, pace).member(key) {
                self.find_images(part, MAX_IMAGE_DEPTH, pace, &mut images);
            }
        }
        images.into_iter().unique().map(Cow::into_owned).collect()
    }

    /// Any string that is called `image` counts, so custom workloads need no code of their own.
    fn find_images<'a>(
        &self,
        json: &'a str,
        depth: usize,
        pace: Pace<'_>,
        found: &mut Vec<Cow<'a, str>>,
    ) {
        for (key, value) in Members::of(json, pace) {
            if key == "image" {
                found.extend(Node::new(value).string().filter(|it| self.is_in(it)));
            }
            if depth > 1 && value.contains(IMAGE_KEY) {
                self.find_images(value, depth - 1, pace, found);
            }
        }
    }
}
