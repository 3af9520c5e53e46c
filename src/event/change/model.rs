//! The change event that every format becomes.

use std::{
    collections::{BTreeMap, HashSet},
    mem,
};

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{json::same_value, key::join_escaped};

/// Values by name, as their exact text. Compare them with [`same_value`].
pub type Properties = BTreeMap<String, Box<RawValue>>;

/// The members that a change event may have in JSON.
pub const MEMBERS: &[&str] = &[
    "id",
    "type",
    "entity_type",
    "entity_id",
    "timestamp",
    "entity_properties",
    "changed_properties",
    "old_values",
    "new_values",
    "edge_type",
    "from",
    "to",
    "metric_name",
    "metric_value",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum ChangeType {
    EntityCreated,
    EntityUpdated,
    EntityDeleted,
    EdgeCreated,
    EdgeDeleted,
    MetricChanged,
    MetricThreshold,
    #[serde(rename = "TYPE_SCHEMA_CHG")]
    TypeSchemaChanged,
    BranchMerged,
    TransformDone,
}

impl ChangeType {
    pub const ALL: [Self; 10] = [
        Self::EntityCreated,
        Self::EntityUpdated,
        Self::EntityDeleted,
        Self::EdgeCreated,
        Self::EdgeDeleted,
        Self::MetricChanged,
        Self::MetricThreshold,
        Self::TypeSchemaChanged,
        Self::BranchMerged,
        Self::TransformDone,
    ];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::EntityCreated => "ENTITY_CREATED",
            Self::EntityUpdated => "ENTITY_UPDATED",
            Self::EntityDeleted => "ENTITY_DELETED",
            Self::EdgeCreated => "EDGE_CREATED",
            Self::EdgeDeleted => "EDGE_DELETED",
            Self::MetricChanged => "METRIC_CHANGED",
            Self::MetricThreshold => "METRIC_THRESHOLD",
            Self::TypeSchemaChanged => "TYPE_SCHEMA_CHG",
            Self::BranchMerged => "BRANCH_MERGED",
            Self::TransformDone => "TRANSFORM_DONE",
        }
    }

    pub fn is_creation(self) -> bool {
        matches!(self, Self::EntityCreated | Self::EdgeCreated)
    }

    pub fn is_deletion(self) -> bool {
        matches!(self, Self::EntityDeleted | Self::EdgeDeleted)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Side {
    Before,
    After,
}

/// Marks one of the two rows that an Iceberg update consists of. The row is the event's `entity_properties`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Half {
    pub side: Side,
    /// Shared by the two rows. Empty when the export left it out.
    pub commit: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ChangeEvent {
    /// The source's own id for the event.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    #[serde(rename = "type")]
    pub kind: ChangeType,
    pub entity_type: String,
    pub entity_id: String,
    pub timestamp: Timestamp,
    /// What is known of the entity after the change; for a deletion, before it.
    #[serde(default)]
    pub entity_properties: Properties,
    /// Every property that changed or, where the old value is unknown, may have.
    #[serde(default)]
    pub changed_properties: Vec<String>,
    #[serde(default)]
    pub old_values: Properties,
    #[serde(default)]
    pub new_values: Properties,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub edge_type: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub from: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub to: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub metric_name: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub metric_value: Option<Box<RawValue>>,
    /// A row that was read, not changed.
    #[serde(skip)]
    pub snapshot: bool,
    #[serde(skip)]
    pub half: Option<Half>,
    /// The time of the earliest event absorbed into this one.
    #[serde(skip)]
    pub since: Option<Timestamp>,
}

impl ChangeEvent {
    /// An event without properties.
    pub fn new(kind: ChangeType, entity_type: String, entity_id: String, timestamp: Timestamp) -> Self {
        Self {
            id: None,
            kind,
            entity_type,
            entity_id,
            timestamp,
            entity_properties: Properties::new(),
            changed_properties: Vec::new(),
            old_values: Properties::new(),
            new_values: Properties::new(),
            edge_type: None,
            from: None,
            to: None,
            metric_name: None,
            metric_value: None,
            snapshot: false,
            half: None,
            since: None,
        }
    }

    /// The identity under which state is kept and order is held, such as `Device/d1` or `Server/s1/cpu`.
    pub fn subject(&self) -> String {
        let mut parts = vec![self.entity_type.as_str(), self.entity_id.as_str()];
        parts.extend(self.metric_name.as_deref());
        if self.edge_type.is_some() {
            parts.extend([&self.edge_type, &self.from, &self.to].map(|part| part.as_deref().unwrap_or_default()));
        }
        join_escaped(parts, '/')
    }

    pub fn changed_names(&self) -> HashSet<String> {
        self.changed_properties.iter().cloned().collect()
    }

    /// Describes the step from one row to another. A column that `before` lacks counts as changed, from unknown.
    pub fn set_rows(&mut self, mut before: Properties, after: Properties) {
        self.changed_properties.clear();
        self.new_values.clear();
        for (name, new) in &after {
            if before.get(name).is_some_and(|old| same_value(old, new)) {
                before.remove(name);
            } else {
                self.changed_properties.push(name.clone());
                self.new_values.insert(name.clone(), new.clone());
            }
        }
        self.changed_properties.extend(before.keys().filter(|name| !after.contains_key(*name)).cloned());
        self.old_values = before;
        self.entity_properties = after;
    }

    /// Merges in an event about the same subject that arrived later: the first old values, the last new ones.
    ///
    /// First and last go by timestamp, and by arrival when the timestamps are equal.
    pub fn absorb(&mut self, later: ChangeEvent) {
        let mut other = later;
        let (start, other_start) = (self.since.unwrap_or(self.timestamp), other.since.unwrap_or(other.timestamp));
        let (first, second) = if other_start < start { (&mut other, &mut *self) } else { (&mut *self, &mut other) };

        let first_kind = first.kind;
        let mut old_values = mem::take(&mut first.old_values);
        let (mut changed, changed_first) = (first.changed_properties.clone(), first.changed_names());
        // What the first event changed from unknown stays unknown: the second only knows the value in between.
        for (name, old) in mem::take(&mut second.old_values) {
            if !first_kind.is_creation() && !changed_first.contains(&name) {
                old_values.entry(name).or_insert(old);
            }
        }
        let added = second.changed_properties.iter().filter(|name| !changed_first.contains(*name));
        changed.extend(added.cloned());

        if other.timestamp >= self.timestamp {
            mem::swap(self, &mut other);
        }
        self.inherit(other);
        if first_kind.is_creation() && self.kind == ChangeType::EntityUpdated {
            self.kind = first_kind;
        }
        self.old_values = old_values;
        self.changed_properties = changed;
        self.since = Some(start.min(other_start));
    }

    /// Takes the values of an older event about which this one says nothing.
    fn inherit(&mut self, older: ChangeEvent) {
        if older.kind.is_deletion() && !self.kind.is_deletion() {
            return;
        }
        let changed = self.changed_names();
        let untouched = |(name, _): &(String, _)| !changed.contains(name);
        for (name, value) in older.entity_properties.into_iter().filter(untouched) {
            self.entity_properties.entry(name).or_insert(value);
        }
        if !self.kind.is_deletion() {
            for (name, value) in older.new_values.into_iter().filter(untouched) {
                let latest = self.entity_properties.get(&name).cloned().unwrap_or(value);
                self.new_values.entry(name).or_insert(latest);
            }
        }
    }
}
