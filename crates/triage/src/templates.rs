//! The pod templates of one namespace by label, so that no Service has to try them all.

use crate::relations::References;
use foldhash::HashMap;
use std::sync::Arc;

/// Each key is a label, as in `app=web`.
pub(crate) struct Templates(HashMap<String, Vec<Arc<References>>>);

impl FromIterator<Arc<References>> for Templates {
    fn from_iter<I: IntoIterator<Item = Arc<References>>>(workloads: I) -> Self {
        let mut by_label = HashMap::<_, Vec<_>>::default();
        for workload in workloads {
            for (key, value) in workload.template_labels() {
                let known = by_label.entry(format!("{key}={value}")).or_default();
                known.push(workload.clone());
            }
        }
        Self(by_label)
    }
}

impl Templates {
    /// Whether some workload makes pods that `service` selects. Its selector has only equalities.
    pub(crate) fn match_any(&self, service: &References) -> bool {
        let (Some(text), Some(selector)) = (service.selector_text(), service.selector()) else {
            return false;
        };
        let having = |label| self.0.get(label).map_or(&[][..], Vec::as_slice);
        let fewest = text.split(',').map(having).min_by_key(|it| it.len());
        fewest.is_some_and(|all| all.iter().any(|it| it.makes_pods_for(&selector)))
    }
}
