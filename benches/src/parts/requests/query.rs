//! The requests under test.

use crate::{
    fixture::ALL_PODS,
    pod::{self, Pod},
};
use std::collections::BTreeSet;

/// One kind of request: a row of the table.
pub(crate) struct Query {
    pub(crate) name: &'static str,
    /// The request's variants, which are sent in turn.
    pub(crate) paths: Vec<String>,
    /// How many pods each answer has.
    pub(crate) pods: usize,
}

impl Query {
    pub(crate) fn all(pods: &[Pod]) -> [Self; 5] {
        // Each variant is first compared with the apiserver's answer, which takes time.
        let query = |name, each, variants, path: fn(&Pod) -> String| {
            let mut paths = Vec::from_iter(pods.iter().map(path).collect::<BTreeSet<_>>());
            // Neighbours in the store would be kinder to the CPU's caches than real clients are.
            fastrand::Rng::with_seed(0).shuffle(&mut paths);
            paths.truncate(variants);
            Self {
                name,
                paths,
                pods: each,
            }
        };
        [
            query("GET one pod", 1, 1000, Pod::path),
            query("LIST by label", pod::PER_APP, 200, |pod| {
                format!("{ALL_PODS}?labelSelector=app%3D{}", pod.app.name)
            }),
            query("LIST by node", pod::PER_NODE, 50, |pod| {
                format!("{ALL_PODS}?fieldSelector=spec.nodeName%3D{}", pod.node)
            }),
            query("LIST a namespace", pod::PER_NAMESPACE, 25, Pod::collection),
            query("LIST all", pods.len(), 1, |_| ALL_PODS.into()),
        ]
    }

    pub(crate) fn is_get(&self) -> bool {
        self.pods == 1
    }

    pub(crate) fn connections(&self) -> usize {
        self.paths.len().min(4)
    }
}
