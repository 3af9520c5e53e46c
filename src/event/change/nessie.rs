//! Nessie's events. Only a merge is a change, and its entity is the branch that was merged into.

use super::{
    ChangeError, ChangeEvent, ChangeType, Origin,
    json::{Object, text_properties},
};

pub(super) fn decode(message: &Object, origin: &Origin) -> Result<Vec<ChangeEvent>, ChangeError> {
    if !message.required_text("type")?.eq_ignore_ascii_case("MERGE") {
        return Ok(Vec::new());
    }
    let target = reference_name(message, "targetReference")?.ok_or(ChangeError::Missing("targetReference"))?;
    let timestamp = message.timestamp("eventCreationTimestamp")?.unwrap_or(origin.received);
    let mut event = ChangeEvent::new(ChangeType::BranchMerged, "Branch".to_owned(), target.clone(), timestamp);
    event.id = message.text("id")?;
    event.entity_properties = text_properties([
        ("repository", message.text("repositoryId")?),
        ("initiator", message.text("eventInitiator")?),
        ("source_branch", reference_name(message, "sourceReference")?),
        ("target_branch", Some(target)),
        ("source_hash", message.text("sourceHash")?),
        ("common_ancestor_hash", message.text("commonAncestorHash")?),
        ("hash_before", message.text("hashBefore")?),
        ("hash_after", message.text("hashAfter")?),
    ]);
    Ok(vec![event])
}

/// Nessie fixes no wire format, so a reference may be an object or just its name.
fn reference_name(message: &Object, member: &'static str) -> Result<Option<String>, ChangeError> {
    match message.get(member).and_then(Object::of) {
        Some(reference) => reference.text("name"),
        None => message.text(member),
    }
}
