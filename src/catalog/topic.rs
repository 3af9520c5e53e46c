//! A topic, checked and compiled.

use std::sync::Arc;

use jsonschema::{Validator, error::ValidationErrorKind, json::JsonText};
use serde_json::json;

use super::{
    Rules,
    problem::Report,
    route::REQUEST_FACTS,
    spec::{Ack, Guarantee, KeySpec, Storage, TopicSpec},
};
use crate::{
    condition::Condition,
    config::Span,
    event::{change::Format, envelope::Envelope},
};

/// Where responders write the results of requests that have a callback.
pub const CALLBACK_TOPIC: &str = "callback.out";
/// Where Waybill tells of schema changes and stale consumers.
pub const CATALOG_TOPIC: &str = "waybill.event.catalog.changed";

const PARTITIONS_MAX: u32 = 10_000;

pub struct Topic {
    pub name: Arc<str>,
    /// As declared, with what its events or its parent add.
    pub spec: Arc<TopicSpec>,
    pub storage: Storage,
    pub envelope: Envelope,
    pub partitions: u32,
    pub partition_by: Option<Condition>,
    /// A retry or dead-letter topic that only its parent declares.
    pub is_child: bool,
    pub(super) validator: Option<Arc<Validator<JsonText>>>,
    pub(super) key: KeySource,
}

pub(super) enum KeySource {
    None,
    Field(Vec<String>),
    /// The first of these facts that is set.
    Request(Vec<Vec<String>>),
}

impl Topic {
    pub(super) fn compile(spec: Arc<TopicSpec>, before: Option<&Self>, rules: &Rules, report: &mut Report<'_>) -> Self {
        check_options(&spec, report);
        let unchanged =
            before.filter(|before| before.spec.schema == spec.schema).and_then(|before| before.validator.clone());
        let validator = unchanged.or_else(|| {
            let built =
                jsonschema::options_for::<JsonText>().should_validate_formats(false).build(spec.schema.as_ref()?);
            let broken = |error: jsonschema::ValidationError<'_>| {
                let member = format!("schema{}", error.instance_path().as_str().replace('/', "."));
                let remedy = match error.kind() {
                    ValidationErrorKind::Referencing(_) => "A `$ref` must point inside the schema",
                    _ if member.ends_with(".type") => "Use object, array, string, number, integer, boolean or null",
                    _ if member.ends_with(".required") => "List the names beside `properties`, like `required: [id]`",
                    _ => "Correct it",
                };
                report.add(&member, format!("the schema is broken: {error}"), remedy);
            };
            built.map(Arc::new).map_err(broken).ok()
        });
        Self {
            name: spec.name.as_str().into(),
            storage: if rules.has_kafka { spec.storage.unwrap_or(Storage::Kafka) } else { Storage::Local },
            envelope: spec.envelope.unwrap_or(if spec.existing { Envelope::None } else { Envelope::Standard }),
            partitions: spec.partitions.unwrap_or(1).clamp(1, PARTITIONS_MAX),
            partition_by: spec
                .partition_by
                .as_ref()
                .and_then(|rule| report.rule("partition_by", rule, rules, REQUEST_FACTS)),
            key: spec.key.as_ref().map_or(KeySource::None, |key| key_source(key, &spec, report)),
            is_child: false,
            validator,
            spec,
        }
    }

    pub fn is_ready(&self) -> bool {
        self.spec.lacking().is_empty()
    }

    pub fn is_on_kafka(&self) -> bool {
        self.storage != Storage::Local
    }

    pub fn is_kept_locally(&self) -> bool {
        self.storage != Storage::Kafka
    }

    pub fn holds_changes(&self) -> bool {
        self.spec.format != Format::Json
    }

    /// The path parameter that is the key, when nothing else can be.
    pub fn key_parameter(&self) -> Option<&str> {
        match &self.key {
            KeySource::Request(facts) if facts.len() == 1 && facts[0][0] == "params" => {
                facts[0].get(1).map(String::as_str)
            }
            _ => None,
        }
    }

    pub fn domain(&self) -> &str {
        self.spec.domain.as_deref().unwrap_or_else(|| self.name.split('.').next().unwrap_or_default())
    }
}

fn check_options(spec: &TopicSpec, report: &mut Report<'_>) {
    let partitions_fit = spec.partitions.is_none_or(|count| (1..=PARTITIONS_MAX).contains(&count));
    report.require(partitions_fit, "partitions", "the number of partitions is out of range", "Use 1 to 10000");
    report.require(
        spec.replication != Some(0),
        "replication",
        "a topic needs a replica",
        "Use 1 or more, or leave it to the broker",
    );
    report.require(
        spec.retention.is_none_or(|span| span.as_millis() > 0),
        "retention",
        "it would keep nothing",
        "Give a time, or `forever`",
    );
    report.require(
        !spec.config.contains_key("retention.ms"),
        "config",
        "`retention.ms` is set by `retention`",
        "Remove it from `config`",
    );
    let knows_count = spec.partition_by.is_none() || spec.partitions.is_some();
    report.require(
        knows_count,
        "partition_by",
        "its result cannot be checked without `partitions`",
        "Add `partitions`",
    );
    let stores_first = spec.ack == Ack::Queued || spec.storage == Some(Storage::Both);
    let is_consistent = spec.delivery != Guarantee::AtMostOnce || !stores_first;
    report.require(
        is_consistent,
        "delivery",
        "`at_most_once` never stores an event",
        "Remove `ack: queued` and `storage: both`",
    );
    let is_json = spec.format == Format::Json;
    report.require(
        !(is_json && spec.remember),
        "remember",
        "a `json` topic has no entities to remember",
        "Set `format`",
    );
    report.require(
        !(is_json && spec.edge.is_some()),
        "edge",
        "a `json` topic has no rows to read as edges",
        "Set `format`",
    );
    for (member, name) in [("retry_topic", &spec.retry_topic), ("dlt_topic", &spec.dlt_topic)] {
        report.require(
            name.as_ref() != Some(&spec.name),
            member,
            "it names the topic itself",
            "Add `.retry` or `.dlt` to the name",
        );
    }
}

fn key_source(key: &KeySpec, spec: &TopicSpec, report: &mut Report<'_>) -> KeySource {
    match (&key.field, &key.from) {
        (Some(field), None) => {
            let is_exposed = !key.hash && spec.sensitive.iter().any(|sensitive| sensitive.overlaps(field));
            report.require(
                !is_exposed,
                "key",
                "a sensitive field would be in clear in every record's key",
                "Add `hash: true` to `key`",
            );
            let members = field.members().filter(|members| !members.is_empty());
            report.require(
                members.is_some(),
                "key.field",
                "a key is one value, and this path names many",
                "Name a field outside any list",
            );
            members.map_or(KeySource::None, KeySource::Field)
        }
        (None, Some(from)) => {
            let fact = |root: &str, name: &str| {
                vec![root.to_owned(), if root == "headers" { name.to_lowercase() } else { name.into() }]
            };
            KeySource::Request(match from.split_once(['.', ':']) {
                None if from == "consumerId" => vec![vec![from.clone()]],
                Some(("headers" | "header", name)) => vec![fact("headers", name)],
                Some(("params" | "param", name)) => vec![fact("params", name)],
                Some(("query", name)) => vec![fact("query", name)],
                _ => ["params", "headers", "query"].map(|root| fact(root, from)).into(),
            })
        }
        _ => {
            report.add("key", "a key needs exactly one of `field` and `from`", "Keep one of them");
            KeySource::None
        }
    }
}

pub(super) fn built_in(name: &str) -> Option<TopicSpec> {
    let (purpose, storage, format) = match name {
        CALLBACK_TOPIC => ("Results of requests that asked for a callback", None, Format::Json),
        CATALOG_TOPIC => ("Schema changes and stale consumers", Some(Storage::Local), Format::Change),
        _ => return None,
    };
    Some(TopicSpec {
        name: name.into(),
        purpose: Some(purpose.into()),
        owner: Some("waybill".into()),
        schema: Some(Arc::new(json!({}))),
        retention: Some(Span::hours(7 * 24)),
        storage,
        format,
        ..TopicSpec::default()
    })
}

/// A retry or dead-letter topic has its parent's contract.
pub(super) fn child_of(parent: &TopicSpec, name: &str) -> TopicSpec {
    let role = if parent.dlt_topic.as_deref() == Some(name) { "Dead letters" } else { "Retries" };
    TopicSpec {
        name: name.into(),
        purpose: Some(format!("{role} of {}", parent.name)),
        envelope: parent.envelope.or(parent.existing.then_some(Envelope::None)),
        retry_topic: None,
        dlt_topic: None,
        existing: false,
        // What made the parent refuse a record, such as a size limit, must not refuse it here too.
        config: Default::default(),
        delivery: Guarantee::AtLeastOnce,
        allow: Default::default(),
        ..parent.clone()
    }
}
