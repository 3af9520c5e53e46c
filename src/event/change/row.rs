//! What the database formats share: a row's step from one state to the next, as events.

use jiff::Timestamp;

use super::{
    ChangeError, ChangeEvent, ChangeType, EdgeSpec, Origin, Properties,
    json::text_properties,
    key::{Key, id_from_columns, id_text},
};

pub(super) enum Step {
    /// A snapshot's row.
    Read(Properties),
    Insert(Properties),
    /// Columns that `before` lacks had an unknown value.
    Update {
        before: Properties,
        after: Properties,
    },
    Delete(Properties),
}

/// What holds for every row of one message.
pub(super) struct Table<'a> {
    pub name: String,
    pub timestamp: Timestamp,
    pub key: Option<Key>,
    pub key_columns: Vec<String>,
    origin: &'a Origin<'a>,
}

impl<'a> Table<'a> {
    pub fn new(name: Option<String>, timestamp: Option<Timestamp>, origin: &'a Origin<'a>) -> Self {
        Self {
            name: name.unwrap_or_else(|| origin.topic.to_owned()),
            timestamp: timestamp.unwrap_or(origin.received),
            key: origin.key.and_then(Key::parse),
            key_columns: Vec::new(),
            origin,
        }
    }

    pub fn events(&self, step: Step) -> Result<Vec<ChangeEvent>, ChangeError> {
        match self.origin.edge {
            Some(edge) => self.edge_events(edge, step),
            None => Ok(vec![self.entity_event(step)?]),
        }
    }

    pub fn entity_event(&self, step: Step) -> Result<ChangeEvent, ChangeError> {
        let snapshot = matches!(step, Step::Read(_));
        let (kind, before, row) = match step {
            Step::Read(row) | Step::Insert(row) => (ChangeType::EntityCreated, Properties::new(), row),
            Step::Update { before, after } => (ChangeType::EntityUpdated, before, after),
            Step::Delete(row) => (ChangeType::EntityDeleted, Properties::new(), row),
        };
        let mut event = ChangeEvent::new(kind, self.name.clone(), self.identify(&row)?, self.timestamp);
        event.snapshot = snapshot;
        if kind.is_deletion() {
            event.set_rows(row.clone(), Properties::new());
            event.entity_properties = row;
        } else {
            event.set_rows(before, row);
        }
        Ok(event)
    }

    pub fn schema_change(self, database: Option<String>, statement: Option<String>) -> ChangeEvent {
        let mut event = ChangeEvent::new(ChangeType::TypeSchemaChanged, self.name.clone(), self.name, self.timestamp);
        event.entity_properties = text_properties([("database", database), ("sql", statement)]);
        event
    }

    fn identify(&self, row: &Properties) -> Result<String, ChangeError> {
        let key = self.key.as_ref().map(|key| key.id.clone());
        key.or_else(|| id_from_columns(row, self.key_columns.iter().map(String::as_str)))
            .or_else(|| id_from_columns(row, self.origin.id_field))
            .or_else(|| id_from_columns(row, ["id"]))
            .or_else(|| id_from_columns(row, self.origin.edge.into_iter().flat_map(end_columns)))
            .ok_or(ChangeError::NoIdentity)
    }

    /// A row that moves an end removes one edge and makes another. Its other updates stay `ENTITY_UPDATED`.
    fn edge_events(&self, edge: &EdgeSpec, step: Step) -> Result<Vec<ChangeEvent>, ChangeError> {
        let steps = match step {
            Step::Update { before, after } if moves_an_end(edge, &before, &after) => {
                vec![Step::Delete(before), Step::Insert(after)]
            }
            step => vec![step],
        };
        steps.into_iter().filter_map(|step| self.edge_event(edge, step).transpose()).collect()
    }

    /// `None` for a row with a null end, which joins nothing.
    fn edge_event(&self, edge: &EdgeSpec, step: Step) -> Result<Option<ChangeEvent>, ChangeError> {
        let mut event = self.entity_event(step)?;
        for (column, end) in end_columns(edge).into_iter().zip([&mut event.from, &mut event.to]) {
            match event.entity_properties.get(column).map(|value| id_text(value)) {
                Some(None) => return Ok(None),
                Some(id) => *end = id,
                // A delete may carry nothing but the key. The edge is gone all the same.
                None if event.kind.is_deletion() => {}
                None => return Err(ChangeError::NoEdgeColumn(column.to_owned())),
            }
        }
        event.edge_type = Some(edge.kind.clone());
        event.kind = match event.kind {
            ChangeType::EntityCreated => ChangeType::EdgeCreated,
            ChangeType::EntityDeleted => ChangeType::EdgeDeleted,
            other => other,
        };
        Ok(Some(event))
    }
}

fn end_columns(edge: &EdgeSpec) -> [&str; 2] {
    [&edge.from, &edge.to]
}

fn moves_an_end(edge: &EdgeSpec, before: &Properties, after: &Properties) -> bool {
    let mut ends = end_columns(edge).into_iter().filter_map(|column| before.get(column).zip(after.get(column)));
    ends.any(|(old, new)| id_text(old) != id_text(new))
}
