//! What a filter sees of an event.

use serde_json::{Value, json};

use crate::{
    catalog::Topic,
    condition::{Facts, Number, Operand},
    event::{
        Record,
        json::{self, Node},
    },
};

pub struct EventFacts<'a> {
    pub topic: &'a Topic,
    pub record: &'a Record,
    /// On a topic of changes, the change event.
    pub payload: Node<'a>,
}

impl<'a> EventFacts<'a> {
    /// On a topic of changes, a name that is no member of the event means the entity's property.
    pub(super) fn field(payload: Node<'a>, holds_changes: bool, path: &[String]) -> Option<Node<'a>> {
        json::descend(payload, path)
            .or_else(|| json::descend(json::member(payload, "entity_properties").filter(|_| holds_changes)?, path))
    }

    fn under(&self, holder: &str, path: &[String]) -> Option<Node<'a>> {
        json::descend(json::member(self.payload, holder)?, path)
    }

    fn has_changed(&self, path: &[String]) -> Option<bool> {
        let is_listed = |name: &str| {
            Some(
                json::elements(json::member(self.payload, "changed_properties")?)?
                    .any(|listed| json::string(listed).as_deref() == Some(name)),
            )
        };
        let value = |holder| self.under(holder, path).map(|node| Operand::from(node).into_value());
        Some(is_listed(&path.join("."))? || (is_listed(path.first()?)? && value("old_values") != value("new_values")))
    }
}

impl Facts for EventFacts<'_> {
    fn get(&self, path: &[String]) -> Option<Operand<'_>> {
        let Some((root, rest)) = path.split_first() else {
            return Some(json!({"payload": Operand::from(self.payload).into_value()}).into());
        };
        let holds_changes = self.topic.holds_changes();
        match (root.as_str(), rest) {
            ("payload", _) => Self::field(self.payload, holds_changes, rest).map(Operand::from),
            ("property", _) if holds_changes => self.under("entity_properties", rest).map(Operand::from),
            ("property", _) => json::descend(self.payload, rest).map(Operand::from),
            ("changed", _) => self.has_changed(rest).map(Operand::Bool),
            ("number", _) => Some(Operand::Number(match self.get(rest) {
                Some(Operand::Number(number)) => number,
                Some(text @ Operand::Text(_)) if text.is_truthy() => text.to_number(),
                _ => Number::Float(f64::NAN),
            })),
            ("id", []) => self.record.id().map(Operand::from),
            ("key", []) => str::from_utf8(self.record.key()?).ok().map(Operand::from),
            ("headers", [name]) => self.record.header_text(name).map(Operand::from),
            ("topic", []) => Some((&*self.topic.name).into()),
            ("topic", [member]) => match member.as_str() {
                "name" => Some((&*self.topic.name).into()),
                "domain" => Some(self.topic.domain().into()),
                "owner" => self.topic.spec.owner.as_deref().map(Operand::from),
                "classification" => {
                    serde_json::to_value(self.topic.spec.classification).ok().map(<Operand<'_> as From<Value>>::from)
                }
                _ => None,
            },
            _ => None,
        }
    }
}
