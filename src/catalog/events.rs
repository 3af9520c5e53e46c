//! The schema that a topic's `events` stand for.

use std::sync::Arc;

use serde_json::{Value, json};

use super::spec::EventSpec;
use crate::event::Step;

pub(super) fn schema_of_events(events: &[&Arc<EventSpec>]) -> Value {
    let schema_of = |event: &&Arc<EventSpec>| {
        let mut schema = json!({"type": "object"});
        for field in &event.fields {
            let leaf = field.name.0.iter().fold(&mut schema, |parent, step| match step {
                Step::Items => {
                    parent["type"] = "array".into();
                    &mut parent["items"]
                }
                Step::Member(name) => {
                    parent["type"] = "object".into();
                    if field.required {
                        let mut names = parent["required"].as_array().cloned().unwrap_or_default();
                        names.retain(|listed| listed != name);
                        parent["required"] = names.into_iter().chain([name.as_str().into()]).collect();
                    }
                    &mut parent["properties"][name]
                }
            });
            leaf["type"] = field.kind.in_json_schema().into();
        }
        schema
    };
    match events {
        [only] => schema_of(only),
        several => json!({"anyOf": several.iter().map(schema_of).collect::<Value>()}),
    }
}
