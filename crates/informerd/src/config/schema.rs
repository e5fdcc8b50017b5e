//! Keeps config/schema.json in step with the flags. `UPDATE_SCHEMA=1` rewrites that file.

use super::{Config, sources::key};
use clap::{Args, Command};
use schemars::{
    JsonSchema, Schema, SchemaGenerator, generate::SchemaSettings, json_schema,
    transform::RecursiveTransform,
};
use serde_json::{Value, json};
use std::{borrow::Cow, env, fs};

const FILE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../config/schema.json");

/// Stands for `ByteSize`, which has no schema of its own.
pub(super) struct Size;

impl JsonSchema for Size {
    fn schema_name() -> Cow<'static, str> {
        "Size".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": ["string", "integer"]})
    }
}

/// Leaves out what is particular to Rust: its comments, its number formats, and `null` for `None`.
fn simplify(schema: &mut Schema) {
    for keyword in ["default", "description", "format"] {
        schema.remove(keyword);
    }
    if let Some(types) = schema.get_mut("type").filter(|it| it[1] == "null") {
        *types = types[0].take();
    }
    // schemars writes the variants that have comments as alternatives.
    let alternatives = schema.get("oneOf").and_then(Value::as_array);
    let names = alternatives.and_then(|all| {
        all.iter()
            .map(|it| it.get("const"))
            .collect::<Option<Vec<_>>>()
    });
    if let Some(names) = names {
        *schema = json_schema!({"enum": names});
    }
}

#[test]
fn the_file_has_every_setting() {
    let settings = SchemaSettings::draft07().with(|it| it.inline_subschemas = true);
    let generator = settings
        .with_transform(RecursiveTransform(simplify))
        .into_generator();
    let mut schema = generator.into_root_schema_for::<Config>().to_value();
    schema["title"] = "The configuration of informerd".into();
    let command = Config::augment_args(Command::default());
    for flag in command.get_arguments().filter(|it| it.get_id() != "config") {
        let property = schema["properties"].get_mut(key(flag.get_id().as_str()));
        let property = property.unwrap_or_else(|| panic!("{flag} has no key in the file"));
        property["description"] = json!(flag.get_help().map(ToString::to_string));
    }
    if env::var_os("UPDATE_SCHEMA").is_some() {
        fs::write(FILE, format!("{schema:#}\n")).unwrap();
    }
    assert_eq!(
        serde_json::from_slice::<Value>(&fs::read(FILE).unwrap()).unwrap(),
        schema
    );
}
