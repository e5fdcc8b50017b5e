//! `/informerd/verify`. Its answer has counts and no names, since its caller may lack the right to list.

use informerd_cacher::Verification;
use serde::{Deserialize, Serialize};

pub const VERIFY_PATH: &str = "/informerd/verify";

#[derive(Debug, Serialize, Deserialize)]
pub struct Verified {
    pub caches: Vec<VerifiedCache>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct VerifiedCache {
    pub name: String,
    #[serde(flatten)]
    pub result: VerifyResult,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "result", rename_all = "lowercase")]
pub enum VerifyResult {
    Same,
    Different {
        missing: usize,
        outdated: usize,
        extra: usize,
    },
    Failed {
        message: String,
    },
}

impl From<(String, Verification)> for VerifiedCache {
    fn from((name, verification): (String, Verification)) -> Self {
        let result = match verification {
            Ok(None) => VerifyResult::Same,
            Ok(Some(difference)) => VerifyResult::Different {
                missing: difference.missing,
                outdated: difference.outdated,
                extra: difference.extra,
            },
            Err(cause) => VerifyResult::Failed {
                message: cause.to_string(),
            },
        };
        Self { name, result }
    }
}
