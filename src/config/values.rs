//! Kinds of value that the settings and the catalog share.

use std::{
    borrow::Cow,
    collections::BTreeMap,
    fmt,
    io::Read,
    ops::{Deref, DerefMut},
    path::{Path, PathBuf},
    str::FromStr,
    time::Duration,
};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, de::DeserializeOwned, de::Error as _};
use serde_json::Value;

/// A length of time, written like `500ms`, `7d` or `forever`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(into = "String")]
pub struct Span {
    millis: u64,
}

impl Span {
    /// A century: long enough, and still safe to add to any clock.
    pub const FOREVER: Self = Self::hours(100 * 365 * 24);

    pub const fn millis(millis: u64) -> Self {
        Self { millis }
    }

    pub const fn seconds(seconds: u64) -> Self {
        Self::millis(seconds * 1000)
    }

    pub const fn hours(hours: u64) -> Self {
        Self::seconds(hours * 3600)
    }

    pub const fn as_millis(self) -> u64 {
        self.millis
    }

    pub const fn duration(self) -> Duration {
        Duration::from_millis(self.millis)
    }
}

impl FromStr for Span {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.ends_with('M') {
            return Err(format!("`{text}` could be minutes or months; write `m` for minutes, or give days"));
        }
        match text.trim().to_lowercase().as_str() {
            "forever" => Ok(Self::FOREVER),
            lower => match humantime::parse_duration(lower) {
                Ok(length) => {
                    Ok(Self::millis(u64::try_from(length.as_millis()).unwrap_or(u64::MAX)).min(Self::FOREVER))
                }
                Err(_) => Err(format!("`{text}` is not a duration; write it with a unit, like `30s`, `15m` or `7d`")),
            },
        }
    }
}

impl fmt::Display for Span {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let units = [(86_400_000, "d"), (3_600_000, "h"), (60_000, "m"), (1000, "s")];
        match units.into_iter().find(|(size, _)| self.millis >= *size && self.millis.is_multiple_of(*size)) {
            _ if *self == Self::FOREVER => out.write_str("forever"),
            Some((size, unit)) => write!(out, "{}{unit}", self.millis / size),
            None => write!(out, "{}ms", self.millis),
        }
    }
}

impl From<Span> for String {
    fn from(span: Span) -> Self {
        span.to_string()
    }
}

impl<'de> Deserialize<'de> for Span {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::String(text) => text.parse(),
            other => other.to_string().parse(),
        }
        .map_err(D::Error::custom)
    }
}

impl JsonSchema for Span {
    fn schema_name() -> Cow<'static, str> {
        "Duration".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "description": "A duration, such as `30s`, `7d` or `forever`"})
    }
}

/// A list, which may be written without brackets when it has one item.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(transparent)]
pub struct OneOrMany<T>(pub Vec<T>);

impl<T> OneOrMany<T> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl<T> Default for OneOrMany<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> Deref for OneOrMany<T> {
    type Target = Vec<T>;

    fn deref(&self) -> &Vec<T> {
        &self.0
    }
}

impl<T> DerefMut for OneOrMany<T> {
    fn deref_mut(&mut self) -> &mut Vec<T> {
        &mut self.0
    }
}

impl<'de, T: DeserializeOwned> Deserialize<'de> for OneOrMany<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let list = match Value::deserialize(deserializer)? {
            Value::Null => Vec::new(),
            Value::Array(items) => items,
            one => vec![one],
        };
        serde_json::from_value(Value::Array(list)).map(Self).map_err(D::Error::custom)
    }
}

impl<T: JsonSchema> JsonSchema for OneOrMany<T> {
    fn schema_name() -> Cow<'static, str> {
        format!("OneOrMany{}", T::schema_name()).into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let item = generator.subschema_for::<T>();
        json_schema!({"anyOf": [item, {"type": "array", "items": item}]})
    }
}

/// Text that is never shown again, or where to read it from.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, deny_unknown_fields, expecting = "a secret is text in quotes, {env: NAME} or {file: PATH}")]
pub enum Secret {
    Text(String),
    Env { env: String },
    File { file: PathBuf },
}

#[derive(Debug, thiserror::Error)]
pub enum SecretError {
    #[error("the environment variable {0} is not set, or is empty")]
    Unset(String),
    #[error(transparent)]
    File(#[from] TextError),
}

impl Secret {
    /// What is shown in a secret's place. Applying it again keeps the stored secret.
    pub const HIDDEN: &str = "(hidden)";

    pub fn hidden() -> Self {
        Self::Text(Self::HIDDEN.into())
    }

    /// Reads the variable or file, with `folder` as the base of a relative path.
    pub fn resolve(&mut self, folder: &Path) -> Result<(), SecretError> {
        let text = match self {
            Self::Text(_) => return Ok(()),
            Self::Env { env } => std::env::var(&env)
                .ok()
                .filter(|text| !text.is_empty())
                .ok_or_else(|| SecretError::Unset(env.clone()))?,
            Self::File { file } => read_text(&folder.join(file), 1 << 20)?.trim_end_matches(['\r', '\n']).to_owned(),
        };
        *self = Self::Text(text);
        Ok(())
    }

    /// The text, once resolved.
    pub fn text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(Self::HIDDEN)
    }
}

/// Kafka's property names have dots, which TOML reads as nesting unless they are quoted. Both spellings work.
pub(super) fn properties<'de, D: Deserializer<'de>>(deserializer: D) -> Result<BTreeMap<String, Secret>, D::Error> {
    let mut flat = BTreeMap::new();
    let mut waiting: Vec<_> = BTreeMap::<String, Value>::deserialize(deserializer)?.into_iter().collect();
    while let Some((name, value)) = waiting.pop() {
        match (Secret::deserialize(&value), value) {
            (Ok(secret), _) => drop(flat.insert(name, secret)),
            (_, Value::Object(nested)) => waiting.extend(nested.into_iter().map(|(k, v)| (format!("{name}.{k}"), v))),
            (_, scalar) => drop(flat.insert(name, Secret::Text(scalar.to_string()))),
        }
    }
    Ok(flat)
}

#[derive(Debug, thiserror::Error)]
pub enum TextError {
    #[error("cannot read {}: {}", .0.display(), .1)]
    Unreadable(PathBuf, std::io::Error),
    #[error("{} is larger than the limit of {}", .0.display(), bytesize::ByteSize(*.1))]
    TooLarge(PathBuf, u64),
    #[error("{} is not UTF-8 text; save it as UTF-8", .0.display())]
    NotText(PathBuf),
}

/// Reads a text file, honouring its byte-order mark.
pub fn read_text(path: &Path, bytes_max: u64) -> Result<String, TextError> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(bytes_max.saturating_add(1)).read_to_end(&mut bytes))
        .map_err(|error| TextError::Unreadable(path.into(), error))?;
    if bytes.len() as u64 > bytes_max {
        return Err(TextError::TooLarge(path.into(), bytes_max));
    }
    decode_text(&bytes).ok_or_else(|| TextError::NotText(path.into()))
}

pub fn decode_text(bytes: &[u8]) -> Option<String> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    (!is_malformed).then(|| text.into_owned())
}

/// The known name that is nearest to what was typed, if any is near.
pub fn nearest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = typed.to_lowercase();
    let scored = known.into_iter().map(|name| (strsim::jaro_winkler(&typed, &name.to_lowercase()), name));
    scored.filter(|(score, _)| *score > 0.8).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, name)| name)
}

/// "; did you mean `x`?" for the nearest known name, or nothing when none is near.
pub fn did_you_mean<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    nearest(typed, known).map(|name| format!("; did you mean `{name}`?")).unwrap_or_default()
}
