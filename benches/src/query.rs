//! The requests under test.

use crate::pod::{self, Pod};
use std::collections::BTreeSet;

/// Each variant is first compared with the apiserver's answer, which takes time.
const MAX_VARIANTS: usize = 1000;

/// One kind of request: a row of the table.
pub(crate) struct Query {
    pub(crate) name: &'static str,
    /// Its variants, which are sent in turn.
    pub(crate) paths: Vec<String>,
    /// The length of each answer's list, or `None` for a single pod.
    pub(crate) items: Option<usize>,
    pub(crate) connections: usize,
}

impl Query {
    pub(crate) fn all(pods: &[Pod]) -> Vec<Self> {
        let query = |name, items, path: fn(&Pod) -> String| {
            let paths: BTreeSet<_> = pods.iter().map(path).collect();
            let mut paths = Vec::from_iter(paths);
            // Neighbours in the store would be kinder to the CPU's caches than real clients are.
            fastrand::Rng::with_seed(0).shuffle(&mut paths);
            paths.truncate(MAX_VARIANTS);
            Self {
                name,
                connections: paths.len().min(4),
                paths,
                items,
            }
        };
        vec![
            query("GET one pod", None, Pod::path),
            query("LIST by label", Some(pod::PER_APP), |pod| {
                format!("/api/v1/pods?labelSelector=app%3D{}", pod.app.name)
            }),
            query("LIST by node", Some(pod::PER_NODE), |pod| {
                format!("/api/v1/pods?fieldSelector=spec.nodeName%3D{}", pod.node)
            }),
            query(
                "LIST one namespace",
                Some(pod::PER_NAMESPACE),
                Pod::collection,
            ),
            query("LIST all pods", Some(pods.len()), |_| "/api/v1/pods".into()),
        ]
    }
}
