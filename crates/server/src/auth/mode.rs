use super::{authorizer::Authorizer, shared_mode::SharedModeGuard};
use std::sync::Arc;

/// The value of `--auth`.
pub(crate) enum Mode {
    Shared(SharedModeGuard),
    Caller(Arc<Authorizer>),
}
