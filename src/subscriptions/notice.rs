//! An event on its way to a subscriber, and how it is written for programs and for people.

use std::{fmt::Write as _, sync::Arc};

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::facts::EventFacts;
use crate::{
    catalog::{Subscription, Topic, spec::Classification},
    event::{
        FieldPath,
        change::{ChangeEvent, Properties},
        json::{self, Selection},
    },
};

const PLAIN_TEXT_CHARACTERS: usize = 500;

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Body {
    /// A `json` topic's payload.
    Plain(Arc<str>),
    Change(Box<ChangeEvent>),
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Notice {
    pub id: String,
    pub topic: Arc<str>,
    pub subject: String,
    pub body: Body,
    pub is_resolved: bool,
    /// How many events it stands for.
    pub count: u64,
    pub held_back: u64,
    // Of the topic as it was, since a held notice can outlive it.
    domain: String,
    owner: Option<String>,
    classification: Classification,
    sensitive: Vec<FieldPath>,
}

impl Notice {
    pub fn new(id: String, topic: &Topic, subject: &str, body: Body) -> Self {
        let is_change = matches!(body, Body::Change(_));
        Self {
            id,
            topic: topic.name.clone(),
            subject: subject.into(),
            body,
            is_resolved: false,
            count: 1,
            held_back: 0,
            domain: if is_change { topic.domain().into() } else { String::new() },
            owner: topic.spec.owner.clone().filter(|_| is_change),
            classification: topic.spec.classification,
            sensitive: topic.spec.sensitive.to_vec(),
        }
    }

    /// Takes in a later notice about the same subject: the first old values, and the last new ones.
    pub fn absorb(&mut self, mut later: Self) {
        if let (Body::Change(first), Body::Change(next)) = (&mut self.body, &later.body) {
            first.absorb((**next).clone());
            std::mem::swap(&mut self.body, &mut later.body);
        }
        *self = Self { count: self.count + later.count, ..later };
    }

    pub fn event_type(&self) -> Option<&'static str> {
        if let Body::Change(change) = &self.body { Some(change.kind.as_str()) } else { None }
    }

    /// Sensitive fields are left out, unless `fields` names them or something inside them.
    fn selection<'p>(&'p self, fields: Option<&'p [FieldPath]>) -> Selection<'p> {
        let is_named = |sensitive: &&FieldPath| {
            fields.is_some_and(|fields| fields.iter().any(|field| sensitive.contains(field) && !field.is_whole()))
        };
        Selection {
            keep: fields.map(|fields| fields.iter().map(|field| &field.0[..]).collect()),
            hide: self
                .sensitive
                .iter()
                .filter(|sensitive| !is_named(sensitive))
                .map(|sensitive| &sensitive.0[..])
                .collect(),
            mask: None,
        }
    }

    /// The payload or the change event, with only what the subscriber may see.
    pub fn payload(&self, fields: Option<&[FieldPath]>) -> Vec<u8> {
        self.selected(&self.selection(fields))
    }

    fn selected(&self, selection: &Selection<'_>) -> Vec<u8> {
        let change = match &self.body {
            Body::Plain(text) => return select(selection, text),
            Body::Change(change) => change,
        };
        let narrowed = |properties: &Properties| -> Properties {
            let raw = |inside, value: &RawValue| {
                RawValue::from_string(String::from_utf8(select(&inside, value.get())).ok()?).ok()
            };
            properties
                .iter()
                .filter_map(|(name, value)| Some((name.clone(), raw(selection.member(name)?, value)?)))
                .collect()
        };
        let hiding = Selection { keep: None, ..selection.clone() };
        let shows_metric = hiding.member("metric_value").is_some()
            && change.metric_name.as_ref().is_none_or(|name| hiding.member(name).is_some());
        let shown = ChangeEvent {
            id: Some(self.id.clone()),
            entity_properties: narrowed(&change.entity_properties),
            old_values: narrowed(&change.old_values),
            new_values: narrowed(&change.new_values),
            changed_properties: change
                .changed_properties
                .iter()
                .filter(|name| selection.member(name).is_some())
                .cloned()
                .collect(),
            metric_value: change.metric_value.clone().filter(|_| shows_metric),
            edge_type: change.edge_type.clone(),
            from: change.from.clone(),
            to: change.to.clone(),
            metric_name: change.metric_name.clone(),
            ..ChangeEvent::new(change.kind, change.entity_type.clone(), change.entity_id.clone(), change.timestamp)
        };
        serde_json::to_vec(&shown).unwrap_or_default()
    }

    /// One element of a notification's `events`.
    pub fn event(&self, fields: Option<&[FieldPath]>) -> Vec<u8> {
        let mut out = Vec::new();
        if let Body::Plain(_) = self.body {
            out.extend_from_slice(b"{\"id\":");
            json::write_string(&mut out, &self.id);
            out.extend_from_slice(b",\"payload\":");
            out.extend(self.payload(fields));
        } else {
            out = self.payload(fields);
            out.pop();
            let added =
                serde_json::json!({"domain": self.domain, "owner": self.owner, "classification": self.classification})
                    .to_string();
            out.extend(format!(",{}", &added[1..added.len() - 1]).bytes());
        }
        if self.is_resolved {
            out.extend_from_slice(b",\"resolved\":true");
        }
        for (name, number, usual) in [("count", self.count, 1), ("held_back", self.held_back, 0)] {
            if number != usual {
                out.extend(format!(",\"{name}\":{number}").bytes());
            }
        }
        out.push(b'}');
        out
    }

    /// One line for people.
    pub fn text(&self, subscription: &Subscription) -> String {
        let selection = self.selection(subscription.spec.fields.as_ref().map(|fields| &fields[..]));
        let mut text = String::from(if self.is_resolved { "Resolved: " } else { "" });
        if subscription.spec.message.is_some() {
            // A message may name a field that `fields` leaves out, but not a sensitive one.
            let payloads = [self.selected(&selection), self.payload(None)];
            let documents: Vec<_> = payloads.iter().flat_map(|text| json::parse(text, json::DEPTH_ANY)).collect();
            let value = |field: FieldPath| {
                let (path, is_change) = (field.members()?, self.event_type().is_some());
                documents.iter().find_map(|document| EventFacts::field(document.root(), is_change, &path))
            };
            for (piece, field) in subscription.message_parts() {
                text.push_str(piece);
                text.extend(field.map(|field| value(field).map_or("?".into(), plainly)));
            }
        } else {
            let _ = write!(text, "{}: {}", subscription.name, self.summary(&self.selected(&selection)));
        }
        // Pagers and chats refuse an empty text.
        if text.trim().is_empty() {
            text = subscription.name.to_string();
        }
        if self.held_back > 0 {
            let _ = write!(text, " ({} held back)", self.held_back);
        }
        text.replace(char::is_control, " ")
    }

    fn summary(&self, payload: &[u8]) -> String {
        let change = serde_json::from_slice::<ChangeEvent>(payload).ok().filter(|_| self.event_type().is_some());
        let Some(change) = change else {
            return String::from_utf8_lossy(payload).chars().take(PLAIN_TEXT_CHARACTERS).collect();
        };
        let mut text = format!("{} {} {}", change.entity_type, change.entity_id, change.kind.as_str());
        for (name, value) in change.metric_name.iter().zip(&change.metric_value).chain(&change.new_values) {
            let before = change.old_values.get(name).map(|old| format!("{old} → ")).unwrap_or_default();
            let _ = write!(text, ", {name}: {before}{value}");
        }
        text.chars().take(PLAIN_TEXT_CHARACTERS).collect()
    }
}

fn plainly(node: json::Node<'_>) -> String {
    json::string(node).unwrap_or_else(|| String::from_utf8_lossy(json::text(node))).into_owned()
}

fn select(selection: &Selection<'_>, text: &str) -> Vec<u8> {
    if selection.keep.is_none() && selection.hide.is_empty() {
        return text.into();
    }
    let mut out = Vec::with_capacity(text.len());
    match json::parse(text.as_bytes(), json::DEPTH_ANY) {
        Ok(document) => selection.copy(document.root(), &mut out),
        Err(_) => out.extend_from_slice(b"null"),
    }
    out
}
