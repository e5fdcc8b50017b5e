//! Reads a list from upstream in pages of a bounded size.

use crate::ListWatch;
use futures_util::stream::{self, BoxStream};
use informerd_task::Backoff;
use informerd_upstream::{Error, Fetched, Purpose};
use informerd_wire::{ResourceVersion, list::ListMeta, parameters::Parameters};

/// Pages grow towards this many bytes, from a size that is safe for the largest objects.
pub(crate) const PAGE_SIZE: usize = 2 << 20;
/// Upstream walks the whole type for each page, so a large type is read in about this many, if
/// memory allows pages of that size.
const PAGES_PER_LIST: usize = 25;
const MAX_PAGE_SIZE: usize = 16 << 20;
const FIRST_PAGE_LIMIT: usize = 20;
pub(crate) const MAX_PAGE_LIMIT: usize = 2000;

/// A page is held whole and outside the memory limit, so large objects get a shorter first page.
pub(crate) fn first_page_limit(largest_object: usize) -> usize {
    (PAGE_SIZE / largest_object.max(1)).clamp(1, FIRST_PAGE_LIMIT)
}

pub(crate) struct Page {
    pub(crate) fetched: Fetched,
    pub(crate) meta: ListMeta,
}

/// The pages of one list.
pub(crate) struct Pages<'a, L> {
    upstream: &'a L,
    purpose: Purpose,
    path: String,
    query: Parameters<'static>,
    accept: &'static str,
    limit: usize,
    max_size: usize,
    /// How many objects followed the first page, if upstream said.
    total: usize,
    /// The list's version, once its last page has been read.
    pub(crate) version: Option<ResourceVersion>,
}

impl<'a, L: ListWatch> Pages<'a, L> {
    pub(crate) fn new(
        upstream: &'a L,
        purpose: Purpose,
        path: String,
        query: Parameters<'static>,
        accept: &'static str,
        limit: usize,
    ) -> Self {
        Self {
            upstream,
            purpose,
            path,
            query,
            accept,
            limit,
            max_size: PAGE_SIZE,
            total: 0,
            version: None,
        }
    }

    /// For a list whose objects are known to have about `usual_size` bytes each.
    pub(crate) fn sized_for(
        upstream: &'a L,
        purpose: Purpose,
        path: String,
        query: Parameters<'static>,
        accept: &'static str,
        usual_size: usize,
    ) -> Self {
        let limit = (PAGE_SIZE / usual_size.max(1)).clamp(1, MAX_PAGE_LIMIT);
        Self::new(upstream, purpose, path, query, accept, limit)
    }

    /// Lets the pages of a large type be larger, as far as suits this limit on memory.
    pub(crate) fn within(self, memory_limit: usize) -> Self {
        Self {
            max_size: (memory_limit / 128).clamp(PAGE_SIZE, MAX_PAGE_SIZE),
            ..self
        }
    }

    /// Overrides the length of the next page.
    pub(crate) fn set_limit(&mut self, limit: usize) {
        self.limit = limit;
    }

    pub(crate) async fn next(&mut self) -> Result<Option<Page>, Error> {
        while self.version.is_none() {
            self.query.set("limit", self.limit);
            let url = self.query.url(&self.path);
            match retry_throttled(|| self.upstream.fetch(self.purpose, &url, self.accept)).await {
                Err(Error::TooLarge) if self.limit > 1 => {
                    self.limit = self.limit.div_ceil(8);
                }
                fetched => return self.advance(fetched?).map(Some),
            }
        }
        Ok(None)
    }

    pub(crate) fn into_stream(self) -> BoxStream<'a, Result<Page, Error>> {
        Box::pin(stream::try_unfold(self, |mut pages| async move {
            Ok(pages.next().await?.map(|page| (page, pages)))
        }))
    }

    fn advance(&mut self, fetched: Fetched) -> Result<Page, Error> {
        let meta = ListMeta::read(&fetched.document()?);
        if meta.token.is_empty() {
            self.version = Some(meta.required_version()?);
        }
        // The token holds the version.
        self.query.remove("resourceVersion");
        self.query.remove("resourceVersionMatch");
        self.query.set("continue", meta.token.clone());
        self.total = self.total.max(meta.remaining.unwrap_or(0));
        let limit_for = |size: usize| self.limit * size / fetched.body.len().max(1);
        let usual = limit_for(PAGE_SIZE).clamp(1, MAX_PAGE_LIMIT);
        self.limit = usual.max(limit_for(self.max_size).min(self.total / PAGES_PER_LIST));
        Ok(Page { fetched, meta })
    }
}

/// Repeats one of the requests of a list while upstream throttles it. Failing the list instead
/// would repeat all the requests before this one.
pub(crate) async fn retry_throttled<T, F>(request: impl Fn() -> F) -> Result<T, Error>
where
    F: Future<Output = Result<T, Error>>,
{
    const MAX_RETRIES: usize = 3;
    let mut backoff = Backoff::new();
    for _ in 0..MAX_RETRIES {
        match request().await {
            Err(error) if error.code() == Some(429) => backoff.pause(error.retry_after()).await,
            result => return result,
        }
    }
    request().await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_page_is_shorter_once_objects_are_known_to_be_large() {
        let limits = [0, 9_000, 1_000_000, 3_000_000].map(first_page_limit);
        assert_eq!(limits, [20, 20, 2, 1]);
    }
}
