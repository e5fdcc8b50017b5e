//! Who is calling, and what they may do.
//!
//! In shared mode every caller acts as informerd, within the limits of [`SharedModeGuard`].
//!
//! In caller mode every decision is upstream's own. [`Authorizer`] asks for it in a
//! SelfSubjectAccessReview that is sent as the caller, which checks the credential and the right
//! in one step. A request that is not known to be allowed is forwarded as the caller, and so gets
//! the apiserver's own refusal. So is a read whose reviews the caller's account can't pay for.

mod access_check;
mod account;
mod attributes;
mod authenticator;
mod authorizer;
mod caller;
mod certificate;
mod decisions;
mod demand;
mod digest;
mod grant_cache;
mod identity;
mod impersonation;
mod mode;
mod read_only;
mod review;
mod revocation;
mod shared_mode;
#[cfg(test)]
pub(crate) mod testing;
mod upstream_check;
mod user_names;

pub(crate) use self::{
    access_check::Grant,
    authenticator::Authenticator,
    authorizer::{Authorization, Authorizer},
    caller::{Caller, Credentials},
    identity::Identity,
    mode::Mode,
    read_only::check_read_only,
    revocation::revocation,
    shared_mode::{
        SharedModeGuard, check_no_impersonation, check_origin, is_self_review, parent_segment,
    },
    user_names::{UserName, UserNames},
};
pub use self::{certificate::CREDENTIAL_ID, upstream_check::check_upstream};
