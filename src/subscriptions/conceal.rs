//! A sensitive value can also be what identifies an event. Subscribers then get a keyed hash of it, the same each time.

use std::borrow::Cow;

use crate::{
    catalog::Topic,
    event::{
        change::{ChangeEvent, Format, is_part_of_id},
        json::{self, Node},
    },
    store::Sealer,
};

/// A plain record's key. Another producer may have keyed it by a sensitive field.
pub(super) fn key<'a>(topic: &Topic, key: Cow<'a, str>, payload: Node<'_>, signer: &Sealer) -> Cow<'a, str> {
    let mut values = topic.spec.sensitive.iter().filter_map(|field| json::descend(payload, &field.members()?));
    let is_sensitive = !key.is_empty() && values.any(|value| json::scalar_text(value).is_some_and(|text| text == key));
    if is_sensitive { signer.hashed_key(&key).into() } else { key }
}

/// The entity's id and an edge's ends, where `sensitive` names them or the columns that they come from.
pub(super) fn ids(topic: &Topic, change: &mut ChangeEvent, signer: &Sealer) {
    if topic.spec.sensitive.is_empty() {
        return;
    }
    let is_sensitive = |name: &str| topic.spec.sensitive.iter().any(|field| field.head() == Some(name));
    let edge = topic.spec.edge.as_ref();
    let mut is_revealing = is_sensitive("entity_id");
    for (end, member, column) in
        [(&mut change.from, "from", edge.map(|edge| &*edge.from)), (&mut change.to, "to", edge.map(|edge| &*edge.to))]
    {
        if let Some(id) = end.as_mut().filter(|_| is_sensitive(member) || column.is_some_and(is_sensitive)) {
            // An edge that has no id of its own is known by its ends.
            (*id, is_revealing) = (signer.hashed_key(id), true);
        }
    }
    // A bare key does not say which column it is. A value that is also in plain sight reveals nothing.
    let columns = || change.entity_properties.iter();
    is_revealing |= topic.spec.format != Format::Change
        && columns()
            .filter(|(name, value)| is_sensitive(name) && is_part_of_id(value, &change.entity_id))
            .any(|(_, value)| !columns().any(|(name, other)| !is_sensitive(name) && other.get() == value.get()));
    if is_revealing {
        change.entity_id = signer.hashed_key(&change.entity_id);
    }
}
