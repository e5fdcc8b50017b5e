//! Reads the YAML of a kubeconfig.
//!
//! kubectl writes names such as `12e4567` and `oN` without quotes, and this parser would take those
//! for a number and a boolean. So the fields that hold names are given their type, and only those.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use serde_saphyr::{DuplicateKeyPolicy, options};
use std::io::Cursor;

type Entries = Option<Vec<Option<Entry>>>;

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
struct Document {
    #[serde(skip_serializing_if = "Option::is_none")]
    current_context: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    clusters: Entries,
    #[serde(skip_serializing_if = "Option::is_none")]
    contexts: Entries,
    #[serde(skip_serializing_if = "Option::is_none")]
    users: Entries,
    #[serde(flatten)]
    others: Map<String, Value>,
}

#[derive(Deserialize, Serialize)]
struct Entry {
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    context: Option<Context>,
    #[serde(flatten)]
    others: Map<String, Value>,
}

#[derive(Deserialize, Serialize)]
struct Context {
    #[serde(skip_serializing_if = "Option::is_none")]
    cluster: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    user: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    namespace: Option<String>,
    #[serde(flatten)]
    others: Map<String, Value>,
}

/// The YAML mappings in one of kubectl's files. An error quotes nothing of the file.
pub(crate) fn documents(bytes: Vec<u8>) -> Result<Vec<Value>, String> {
    let options = options! { duplicate_keys: DuplicateKeyPolicy::LastWins };
    let value = |document: Result<Document, serde_saphyr::Error>| match document {
        Ok(document) => Ok(json!(document)),
        // Further lines are an excerpt of the file.
        Err(error) => Err(error.to_string().lines().take(1).collect()),
    };
    serde_saphyr::read_with_options(&mut Cursor::new(bytes), options)
        .map(value)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_text_whatever_it_looks_like() {
        for name in ["12e4567", "oN", ".inF", "1.10"] {
            let text = format!(
                "current-context: {name}\ncontexts: [{{name: {name}, context: {{user: {name}}}}}]"
            );
            let context = json!({"name": name, "context": {"user": name}});
            let expected = json!({"current-context": name, "contexts": [context]});
            assert_eq!(documents(text.into()), Ok(vec![expected]));
        }
    }

    #[test]
    fn an_error_quotes_no_value() {
        for text in ["secret", "users: secret", "users: [secret]", "a: [secret"] {
            let error = documents(text.into()).unwrap_err();
            assert!(!error.contains("secret"), "{error}");
        }
    }
}
