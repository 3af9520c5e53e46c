//! Rows of Iceberg's changelog view. An update is two records, so each is only marked here as a [`Half`].

use super::{
    ChangeError, ChangeEvent, Half, Origin, Properties, Side,
    json::Object,
    row::{Step, Table},
};

const CHANGE_TYPE: &str = "_change_type";
const ORDINAL: &str = "_change_ordinal";
const SNAPSHOT_ID: &str = "_commit_snapshot_id";

pub(super) fn decode(message: &Object, origin: &Origin) -> Result<Vec<ChangeEvent>, ChangeError> {
    let table = Table::new(None, None, origin);
    let mut row = message.to_properties()?;
    row.retain(|name, _| ![CHANGE_TYPE, ORDINAL, SNAPSHOT_ID].contains(&name.as_str()));
    let side = match message.required_text(CHANGE_TYPE)?.to_ascii_uppercase().as_str() {
        "INSERT" => return table.events(Step::Insert(row)),
        "DELETE" => return table.events(Step::Delete(row)),
        "UPDATE_BEFORE" => Side::Before,
        "UPDATE_AFTER" => Side::After,
        _ => {
            let expected = "INSERT, DELETE, UPDATE_BEFORE or UPDATE_AFTER";
            return Err(ChangeError::Invalid { member: CHANGE_TYPE, expected });
        }
    };
    // Never an edge: the halves must share a subject to find each other, even when an end moved.
    let mut event = table.entity_event(Step::Update { before: Properties::new(), after: row })?;
    event.half = Some(Half { side, commit: message.text(SNAPSHOT_ID)?.unwrap_or_default() });
    Ok(vec![event])
}
