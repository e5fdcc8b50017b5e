//! The managers of the latest writes to `scale` through this instance.
//!
//! The apiserver records none for a write of 0, which removes `spec.replicas` from a Scale, nor for
//! later writes while that field has no owner. See `ToParent` in apimachinery's
//! `pkg/util/managedfields/scalehandler.go`.

use informerd_wire::ResourceVersion;
use parking_lot::Mutex;
use std::collections::VecDeque;

const MAX_SCALINGS: usize = 4096;

#[derive(Default)]
pub(crate) struct Scalings(Mutex<VecDeque<(Scaling, String)>>);

/// One change of one object.
#[derive(PartialEq)]
pub(crate) struct Scaling {
    pub(crate) from: ResourceVersion,
    pub(crate) to: ResourceVersion,
    pub(crate) uid: String,
}

impl Scalings {
    pub(crate) fn record(&self, scaling: Scaling, manager: String) {
        let mut all = self.0.lock();
        if all.len() == MAX_SCALINGS {
            all.pop_front();
        }
        all.push_back((scaling, manager));
    }

    pub(crate) fn manager(&self, scaling: &Scaling) -> Option<String> {
        let all = self.0.lock();
        let (_, manager) = all.iter().find(|(it, _)| it == scaling)?;
        Some(manager.clone())
    }
}
