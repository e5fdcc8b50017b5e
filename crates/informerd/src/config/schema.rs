//! Keeps config/schema.json in step with the flags. `UPDATE_SCHEMA=1` rewrites that file.

use super::{Config, sources::key};
use clap::{Arg, ArgAction, Args, Command};
use serde_json::{Map, Value, json};
use std::{env, fs};

const FILE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../config/schema.json");

fn property(flag: &Arg) -> Value {
    let choices = Vec::from_iter(
        flag.get_possible_values()
            .iter()
            .map(|it| it.get_name().to_owned()),
    );
    let one = match flag.get_value_names().map(|names| names[0].as_str()) {
        _ if matches!(flag.get_action(), ArgAction::SetTrue) => json!({"type": "boolean"}),
        Some("BOOL") => json!({"type": "boolean"}),
        _ if !choices.is_empty() => json!({"enum": choices}),
        Some("COUNT") => json!({"type": "integer", "minimum": 0}),
        Some("SIZE") => json!({"type": ["string", "integer"]}),
        Some("TYPE") => json!({"oneOf": [{"type": "string"}, resource()]}),
        _ => json!({"type": "string"}),
    };
    let mut property = match flag.get_action() {
        ArgAction::Append => json!({"type": "array", "items": one}),
        _ => one,
    };
    property["description"] = json!(flag.get_help().map(ToString::to_string));
    property
}

fn resource() -> Value {
    let text = json!({"type": "string"});
    json!({
        "type": "object",
        "required": ["name"],
        "additionalProperties": false,
        "properties": {
            "name": text,
            "namespaces": {"type": "array", "items": text},
            "labelSelector": text,
            "fieldSelector": text,
            "dropManagedFields": {"type": "boolean"},
            "indexes": {"type": "object", "additionalProperties": text},
        },
    })
}

#[test]
fn the_file_has_every_setting() {
    let command = Config::augment_args(Command::default());
    let flags = command
        .get_arguments()
        .filter(|flag| flag.get_id() != "config");
    let properties =
        Map::from_iter(flags.map(|flag| (key(flag.get_id().as_str()), property(flag))));
    for key in properties.keys() {
        let error = serde_json::from_value::<Config>(json!({key: {}})).unwrap_err();
        assert!(!error.to_string().contains("unknown field"), "{error}");
    }
    let schema = json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "The configuration of informerd",
        "type": "object",
        "additionalProperties": false,
        "properties": properties,
    });
    if env::var_os("UPDATE_SCHEMA").is_some() {
        fs::write(FILE, format!("{schema:#}\n")).unwrap();
    }
    assert_eq!(
        serde_json::from_slice::<Value>(&fs::read(FILE).unwrap()).unwrap(),
        schema
    );
}
