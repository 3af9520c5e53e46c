//! Where a topic's fields lie in its records: to mask the sensitive ones, and to tell which one a rule reads.

use super::Topic;
use crate::event::{
    FieldPath, Step,
    change::Format,
    json::{self, Node, Selection},
};

/// JSON, shown in place of a sensitive value.
pub const MASK: &str = "\"•••\"";

/// Other producers may write a payload bare, so a field is hidden wherever it could be.
const WRAPPERS: [Option<&str>; 3] = [None, Some("payload"), Some("data")];

fn steps<'a>(names: impl IntoIterator<Item = &'a str>) -> Vec<Step> {
    names.into_iter().map(|name| Step::Member(name.into())).collect()
}

fn has_scalar(node: Node<'_>, is_wanted: &dyn Fn(&str) -> bool) -> bool {
    let mut inner = json::members(node).map(|(_, child)| child).chain(json::elements(node).into_iter().flatten());
    json::scalar_text(node).is_some_and(|text| is_wanted(&text)) || inner.any(|child| has_scalar(child, is_wanted))
}

impl Topic {
    /// A record's value with a mark in place of each sensitive field.
    pub fn masked(&self, value: Node<'_>) -> Vec<u8> {
        let (paths, mut out) = (self.sensitive_paths(value), Vec::new());
        Selection { keep: None, hide: paths.iter().map(Vec::as_slice).collect(), mask: Some(MASK) }
            .copy(value, &mut out);
        out
    }

    /// Whether a record's key holds one of its sensitive values, as it may when another producer wrote it.
    pub fn key_reveals(&self, key: &str, value: Node<'_>) -> bool {
        let (paths, mut sensitive) = (self.sensitive_paths(value), Vec::new());
        Selection { keep: Some(paths.iter().map(Vec::as_slice).collect()), hide: Vec::new(), mask: None }
            .copy(value, &mut sensitive);
        let is_in_key = |text: &str| !text.is_empty() && key.contains(text);
        json::parse(&sensitive, json::DEPTH_ANY).map_or(true, |sensitive| has_scalar(sensitive.root(), &is_in_key))
    }

    fn sensitive_paths(&self, value: Node<'_>) -> Vec<Vec<Step>> {
        let mut paths = Vec::new();
        for wrapper in WRAPPERS {
            // A property that was put beside its holder is no less sensitive.
            for holder in self.property_holders().iter().chain([&[][..]].iter()) {
                let start = steps(wrapper.into_iter().chain(holder.iter().copied()));
                paths.extend(self.spec.sensitive.iter().map(|field| [&start[..], &field.0].concat()));
            }
            let payload = json::descend(value, wrapper.map(String::from).as_slice());
            let metric = payload.and_then(|payload| json::string(json::member(payload, "metric_name")?));
            let is_metric = |field: &FieldPath| {
                field.head().is_some_and(|name| name == "metric_value" || Some(name) == metric.as_deref())
            };
            if self.spec.format == Format::Change && self.spec.sensitive.iter().any(is_metric) {
                paths.push(steps(wrapper.into_iter().chain(["metric_value"])));
            }
        }
        paths
    }

    /// The members of a raw payload under which this format keeps an entity's properties.
    fn property_holders(&self) -> &'static [&'static [&'static str]] {
        match self.spec.format {
            Format::Json | Format::Iceberg | Format::Nessie => &[&[]],
            Format::Change => &[&["entity_properties"], &["old_values"], &["new_values"]],
            Format::Debezium => &[&["before"], &["after"], &["payload", "before"], &["payload", "after"]],
            Format::Canal => &[&["data"], &["old"]],
        }
    }

    /// The field that a read by a route or `partition_by` depends on, if any. They see the payload as it was sent.
    pub fn field_of_request(&self, read: &FieldPath) -> Option<FieldPath> {
        self.property_holders().iter().find_map(|holder| {
            let start = steps(["payload"].iter().chain(*holder).copied());
            let field = if start.starts_with(&read.0) { &[] } else { read.0.strip_prefix(&start[..])? };
            let in_row = field.strip_prefix(&[Step::Items]).filter(|_| self.spec.format == Format::Canal);
            Some(FieldPath(in_row.unwrap_or(field).to_vec()))
        })
    }

    /// The field that a subscription's read depends on, if any. On a topic of changes it sees the change event, and a
    /// member that the event lacks means the entity's property.
    pub fn field_of_event(&self, read: &FieldPath) -> Option<FieldPath> {
        let rest = FieldPath(read.0.get(1..).unwrap_or_default().to_vec());
        match read.head() {
            None => Some(FieldPath::whole()),
            Some("number") => self.field_of_event(&rest),
            Some("payload") if self.holds_changes() => match rest.head() {
                Some("entity_properties" | "old_values" | "new_values") => Some(FieldPath(rest.0[1..].to_vec())),
                Some("type" | "entity_type" | "entity_id" | "timestamp" | "changed_properties") => None,
                Some("edge_type" | "metric_name" | "metric_value") => None,
                _ => Some(rest),
            },
            Some("payload" | "property" | "changed") => Some(rest),
            Some(_) => None,
        }
    }
}
