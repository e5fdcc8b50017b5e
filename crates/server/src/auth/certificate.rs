use super::{identity::Identity, impersonation::User};
use crate::transport::ClientChain;
use std::time::SystemTime;
use x509_parser::{parse_x509_certificate, x509::AttributeTypeAndValue};

/// The attribute in which Kubernetes keeps a user's uid.
const UID: &str = "1.3.6.1.4.1.57683.2";

const AUTHENTICATED: &str = "system:authenticated";

/// Who the apiserver would take the holder of this chain for, if it is good now.
pub(super) fn identity(chain: &ClientChain) -> Option<Identity> {
    let (_, certificate) = parse_x509_certificate(chain.verified()?).ok()?;
    let subject = certificate.subject();
    let text = |it: &AttributeTypeAndValue<'_>| it.as_str().ok().map(str::to_owned);
    let uids = subject
        .iter_attributes()
        .filter(|it| it.attr_type().to_id_string() == UID);
    let mut uids = uids.map(text).collect::<Option<Vec<_>>>()?;
    let mut user = User {
        name: text(subject.iter_common_name().last()?)?,
        uid: uids.pop(),
        groups: subject
            .iter_organization()
            .map(text)
            .collect::<Option<_>>()?,
        extra: Vec::new(),
    };
    // Naming it also keeps upstream from adding the groups of a service account.
    let classed = |group: &String| group == AUTHENTICATED || group == "system:unauthenticated";
    if user.name != "system:anonymous" && !user.groups.iter().any(classed) {
        user.groups.push(AUTHENTICATED.into());
    }
    let expires = SystemTime::from(certificate.validity().not_after.to_datetime());
    (uids.is_empty() && user.fits_headers())
        .then(|| Identity::certified(user.name.clone(), user.headers(), expires))
}
