use informerd_wire::json_path::{BadPath, JsonPath, split_list};
use std::str::FromStr;

/// The value of `--output`.
#[derive(Clone)]
pub(super) enum Output {
    Table,
    Wide,
    Name,
    Json,
    CustomColumns(Vec<(String, JsonPath)>),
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
        match (text, text.strip_prefix("custom-columns=")) {
            ("table", _) => Ok(Self::Table),
            ("wide", _) => Ok(Self::Wide),
            ("name", _) => Ok(Self::Name),
            ("json", _) => Ok(Self::Json),
            (_, Some(columns)) => split_list(columns)
                .map(column)
                .collect::<Result<_, _>>()
                .map(Self::CustomColumns),
            _ => Err("expected table, wide, name, json or custom-columns=HEADER:PATH,...".into()),
        }
    }
}
