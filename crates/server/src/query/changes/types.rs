//! The types of a question about changes. The record also has some that are no longer cached or served.

use crate::{
    query::{
        access::scope,
        question::{Changes, Subject},
        service::Call,
    },
    request::ApiError,
};
use informerd_cacher::{QueriedType, ResourceArg, past::Span};
use informerd_upstream::discovery::ApiResource;
use itertools::Itertools;
use std::{slice, time::SystemTime};

/// What the record has of a question's times.
#[derive(Default)]
struct RecordedTypes {
    /// The types that are served now, and those of the record that no longer are.
    served: Vec<ApiResource>,
    spans: Vec<Span>,
}

impl Call<'_> {
    /// Also returns the type of the family's top object, if the question has one.
    pub(super) async fn types_of_changes(
        &self,
        question: &Changes,
    ) -> Result<(Vec<QueriedType>, Option<QueriedType>), ApiError> {
        let recorded = self.recorded_types(question).await;
        if recorded.served.is_empty() {
            self.knows_types().await?;
        }
        let namespace = question.namespace();
        match &question.subject {
            Subject::Types(types, _) => {
                Ok((self.resolve(&types.0, namespace, &recorded).await?, None))
            }
            Subject::Objects(objects) => {
                let mut types = self.resolve(&[], None, &recorded).await?;
                types.retain(|it| {
                    objects.iter().any(|object| {
                        object.group_and_kind() == (&it.api.resource.group, &it.api.kind)
                    })
                });
                Ok((types, None))
            }
            Subject::Family(root, _) => {
                let root = self
                    .resolve(slice::from_ref(&root.0), namespace, &recorded)
                    .await?
                    .remove(0);
                self.check_namespace(&root, namespace).await?;
                let others = self
                    .resolve(&[], scope(&root, namespace), &recorded)
                    .await?;
                Ok(([vec![root.clone()], others].concat(), Some(root)))
            }
        }
    }

    async fn resolve(
        &self,
        args: &[ResourceArg],
        namespace: Option<&str>,
        recorded: &RecordedTypes,
    ) -> Result<Vec<QueriedType>, ApiError> {
        if args.is_empty() {
            let has_changes = |api: &&ApiResource| {
                let is_within = |it: &Span| {
                    it.scope.namespace.is_none()
                        || namespace.is_none()
                        || it.scope.namespace.as_deref() == namespace
                };
                (api.namespaced || namespace.is_none())
                    && recorded
                        .spans
                        .iter()
                        .any(|it| it.scope.resource == api.resource && is_within(it))
            };
            let types = recorded
                .served
                .iter()
                .filter(has_changes)
                .map(QueriedType::unnamed);
            return Ok(types.chain(self.types(args, namespace).await?).collect());
        }
        let each = args
            .iter()
            .map(|arg| QueriedType::named(arg, &recorded.served));
        match each.flatten_ok().collect::<Result<Vec<_>, _>>() {
            Ok(types) if !types.is_empty() => Ok(types),
            _ => self.types(args, namespace).await,
        }
    }

    async fn recorded_types(&self, question: &Changes) -> RecordedTypes {
        let Some(record) = &self.service.record else {
            return RecordedTypes::default();
        };
        let mut spans = record.spans(SystemTime::UNIX_EPOCH).await;
        spans.retain(|span| question.since.is_none_or(|it| it.0 <= span.until));
        let mut served = self.service.caches.registry.served_types();
        for span in spans.iter().rev().unique_by(|it| &it.scope.resource) {
            let lacks = |served: &[ApiResource], resource: &_| {
                served.iter().all(|it| it.resource != *resource)
            };
            // A type was served when its cache began, and may have been removed by its end.
            if lacks(&served, &span.scope.resource)
                && let Ok(then) = record.discovery(span.since).await
            {
                let others = then
                    .resources
                    .iter()
                    .filter(|it| lacks(&served, &it.resource));
                served.extend(others.cloned().collect_vec());
            }
        }
        RecordedTypes { served, spans }
    }
}
