//! An authority and its one certificate, which a Secret keeps.

use anyhow::{Context, Result};
use jiff::{Timestamp, ToSpan, tz::Offset};
use k8s_openapi::{ByteString, api::core::v1::Secret};
use kube::ResourceExt;
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose, date_time_ymd,
};

/// The annotation that says which names the certificate has.
const DNS_NAMES: &str = "informerd/dns-names";

const YEARS: i64 = 10;

pub(super) struct Kept {
    /// Only the fields that are informerd's.
    pub(super) secret: Secret,
    /// The authority's certificate, in PEM.
    pub(super) authority: String,
}

/// A certificate and its key, in PEM.
struct Pair {
    cert: String,
    key: String,
}

/// Keeps all that it can of the `existing` Secret, since clients already trust its authority.
pub(super) fn keep(existing: Option<Secret>, names: &[String]) -> Result<Kept> {
    let listed = names.join(",");
    let authority = match &existing {
        Some(secret) => Pair::read(secret, "ca")?,
        None => Pair::authority()?,
    };
    let serving = match existing.filter(|it| it.annotations().get(DNS_NAMES) == Some(&listed)) {
        Some(secret) => Pair::read(&secret, "tls")?,
        None => authority.issue(names)?,
    };
    let data = [
        ("ca.crt", authority.cert.clone()),
        ("ca.key", authority.key),
        ("tls.crt", serving.cert),
        ("tls.key", serving.key),
    ];
    let data = data.map(|(key, pem)| (key.into(), ByteString(pem.into())));
    let mut secret = Secret {
        type_: Some("kubernetes.io/tls".into()),
        data: Some(data.into()),
        ..Secret::default()
    };
    secret.annotations_mut().insert(DNS_NAMES.into(), listed);
    Ok(Kept {
        secret,
        authority: authority.cert,
    })
}

impl Pair {
    fn read(secret: &Secret, stem: &str) -> Result<Self> {
        let text = |key: String| -> Result<String> {
            let value = secret.data.as_ref().and_then(|data| data.get(&key));
            let value =
                value.with_context(|| format!("it has no {key}; delete it to get a new one"))?;
            String::from_utf8(value.0.clone()).with_context(|| format!("its {key} is not PEM"))
        };
        Ok(Self {
            cert: text(format!("{stem}.crt"))?,
            key: text(format!("{stem}.key"))?,
        })
    }

    fn authority() -> Result<Self> {
        let (key, mut params) = (KeyPair::generate()?, params("informerd-ca", Vec::new())?);
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        Ok(Self {
            cert: params.self_signed(&key)?.pem(),
            key: key.serialize_pem(),
        })
    }

    fn issue(&self, names: &[String]) -> Result<Self> {
        let issuer = KeyPair::from_pem(&self.key)
            .and_then(|key| Issuer::from_ca_cert_pem(&self.cert, key))
            .context("its ca.crt and ca.key are no authority")?;
        // The address is for `kubectl port-forward`.
        let names = [names, &["127.0.0.1".into()]].concat();
        let (key, mut params) = (KeyPair::generate()?, params("informerd", names)?);
        params.is_ca = IsCa::ExplicitNoCa;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        // Python verifies strictly, and so requires it.
        params.use_authority_key_identifier_extension = true;
        Ok(Self {
            cert: params.signed_by(&key, &issuer)?.pem(),
            key: key.serialize_pem(),
        })
    }
}

/// Valid since yesterday, since a client's clock may be behind.
fn params(common_name: &str, names: Vec<String>) -> Result<CertificateParams> {
    let today = Offset::UTC.to_datetime(Timestamp::now()).date();
    let mut params = CertificateParams::new(names)?;
    params
        .distinguished_name
        .push(DnType::CommonName, common_name);
    [params.not_before, params.not_after] = [today - 1.day(), today + YEARS.years()].map(|it| {
        let (month, day) = (it.month().unsigned_abs(), it.day().unsigned_abs());
        date_time_ymd(it.year().into(), month, day)
    });
    Ok(params)
}
