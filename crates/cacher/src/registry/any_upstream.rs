//! A [`ListWatch`] as a trait object, so that the registry and its users need no type parameter.

use crate::{CacheContext, CacheId, Cacher, ListWatch, ResourceOptions, start_cacher};
use futures_util::future::BoxFuture;
use informerd_upstream::{Error, Fetched, Identity, Purpose, discovery::ApiResource};
use std::sync::Arc;

/// Each reflector still gets the concrete type, so an event costs no dynamic call.
pub(super) trait AnyUpstream: Send + Sync {
    fn start_cacher(
        &self,
        id: CacheId,
        configured: bool,
        options: Arc<ResourceOptions>,
        context: Arc<CacheContext>,
    ) -> Arc<Cacher>;
    fn catalog(&self) -> BoxFuture<'_, Result<Vec<ApiResource>, Error>>;
    fn fetch<'a>(
        &'a self,
        purpose: Purpose,
        url: &'a str,
        accept: &'a str,
    ) -> BoxFuture<'a, Result<Fetched, Error>>;
    fn identity(&self) -> BoxFuture<'_, Identity>;
    fn is_reachable(&self) -> BoxFuture<'_, bool>;
    fn is_offline(&self) -> bool;
}

impl<T: ListWatch + Clone> AnyUpstream for T {
    fn start_cacher(
        &self,
        id: CacheId,
        configured: bool,
        options: Arc<ResourceOptions>,
        context: Arc<CacheContext>,
    ) -> Arc<Cacher> {
        start_cacher(self.clone(), id, configured, options, context)
    }

    fn catalog(&self) -> BoxFuture<'_, Result<Vec<ApiResource>, Error>> {
        ListWatch::catalog(self)
    }

    fn fetch<'a>(
        &'a self,
        purpose: Purpose,
        url: &'a str,
        accept: &'a str,
    ) -> BoxFuture<'a, Result<Fetched, Error>> {
        ListWatch::fetch(self, purpose, url, accept)
    }

    fn identity(&self) -> BoxFuture<'_, Identity> {
        ListWatch::identity(self)
    }

    fn is_reachable(&self) -> BoxFuture<'_, bool> {
        ListWatch::is_reachable(self)
    }

    fn is_offline(&self) -> bool {
        ListWatch::is_offline(self)
    }
}
