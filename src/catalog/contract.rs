//! From an event to its topic's record: the schema, the key, the partition and the envelope.

use std::borrow::Cow;

use jsonschema::{ValidationError, error::ValidationErrorKind};
use serde_json::json;

use super::{Topic, topic::KeySource};
use crate::{
    condition::{Facts, Number, Operand},
    event::{
        FieldPath, Record,
        change::{self, ChangeEvent, ChangeType, Format},
        envelope::{Envelope, Provenance},
        json::{self, Node},
    },
    store::Sealer,
};

/// Why an event may not go on its topic. No text here names the topic or quotes the payload.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("{}{reason}", if .field.is_empty() { String::new() } else { format!("`{field}`: ") })]
    Contract { field: String, reason: String },
    #[error("`{0}` identifies the event, and must be a text or number that is not empty")]
    NoKey(String),
    #[error("the event's values do not place it anywhere")]
    NoPartition,
    #[error("the event, with its envelope, is larger than {0} bytes")]
    TooLarge(u64),
}

pub struct Incoming<'a> {
    pub payload: Node<'a>,
    /// What `key.from` and `partition_by` read.
    pub facts: &'a dyn Facts,
    pub provenance: Provenance<'a>,
    pub headers: &'a [(&'a str, &'a [u8])],
    /// Used when the topic does not take its key from the payload.
    pub key: Option<&'a str>,
}

impl Topic {
    /// `signer` hashes keys.
    pub fn record(&self, event: &Incoming<'_>, signer: &Sealer, bytes_max: u64) -> Result<Record, Refusal> {
        let payload = json::text(event.payload);
        if payload.len() as u64 > bytes_max {
            return Err(Refusal::TooLarge(bytes_max));
        }
        let change = self.check(event)?;
        let key = self.key_of(event, change.as_ref())?.map(|key| {
            match self.spec.key.as_ref().is_some_and(|spec| spec.hash) {
                true => signer.hashed_key(&key).into(),
                false => key,
            }
        });
        let partition = self.partition_by.as_ref().map(|rule| match rule.value(event.facts) {
            Some(Operand::Number(Number::Integer(number))) if (0..self.partitions.into()).contains(&number) => {
                Ok(number as u32)
            }
            _ => Err(Refusal::NoPartition),
        });
        let mut builder = Record::builder(
            partition.transpose()?,
            key.as_deref().map(str::as_bytes),
            payload.len() + Envelope::SIZE_GUESS,
        );
        self.envelope.write_headers(&event.provenance, &mut builder);
        event.headers.iter().for_each(|(name, value)| builder.header(name, value));
        let record = builder.value(|out| self.envelope.wrap(&event.provenance, &self.name, payload, out));
        if record.size() as u64 > bytes_max { Err(Refusal::TooLarge(bytes_max)) } else { Ok(record) }
    }

    /// Reads a payload of this topic's change format.
    pub fn changes(
        &self,
        payload: &[u8],
        key: Option<&[u8]>,
        received: jiff::Timestamp,
    ) -> Result<Vec<ChangeEvent>, change::ChangeError> {
        let id_field = match &self.key {
            // A hashed field is sensitive, and must not come back as the entity's id.
            KeySource::Field(path) if self.spec.key.as_ref().is_some_and(|key| !key.hash) => {
                path.first().map(String::as_str)
            }
            _ => None,
        };
        change::decode(
            self.spec.format,
            payload,
            &change::Origin { topic: &self.name, key, received, edge: self.spec.edge.as_ref(), id_field },
        )
    }

    /// On a topic of changes, gives the first change.
    fn check(&self, event: &Incoming<'_>) -> Result<Option<ChangeEvent>, Refusal> {
        let Some(validator) = &self.validator else { return Ok(None) };
        if !self.holds_changes() {
            return if validator.is_valid(event.payload) {
                Ok(None)
            } else {
                validator.validate(event.payload).map(|()| None).map_err(broken)
            };
        }
        let unreadable = |reason: String| Refusal::Contract { field: String::new(), reason };
        // With a key rule the record's key will identify the row, whatever its columns are called.
        let key = event.key.or(self.spec.key.as_ref().map(|_| "key")).map(str::as_bytes);
        let changes = self
            .changes(json::text(event.payload), key, jiff::Timestamp::now())
            .map_err(|error| unreadable(error.to_string()))?;
        for change in &changes {
            if let Some(field) = self.stray_member(change, event.payload) {
                let reason = "a change event has no such member; an entity's properties go in `entity_properties`";
                return Err(Refusal::Contract { field, reason: reason.into() });
            }
            let text = serde_json::to_vec(&change.entity_properties).unwrap_or_default();
            let properties = json::parse(&text, json::DEPTH_ANY).map_err(|error| unreadable(error.to_string()))?;
            // Only a creation need carry every property.
            let is_excused = |error: &ValidationError<'_>| {
                change.kind != ChangeType::EntityCreated
                    && matches!(error.kind(), ValidationErrorKind::Required { .. })
                    && error.instance_path().as_str().is_empty()
            };
            if let Some(error) = validator.iter_errors(properties.root()).find(|error| !is_excused(error)) {
                return Err(broken(error));
            }
        }
        Ok(changes.into_iter().next())
    }

    /// Producers may add members of their own. But beside an update that says nothing, one is a misplaced property.
    fn stray_member(&self, change: &ChangeEvent, payload: Node<'_>) -> Option<String> {
        let is_empty = self.spec.format == Format::Change
            && matches!(change.kind, ChangeType::EntityCreated | ChangeType::EntityUpdated)
            && change.entity_properties.is_empty()
            && change.changed_properties.is_empty();
        if !is_empty {
            return None;
        }
        let mut names = json::members(payload).map(|(name, _)| name);
        names.find(|name| !change::MEMBERS.contains(&name.strip_prefix("event_").unwrap_or(name))).map(String::from)
    }

    /// Whether the schema lists a field's values, and this text is not among them.
    pub fn rules_out(&self, field: &FieldPath, text: &str) -> bool {
        let Some((validator, names)) = self.validator.as_ref().zip(field.members()) else { return false };
        let sample = names.iter().rfold(json!(text), |inner, name| json!({name: inner})).to_string();
        let is_unlisted = |error: ValidationError<'_>| {
            matches!(error.kind(), ValidationErrorKind::Enum { .. } | ValidationErrorKind::Constant { .. })
        };
        json::parse(sample.as_bytes(), json::DEPTH_ANY)
            .is_ok_and(|sample| validator.iter_errors(sample.root()).any(is_unlisted))
    }

    fn key_of<'a>(&self, event: &Incoming<'a>, change: Option<&ChangeEvent>) -> Result<Option<Cow<'a, str>>, Refusal> {
        let given = event.key.map(Cow::Borrowed);
        let (key, name) = match &self.key {
            // One entity's changes stay in order without anyone having to ask.
            KeySource::None => {
                return Ok(given
                    .or(change.map(|change| change.entity_id.clone().into()))
                    .filter(|key| !key.is_empty()));
            }
            KeySource::Field(path) => {
                let property = change.and_then(|change| {
                    let document =
                        json::parse(change.entity_properties.get(path.first()?)?.get().as_bytes(), json::DEPTH_ANY)
                            .ok()?;
                    Some(json::scalar_text(json::descend(document.root(), &path[1..])?)?.into_owned().into())
                });
                (property.or_else(|| json::scalar_text(json::descend(event.payload, path)?)), &path[..])
            }
            KeySource::Request(paths) => {
                let fact =
                    paths.iter().find_map(|path| event.facts.get(path)).map(|fact| fact.to_text().into_owned().into());
                (fact.or(given), paths.first().and_then(|path| path.last()).map_or(&[][..], std::slice::from_ref))
            }
        };
        key.filter(|key| !key.is_empty()).map(Some).ok_or_else(|| Refusal::NoKey(name.join(".")))
    }
}

fn broken(error: ValidationError<'_>) -> Refusal {
    let steps =
        error.instance_path().as_str().split('/').skip(1).map(|step| step.replace("~1", "/").replace("~0", "~"));
    let missing = match error.kind() {
        ValidationErrorKind::Required { property } => property.as_str().map(String::from),
        _ => None,
    };
    let reason = if missing.is_some() { "it is required".into() } else { error.masked_with("the value").to_string() };
    let field = steps.chain(missing).fold(String::new(), |path, step| match step.parse::<usize>() {
        Ok(position) => format!("{path}[{position}]"),
        Err(_) if path.is_empty() => step,
        Err(_) => format!("{path}.{step}"),
    });
    Refusal::Contract { field, reason }
}
