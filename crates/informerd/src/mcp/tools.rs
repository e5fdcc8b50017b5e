//! The tools, and the command line that a call of each stands for.

mod table;

pub(super) use self::table::{CONTEXTS, TOOLS};

use super::reply::Cut;
use anyhow::{Result, bail, ensure};
use informerd_wire::did_you_mean;
use rmcp::model::{JsonObject, ToolAnnotations};
use serde_json::{Value, json};

/// It has the name of its command.
pub(super) struct Tool {
    pub(super) name: &'static str,
    about: &'static str,
    parameters: &'static [Parameter],
    pub(super) cut: Cut,
}

#[derive(Clone, Copy)]
struct Parameter {
    name: &'static str,
    about: &'static str,
    kind: Kind,
    place: Place,
    is_required: bool,
}

#[derive(Clone, Copy)]
enum Kind {
    Text,
    Texts,
    /// A number, with its default.
    Count(u16),
    Switch,
    Choice(&'static [&'static str]),
}

/// Where a parameter goes on the command line.
#[derive(Clone, Copy)]
enum Place {
    Flag(&'static str),
    Operand,
    /// The operand after a type, or without a type `--name`.
    Name,
    Namespace,
    Context,
}

pub(super) struct Call {
    pub(super) tool: &'static Tool,
    /// No value is a word of its own before `--`, so none can be taken for a flag.
    pub(super) words: Vec<String>,
    pub(super) context: Option<String>,
    pub(super) namespace_flag: String,
    /// It names no type, and starts no cache.
    pub(super) reads_what_is_cached: bool,
}

impl Tool {
    pub(super) fn describe(&self) -> rmcp::model::Tool {
        let parameters = || self.parameters.iter();
        let properties =
            JsonObject::from_iter(parameters().map(|it| (it.name.into(), it.schema())));
        let required = Vec::from_iter(parameters().filter(|it| it.is_required).map(|it| it.name));
        let schema = rmcp::model::object(json!({
            "type": "object",
            "properties": properties,
            "required": required,
            "additionalProperties": false,
        }));
        let annotations = ToolAnnotations::new().read_only(true).open_world(false);
        rmcp::model::Tool::new(self.name, self.about, schema).with_annotations(annotations)
    }

    pub(super) fn call(&'static self, arguments: &JsonObject) -> Result<Call> {
        let known = || self.parameters.iter().map(|it| it.name);
        if let Some(name) = arguments.keys().find(|name| known().all(|it| it != *name)) {
            let hint = did_you_mean(name, known());
            bail!("{} has no parameter {name:?}{hint}", self.name);
        }
        let (mut flags, mut operands, mut context) = (Vec::new(), Vec::new(), None);
        let mut namespace_flag = "--all-namespaces".to_owned();
        for parameter in self.parameters {
            for value in parameter.values(arguments.get(parameter.name))? {
                match (parameter.place, parameter.kind) {
                    (Place::Flag(flag), Kind::Switch) => flags.push(format!("--{flag}")),
                    (Place::Flag(flag), _) => flags.push(format!("--{flag}={value}")),
                    (Place::Name, _) if operands.is_empty() => {
                        flags.push(format!("--name={value}"))
                    }
                    (Place::Operand | Place::Name, _) => operands.push(value),
                    (Place::Namespace, _) => namespace_flag = format!("--namespace={value}"),
                    (Place::Context, _) => context = Some(value),
                }
            }
        }
        let names_types = flags.iter().any(|it| it.starts_with("--types="));
        let (start, end) = ([self.name.into(), namespace_flag.clone()], ["--".into()]);
        Ok(Call {
            tool: self,
            words: [&start[..], &flags, &end, &operands].concat(),
            context,
            namespace_flag,
            reads_what_is_cached: matches!(self.name, "search" | "changes") && !names_types,
        })
    }
}

impl Parameter {
    const fn new(name: &'static str, place: Place, about: &'static str) -> Self {
        Self {
            name,
            about,
            kind: Kind::Text,
            place,
            is_required: false,
        }
    }

    const fn about(self, about: &'static str) -> Self {
        Self { about, ..self }
    }

    const fn of(self, kind: Kind) -> Self {
        Self { kind, ..self }
    }

    const fn required(mut self) -> Self {
        self.is_required = true;
        self
    }

    fn schema(&self) -> Value {
        let mut schema = match self.kind {
            Kind::Text => json!({"type": "string"}),
            Kind::Texts => json!({"type": "array", "items": {"type": "string"}}),
            Kind::Count(default) => json!({"type": "integer", "minimum": 1, "default": default}),
            Kind::Switch => json!({"type": "boolean"}),
            Kind::Choice(choices) => json!({"type": "string", "enum": choices}),
        };
        schema["description"] = self.about.into();
        schema
    }

    /// Assistants often send `null` or `""` for a parameter that they mean to leave out.
    fn values(&self, given: Option<&Value>) -> Result<Vec<String>> {
        let name = self.name;
        let given = given.filter(|it| !it.is_null() && *it != "");
        ensure!(given.is_some() || !self.is_required, "{name} is required");
        Ok(match (self.kind, given) {
            (Kind::Count(default), None) => vec![default.to_string()],
            (_, None) | (Kind::Switch, Some(Value::Bool(false))) => Vec::new(),
            (Kind::Switch, Some(Value::Bool(true))) => vec![String::new()],
            (Kind::Count(_), Some(Value::Number(count))) => vec![count.to_string()],
            (Kind::Text | Kind::Texts, Some(Value::String(text))) => vec![text.clone()],
            (Kind::Choice(all), Some(Value::String(it))) if all.contains(&&**it) => {
                vec![it.clone()]
            }
            (Kind::Texts, Some(Value::Array(all))) if all.iter().all(Value::is_string) => all
                .iter()
                .filter_map(Value::as_str)
                .map(Into::into)
                .collect(),
            (Kind::Choice(all), _) => bail!("{name} must be one of {}", all.join(", ")),
            _ => bail!("{name} must have the type {}", self.schema()["type"]),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::query_commands::Query;

    #[test]
    fn each_parameter_is_one_that_its_command_takes() {
        for tool in TOOLS.iter().filter(|it| it.name != CONTEXTS) {
            for parameter in tool.parameters {
                let sample = |it: &Parameter| match (it.kind, it.name) {
                    (Kind::Count(_), _) => json!(7),
                    (Kind::Switch, _) => json!(true),
                    (Kind::Choice(all), _) => json!(all[1]),
                    (_, "at" | "since" | "until") => json!("5m"),
                    _ => json!("name"),
                };
                let given = tool
                    .parameters
                    .iter()
                    .filter(|it| it.is_required)
                    .chain([parameter]);
                let arguments = given.map(|it| (it.name.into(), sample(it))).collect();
                let words = tool.call(&arguments).unwrap().words;
                assert_eq!(
                    Query::from_words(&words).err().map(|it| it.to_string()),
                    None,
                    "{words:?}"
                );
            }
        }
    }
}
