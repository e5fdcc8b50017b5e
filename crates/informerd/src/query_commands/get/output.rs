use super::template::Template;
use informerd_wire::json_path::{BadPath, JsonPath, split_list};
use std::str::FromStr;

/// The value of `--output`.
#[derive(Clone)]
pub(super) enum Output {
    Table,
    Wide,
    Name,
    Json,
    Yaml,
    JsonPath(Template),
    CustomColumns(Vec<(String, JsonPath)>),
}

impl Output {
    /// Whether it prints objects, and no rows.
    pub(super) fn is_document(&self) -> bool {
        matches!(self, Self::Json | Self::Yaml | Self::JsonPath(_))
    }

    pub(super) fn needs_objects(&self) -> bool {
        self.is_document() || matches!(self, Self::CustomColumns(_))
    }
}

impl FromStr for Output {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let column = |text: &str| {
            let (header, path) = text
                .split_once(':')
                .ok_or("write each column as HEADER:PATH")?;
            let path = path.parse().map_err(|it: BadPath| it.to_string())?;
            Ok((header.to_owned(), path))
        };
        match (text, text.split_once('=')) {
            ("table", _) => Ok(Self::Table),
            ("wide", _) => Ok(Self::Wide),
            ("name", _) => Ok(Self::Name),
            ("json", _) => Ok(Self::Json),
            ("yaml", _) => Ok(Self::Yaml),
            (_, Some(("jsonpath", template))) => template.parse().map(Self::JsonPath),
            (_, Some(("custom-columns", columns))) => split_list(columns)
                .map(column)
                .collect::<Result<_, _>>()
                .map(Self::CustomColumns),
            _ => Err("expected table, wide, name, json, yaml, jsonpath=TEMPLATE or custom-columns=HEADER:PATH,...".into()),
        }
    }
}
