//! What a search remembers of an object.

use informerd_store::Object;
use informerd_wire::value::fold_case;
use itertools::Itertools;
use memchr::memmem::{self, Finder};

pub(super) const IMAGE_KEY: &str = r#""image""#;

/// Texts with their case folded, which spare most objects from being read. The name is left out, so
/// that the pods of one workload have one gist.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Gist {
    labels: Box<str>,
    /// The text after each `"image"`, or `None` if it takes a parser to read one of them.
    images: Option<Box<str>>,
}

/// Each label as `key=value`.
pub(super) fn labels(object: &Object) -> impl Iterator<Item = String> {
    object
        .labels()
        .map(|(key, value)| [key, "=", value].concat())
}

impl Gist {
    pub(super) fn of(object: &Object, has_images: bool) -> Self {
        let mut json = Vec::new();
        if has_images {
            object.write_item(&mut json);
        }
        let images = memmem::find_iter(&json, IMAGE_KEY).map(|at| {
            let mut pieces = json[at + IMAGE_KEY.len()..].split(|byte| *byte == b'"');
            String::from_utf8_lossy(pieces.nth(1).unwrap_or_default())
        });
        let images = Some(images.format("\n").to_string()).filter(|it| !it.contains('\\'));
        Self {
            labels: fold_case(&labels(object).join("\n")).into(),
            images: images.map(|it| fold_case(&it).into()),
        }
    }

    pub(super) fn may_have_label(&self, text: &Finder<'_>) -> bool {
        text.find(self.labels.as_bytes()).is_some()
    }

    pub(super) fn may_have_image(&self, text: &Finder<'_>) -> bool {
        let images = self.images.as_ref();
        images.is_none_or(|it| !it.is_empty() && text.find(it.as_bytes()).is_some())
    }

    pub(super) fn heap_size(&self) -> usize {
        self.labels.len() + self.images.as_ref().map_or(0, |it| it.len())
    }
}
