//! Change events that applications write themselves. Whatever follows from the rest may be left out.

use std::collections::BTreeSet;

use super::{
    ChangeError, ChangeEvent, ChangeType, Origin,
    json::{Object, compact, same_value},
    key::join_escaped,
};

pub(super) fn decode(message: &Object, origin: &Origin) -> Result<Vec<ChangeEvent>, ChangeError> {
    let mut event = identified(message, origin)?;
    event.id = message.text(spelling(message, "id", "event_id"))?;
    event.entity_properties = message.properties("entity_properties")?.unwrap_or_default();
    event.old_values = message.properties("old_values")?.unwrap_or_default();
    event.new_values = message.properties("new_values")?.unwrap_or_default();
    event.entity_properties.extend(event.new_values.clone());
    event.changed_properties = match message.read("changed_properties", "a list of property names")? {
        Some(names) => names,
        None => derive_changed(&event),
    };
    if !event.kind.is_deletion() {
        for name in &event.changed_properties {
            if let (false, Some(value)) = (event.new_values.contains_key(name), event.entity_properties.get(name)) {
                event.new_values.insert(name.clone(), value.clone());
            }
        }
    }
    Ok(vec![event])
}

/// An event with its type, its time and everything that its subject is made of.
fn identified(message: &Object, origin: &Origin) -> Result<ChangeEvent, ChangeError> {
    let timestamp = message.timestamp("timestamp")?.unwrap_or(origin.received);
    let mut event = ChangeEvent::new(change_type(message)?, String::new(), String::new(), timestamp);
    let (mut entity_type, mut entity_id) = (message.text("entity_type")?, message.text("entity_id")?);
    match event.kind {
        ChangeType::EntityCreated | ChangeType::EntityUpdated | ChangeType::EntityDeleted => {}
        ChangeType::EdgeCreated | ChangeType::EdgeDeleted => {
            let edge_type = event.edge_type.insert(message.required_text("edge_type")?);
            let from = event.from.insert(message.required_text("from")?);
            let to = event.to.insert(message.required_text("to")?);
            entity_type.get_or_insert_with(|| edge_type.clone());
            entity_id.get_or_insert_with(|| join_escaped([from.as_str(), to.as_str()], ','));
        }
        ChangeType::MetricChanged | ChangeType::MetricThreshold => {
            event.metric_name = Some(message.required_text("metric_name")?);
            event.metric_value =
                Some(compact(message.get("metric_value").ok_or(ChangeError::Missing("metric_value"))?)?);
        }
        // These need not be about any one entity.
        ChangeType::TypeSchemaChanged | ChangeType::BranchMerged | ChangeType::TransformDone => {
            let entity_type = entity_type.get_or_insert_with(|| origin.topic.to_owned());
            entity_id.get_or_insert_with(|| entity_type.clone());
        }
    }
    event.entity_type = entity_type.ok_or(ChangeError::Missing("entity_type"))?;
    event.entity_id = entity_id.ok_or(ChangeError::Missing("entity_id"))?;
    Ok(event)
}

fn change_type(message: &Object) -> Result<ChangeType, ChangeError> {
    let member = spelling(message, "type", "event_type");
    let name = message.required_text(member)?;
    let known = ChangeType::ALL.into_iter().find(|kind| kind.as_str().eq_ignore_ascii_case(&name));
    known.ok_or(ChangeError::Invalid { member, expected: "a change type such as ENTITY_UPDATED" })
}

fn spelling(message: &Object, usual: &'static str, other: &'static str) -> &'static str {
    if message.get(usual).is_none() && message.get(other).is_some() { other } else { usual }
}

fn derive_changed(event: &ChangeEvent) -> Vec<String> {
    let mut names: BTreeSet<_> = event.old_values.keys().chain(event.new_values.keys()).collect();
    if event.kind.is_creation() || (event.kind == ChangeType::EntityUpdated && names.is_empty()) {
        names.extend(event.entity_properties.keys());
    }
    let stayed = |name: &String| {
        let values = event.old_values.get(name).zip(event.entity_properties.get(name));
        !event.kind.is_deletion() && values.is_some_and(|(old, new)| same_value(old, new))
    };
    names.into_iter().filter(|name| !stayed(name)).cloned().collect()
}
