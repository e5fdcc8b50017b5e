//! Tells the patches that leave an object's endpoints alone from those that may not.

use serde_json::Value;

/// The top-level fields of Endpoints and EndpointSlices that no view changes.
const UNFILTERED: [&str; 4] = ["apiVersion", "kind", "metadata", "ports"];

/// Whether `patch` is JSON, as a merge or as a list of operations, and names only unfiltered fields.
pub fn spares_endpoints(patch: &[u8]) -> bool {
    let is_unfiltered = |field: &str| UNFILTERED.contains(&field);
    let spares = |pointer: &Value| {
        let field = pointer.as_str().and_then(|it| it.split('/').nth(1));
        field.is_some_and(is_unfiltered)
    };
    match serde_json::from_slice(patch) {
        Ok(Value::Object(merge)) => merge.keys().all(|key| is_unfiltered(key)),
        Ok(Value::Array(operations)) => operations
            .iter()
            .all(|it| spares(&it["path"]) && it.get("from").is_none_or(spares)),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_patch_of_other_fields_spares_the_endpoints() {
        for (patch, spares) in [
            (r#"{"metadata": {"labels": {"endpoints": "a"}}}"#, true),
            (r#"[{"op": "remove", "path": "/metadata/labels/a"}]"#, true),
            (r#"{"endpoints": []}"#, false),
            (r#"{"metadata": {}, "subsets": null}"#, false),
            (r#"{"$patch": "replace", "metadata": {}}"#, false),
            (r#"[{"op": "remove", "path": "/endpoints/0"}]"#, false),
            (r#"[{"op": "replace", "path": "", "value": {}}]"#, false),
            (
                r#"[{"op": "move", "from": "/subsets/0/ports", "path": "/ports"}]"#,
                false,
            ),
            ("endpoints: []", false),
        ] {
            assert_eq!(spares_endpoints(patch.as_bytes()), spares, "{patch}");
        }
    }
}
