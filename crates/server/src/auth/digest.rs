use aws_lc_rs::digest::{Context, SHA256};

/// A SHA-256 digest, which stands for a credential wherever that would outlive its connection.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Digest([u8; 32]);

impl Digest {
    pub(super) fn of<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> Self {
        let mut context = Context::new(&SHA256);
        for part in parts {
            context.update(&part.len().to_le_bytes());
            context.update(part);
        }
        Self(
            context
                .finish()
                .as_ref()
                .try_into()
                .expect("it has 32 bytes"),
        )
    }

    pub(super) fn with(&self, more: &[u8]) -> Self {
        Self::of([&self.0, more])
    }
}
