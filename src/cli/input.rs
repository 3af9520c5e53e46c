//! What commands that take an event share: its text, and its headers.

use std::{io::Read, path::PathBuf};

use serde_json::value::RawValue;

use super::{CliError, Outcome};

#[derive(clap::Args)]
pub(super) struct Payload {
    /// The JSON [default: standard input]
    #[arg(value_name = "JSON", conflicts_with_all = ["data", "file"])]
    text: Option<String>,
    /// The JSON, or @FILE
    #[arg(short, long, value_name = "JSON", conflicts_with = "file")]
    data: Option<String>,
    /// A file that holds the JSON
    #[arg(short, long)]
    file: Option<PathBuf>,
    /// A header, as NAME:VALUE or NAME=VALUE
    #[arg(short = 'H', long = "header", value_name = "HEADER", value_parser = header)]
    pub headers: Vec<(String, String)>,
}

fn header(text: &str) -> Result<(String, String), &'static str> {
    text.split_once([':', '='])
        .map(|(name, value)| (name.trim().into(), value.trim().into()))
        .ok_or("write it as NAME:VALUE")
}

impl Payload {
    pub fn text(&self) -> Outcome<String> {
        let given = self.text.as_deref().or(self.data.as_deref()).filter(|text| *text != "-");
        let mut bytes = Vec::new();
        match (given.and_then(|text| text.strip_prefix('@')).map(PathBuf::from).or(self.file.clone()), given) {
            (Some(file), _) => return Ok(crate::config::read_text(&file, u64::MAX)?),
            (None, Some(text)) => return Ok(text.into()),
            (None, None) => std::io::stdin().read_to_end(&mut bytes)?,
        };
        crate::config::decode_text(&bytes).ok_or_else(|| CliError::Failed("standard input is not UTF-8 text".into()))
    }

    /// Each of the JSON values in it, with its text unchanged.
    pub fn values(&self) -> Outcome<Vec<Box<RawValue>>> {
        let values = serde_json::Deserializer::from_str(&self.text()?).into_iter().collect::<Result<_, _>>();
        values.map_err(|error| CliError::Failed(format!("not JSON: {error}")))
    }
}
