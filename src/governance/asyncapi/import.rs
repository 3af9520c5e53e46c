//! Reads a document's channels as topics. Whatever had to be guessed or left out gets a note.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::{
    EXTENSION, Names, ORDER, ORIGINAL_SCHEMA, bindings,
    export::schema_home,
    items, members, present,
    references::{Unreadable, bundle, embed, extract, json_schema, resolve},
};

#[derive(Debug)]
pub struct Imported {
    /// A catalog file: `{"topics": [...]}`.
    pub catalog: Value,
    /// What a person should look at before applying it.
    pub notes: Vec<String>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum ImportError {
    #[error("this is not an AsyncAPI document: it has no `asyncapi` version")]
    NotAsyncApi,
    #[error("this is AsyncAPI {0}, and only 3.x is read; `asyncapi convert` upgrades a 2.x document")]
    UnsupportedVersion(String),
    #[error("`channels` must map names to channels")]
    BadChannels,
}

pub fn import(document: &Value) -> Result<Imported, ImportError> {
    let version = match &document["asyncapi"] {
        Value::String(version) => version.clone(),
        Value::Number(version) => version.to_string(),
        _ => return Err(ImportError::NotAsyncApi),
    };
    if !version.starts_with("3.") {
        return Err(ImportError::UnsupportedVersion(version));
    }
    if !(document["channels"].is_object() || document["channels"].is_null()) {
        return Err(ImportError::BadChannels);
    }
    let mut importer = Importer { document, names: Names::default(), notes: Vec::new() };
    let topics: Vec<_> = importer.channels().iter().map(|channel| importer.topic(channel)).collect();
    if topics.is_empty() {
        importer.notes.push("the document has no channels to import".to_owned());
    }
    Ok(Imported { catalog: json!({"topics": topics}), notes: importer.notes })
}

struct Channel<'a> {
    id: &'a str,
    body: &'a Value,
    address: String,
    /// Its own, and those of later channels with the same address.
    messages: Vec<&'a Value>,
}

struct Importer<'a> {
    document: &'a Value,
    names: Names,
    notes: Vec<String>,
}

impl<'a> Importer<'a> {
    fn note(&mut self, channel_id: &str, text: String) {
        self.notes.push(format!("channel {channel_id}: {text}"));
    }

    /// Follows a reference. What cannot be followed is noted, and reads as absent.
    fn resolved(&mut self, channel_id: &str, value: &'a Value) -> &'a Value {
        resolve(self.document, value).unwrap_or_else(|fault| {
            self.note(channel_id, format!("{fault}, so it is left out"));
            &Value::Null
        })
    }

    /// One channel for each address.
    fn channels(&mut self) -> Vec<Channel<'a>> {
        let order: HashMap<_, _> = items(&self.document[ORDER]).filter_map(Value::as_str).zip(0..).collect();
        let mut listed: Vec<_> = members(&self.document["channels"]).collect();
        listed.sort_by_key(|(id, _)| order.get(id.as_str()).copied().unwrap_or(usize::MAX));

        let (mut channels, mut positions) = (Vec::<Channel>::new(), HashMap::new());
        for (id, body) in listed {
            let body = self.resolved(id, body);
            if !body.is_object() {
                self.note(id, "it cannot be read as a channel, and is skipped".to_owned());
                continue;
            }
            let address = self.address(id, body);
            let messages = members(&body["messages"]).map(|(_, message)| message);
            let position = *positions.entry(address.clone()).or_insert(channels.len());
            match channels.get_mut(position) {
                Some(first) => {
                    first.messages.extend(messages);
                    self.note(id, format!("it has the address of channel {}, so the two are one topic", first.id));
                }
                None => channels.push(Channel { id, body, address, messages: messages.collect() }),
            }
        }
        channels
    }

    fn binding(&self, channel: &'a Value) -> Result<&'a Value, Unreadable> {
        resolve(self.document, &resolve(self.document, &channel["bindings"])?["kafka"])
    }

    fn address(&mut self, id: &str, channel: &'a Value) -> String {
        let bound = self.binding(channel).ok().and_then(|binding| binding["topic"].as_str());
        let Some(mut rest) = bound.or(channel["address"].as_str()) else {
            self.note(id, "it has no address, so the topic is named after it; put in the real name".to_owned());
            return id.to_owned();
        };
        let mut address = String::new();
        while let Some((before, (name, after))) =
            rest.split_once('{').and_then(|(it, tail)| Some((it, tail.split_once('}')?)))
        {
            let parameter = self.resolved(id, &channel["parameters"][name]);
            let only_choice = parameter["enum"].as_array().filter(|all| all.len() == 1).and_then(|all| all.first());
            let value = parameter["default"].as_str().or(only_choice.and_then(Value::as_str)).unwrap_or(name);
            self.note(id, format!("`{{{name}}}` in its address became `{value}`; check the topic's name"));
            address.extend([before, value]);
            rest = after;
        }
        address + rest
    }

    fn topic(&mut self, channel: &Channel<'a>) -> Value {
        let name = self.names.claim(&channel.address);
        if channel.body[EXTENSION]["name"].is_string() {
            return self.own_topic(channel);
        }
        if name != channel.address {
            self.note(
                channel.id,
                format!("`{}` is not a legal or free topic name, and became `{name}`", channel.address),
            );
        }
        let binding = self.binding(channel.body).unwrap_or_else(|fault| {
            self.note(channel.id, format!("{fault}, so its binding is left out"));
            &Value::Null
        });
        let described = [
            ("name", json!(name)),
            ("existing", json!(true)),
            ("purpose", first_text(channel.body, &["summary", "description", "title"])),
            ("owner", first_text(&self.document["info"]["contact"], &["name", "email"])),
            ("schema", self.schema(channel)),
        ];
        let topic = present(described.into_iter().chain(bindings::to_topic(binding)));
        let lacking: Vec<_> =
            ["owner", "schema", "retention"].into_iter().filter(|it| topic.get(it).is_none()).collect();
        if !lacking.is_empty() {
            self.note(channel.id, format!("topic {name} is a draft until it has: {}", lacking.join(", ")));
        }
        topic
    }

    /// A topic that Waybill exported.
    fn own_topic(&mut self, channel: &Channel<'a>) -> Value {
        let mut topic = channel.body[EXTENSION].clone();
        let binding = self.binding(channel.body).unwrap_or(&Value::Null);
        if channel.body["address"] != topic["name"] || *binding != bindings::of_topic(&topic) {
            self.note(channel.id, format!("its address or binding differs from `{EXTENSION}`, which wins"));
        }
        let (home, embedded) = (schema_home(channel.id), &self.document["components"]["schemas"][channel.id]);
        if !embedded.is_null() {
            let original = channel.body[ORIGINAL_SCHEMA].as_str().and_then(|text| serde_json::from_str(text).ok());
            // An edit to the document's schema outranks the original.
            let schema =
                original.filter(|original| embed(original, &home) == *embedded).or_else(|| extract(embedded, &home));
            topic["schema"] = schema.unwrap_or_else(|| self.bundled(channel.id, embedded.clone()));
        }
        topic
    }

    /// `null` unless every message has a JSON Schema: one for only some of them would refuse the others.
    fn schema(&mut self, channel: &Channel<'a>) -> Value {
        let mut choices = Vec::new();
        for message in &channel.messages {
            match resolve(self.document, message).and_then(|message| json_schema(self.document, &message["payload"])) {
                Ok(schema) if choices.contains(&schema) => {}
                Ok(schema) => choices.push(schema),
                Err(fault) => {
                    self.note(channel.id, format!("{fault}, so the topic has no schema"));
                    return Value::Null;
                }
            }
        }
        match choices.as_slice() {
            [] => Value::Null,
            [only] => self.bundled(channel.id, (*only).clone()),
            several => self.bundled(channel.id, json!({"anyOf": several})),
        }
    }

    fn bundled(&mut self, channel_id: &str, schema: Value) -> Value {
        let (schema, faults) = bundle(self.document, schema);
        for fault in faults {
            self.note(channel_id, format!("{fault}, so that part of the schema accepts anything"));
        }
        schema
    }
}

fn first_text(object: &Value, members: &[&str]) -> Value {
    json!(members.iter().filter_map(|member| object[member].as_str()).map(str::trim).find(|text| !text.is_empty()))
}
