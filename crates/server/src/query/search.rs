//! `/informerd/search`: the objects whose name, labels or images contain a text.

use super::{
    answer::{Answer, Match, MatchedField, SearchItem},
    coverage::Coverage,
    items::Room,
    question::Search,
    service::{Answered, Asker, QueryError, QueryService},
};
use crate::{query_pool::Work, request::ApiError};
use informerd_store::Object;
use informerd_wire::{
    json::{Members, Node, Pace},
    value::fold_case,
};
use itertools::Itertools;
use memchr::memmem;
use std::borrow::Cow;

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
        let text = Text(fold_case(&question.text.0));
        call.run(move |work| search(&coverage, &text, question.limit.0, work))
            .await
    }
}

fn search(
    coverage: &Coverage,
    text: &Text,
    limit: usize,
    work: &Work<'_>,
) -> Result<Answer<SearchItem>, ApiError> {
    let found = coverage.sources.iter().enumerate().map(|(index, source)| {
        // In a kind that embeds a Secret, `image` may be a key of its data.
        let has_images = !source.snapshot.type_info().resource.holds_secrets();
        let objects = source.snapshot.select(&source.scope, "");
        let objects = objects.take_while(move |object| work.may_read(object));
        let items = objects.filter_map(move |object| {
            let matches = text.matches(object, has_images, work.pace);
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
struct Text(String);

impl Text {
    fn is_in(&self, value: &str) -> bool {
        fold_case(value).contains(&self.0)
    }

    fn matches(&self, object: &Object, has_images: bool, pace: Pace<'_>) -> Vec<Match> {
        let mut json = Vec::with_capacity(object.item_length());
        object.write_item(&mut json);
        let mut images = Vec::new();
        if has_images
            && self.may_be_in_image(&json)
            && let Some(root) = Node::from_bytes(&json)
        {
            // A PodTemplate has no `spec` of its own.
            for part in ["spec", "template"]
                .iter()
                .filter_map(|key| Members::of(root.raw(), pace).member(key))
            {
                self.find_images(part, MAX_IMAGE_DEPTH, pace, &mut images);
            }
        }
        let name = (MatchedField::Name, Cow::from(object.name()));
        let label = |(key, value)| (MatchedField::Label, [key, "=", value].concat().into());
        let images = images.into_iter().unique();
        let values = [name].into_iter().chain(object.labels().map(label));
        let values = values.chain(images.map(|image| (MatchedField::Image, image)));
        values
            .filter(|(_, value)| self.is_in(value))
            .map(|(field, value)| Match {
                field,
                value: value.into_owned(),
            })
            .collect()
    }

    /// Looks at the text after each `"image"`, which spares most objects from being parsed.
    fn may_be_in_image(&self, json: &[u8]) -> bool {
        const KEY: &[u8] = br#""image""#;
        memmem::find_iter(json, KEY).any(|at| {
            let mut pieces = json[at + KEY.len()..].split(|byte| *byte == b'"');
            let value = pieces.nth(1).unwrap_or_default();
            value.contains(&b'\\') || self.is_in(&String::from_utf8_lossy(value))
        })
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
            if depth > 1 {
                self.find_images(value, depth - 1, pace, found);
            }
        }
    }
}
