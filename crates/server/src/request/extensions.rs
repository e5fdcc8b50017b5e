//! Takes informerd's own parameters out of a request. The apiserver would ignore them, so a request
//! that has one is refused unless it is understood.

use super::ApiError;
use http::request::Parts;
use informerd_wire::{
    list_query::{self, ListQuery},
    parameters::{Parameters, has_unreadable},
    path::ResourcePath,
    projection::{self, Projection},
};
use std::sync::Arc;

#[derive(Default)]
pub(super) struct Extensions {
    pub(super) projection: Option<Arc<Projection>>,
    pub(super) list_query: Option<Arc<ListQuery>>,
}

impl Extensions {
    pub(super) fn take(
        head: &Parts,
        path: &ResourcePath,
        query: &mut Parameters<'_>,
    ) -> Result<Self, ApiError> {
        let mut taken = Self::default();
        if head.method.is_safe() {
            taken.projection = take_projection(query)?;
        }
        // A proxy's parameters are for the application behind it.
        if path.subresource.is_none() {
            check_readable(head, query)?;
            taken.list_query = take_list_query(head, path, query)?;
        }
        // Counts have no fields to keep.
        if taken.list_query.as_ref().is_some_and(|it| it.counts()) {
            taken.projection = None;
        }
        Ok(taken)
    }
}

fn check_readable(head: &Parts, query: &Parameters<'_>) -> Result<(), ApiError> {
    let text = head.uri.query().unwrap_or_default();
    let mut names = list_query::PARAMETERS
        .into_iter()
        .chain([projection::PARAMETER]);
    match names.find(|name| !query.intact() && has_unreadable(text, name)) {
        Some(name) => Err(ApiError::bad_request(format_args!(
            "{name} can't be read; in a URL, write % as %25 and ; as %3B"
        ))),
        None => Ok(()),
    }
}

fn take_projection(query: &mut Parameters<'_>) -> Result<Option<Arc<Projection>>, ApiError> {
    let parsed = query.get(projection::PARAMETER).map(str::parse).transpose();
    let projection = parsed.map_err(|error| {
        ApiError::bad_request(format_args!("keepFields can't be used: {error}"))
    })?;
    query.remove(projection::PARAMETER);
    Ok(projection.map(Arc::new))
}

fn take_list_query(
    head: &Parts,
    path: &ResourcePath,
    query: &mut Parameters<'_>,
) -> Result<Option<Arc<ListQuery>>, ApiError> {
    let Some(name) = query.names().find(|it| list_query::is_meant_for_query(it)) else {
        return Ok(None);
    };
    // Upstream would answer a DELETE with `where` by deleting the whole collection.
    if !head.method.is_safe() || (path.name.is_some() && !path.legacy_watch) {
        return Err(ApiError::bad_request(format_args!(
            "{name} works only when reading a collection"
        )));
    }
    let taken = ListQuery::take(path, query).map_err(ApiError::bad_request)?;
    Ok(Some(Arc::new(taken)))
}
