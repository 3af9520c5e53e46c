//! Keeps `$ref`s true while a schema moves into a document or out of one.

use std::collections::{BTreeMap, HashMap};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde_json::{Map, Value, json};

use super::Names;
use crate::catalog::schema::{HOLD_NAMED_SCHEMAS, resource_at};

/// How many references one look-up may follow. Only a cycle needs more.
const HOPS_MAX: usize = 64;
const DRAFT_7: &str = "http://json-schema.org/draft-07/schema#";
const ENCODED_IN_FRAGMENTS: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'$').remove(b'-').remove(b'.').remove(b'_').remove(b'~');
/// Keywords that hold data, where a member called `$ref` is no reference.
const DATA_KEYWORDS: &[&str] = &["const", "default", "enum", "example", "examples"];
const JSON_SCHEMA_FORMATS: &[&str] = &["application/vnd.aai.asyncapi", "application/schema+"];

/// Why a part of a document cannot be read.
#[derive(Debug, thiserror::Error)]
pub(super) enum Unreadable {
    #[error("`{0}` is outside the document, and is not fetched")]
    Remote(String),
    #[error("`{0}` leads nowhere")]
    Dangling(String),
    #[error("`{0}` is not JSON Schema")]
    OtherFormat(String),
    #[error("no payload schema is given")]
    NoSchema,
}

type Visitor<'a> = dyn FnMut(&mut Map<String, Value>, &str) + 'a;

/// Visits the schema and those inside it, outermost first, each with its JSON pointer.
fn each_schema(schema: &mut Value, pointer: &str, visit: &mut Visitor) {
    let inside = |pointer: &str, name: &str| {
        let token = name.replace('~', "~0").replace('/', "~1");
        format!("{pointer}/{}", utf8_percent_encode(&token, ENCODED_IN_FRAGMENTS))
    };
    match schema {
        Value::Array(schemas) => {
            for (index, schema) in schemas.iter_mut().enumerate() {
                each_schema(schema, &format!("{pointer}/{index}"), visit);
            }
        }
        Value::Object(keywords) => {
            visit(keywords, pointer);
            for (keyword, value) in
                keywords.iter_mut().filter(|(keyword, _)| !DATA_KEYWORDS.contains(&keyword.as_str()))
            {
                let pointer = inside(pointer, keyword);
                match value {
                    Value::Object(named) if HOLD_NAMED_SCHEMAS.contains(&keyword.as_str()) => {
                        named.iter_mut().for_each(|(name, schema)| each_schema(schema, &inside(&pointer, name), visit));
                    }
                    _ => each_schema(value, &pointer, visit),
                }
            }
        }
        _ => {}
    }
}

/// The schema as it must read at `home` in a document: every reference a pointer from the document's root.
///
/// Ids and anchors are dropped, since an `$id` would change what those pointers start from.
pub(super) fn embed(schema: &Value, home: &str) -> Value {
    let mut schema = schema.clone();
    // Where each `$id` is, outermost first, and each anchor within the schema that has that id.
    let mut resources = vec![(String::new(), String::new())];
    let mut anchors = HashMap::new();
    each_schema(&mut schema, "", &mut |keywords, pointer| {
        let mut take = |keyword| keywords.remove(keyword).and_then(|text| text.as_str().map(str::to_owned));
        let id = take("$id").unwrap_or_default();
        let (address, fragment) = id.split_once('#').unwrap_or((&id, ""));
        if !address.is_empty() {
            resources.push((address.to_owned(), pointer.to_owned()));
        }
        let names = [Some(fragment.to_owned()), take("$anchor")];
        for name in names.into_iter().flatten().filter(|name| !name.is_empty()) {
            anchors.insert((enclosing(&resources, pointer).to_owned(), name), pointer.to_owned());
        }
    });
    each_schema(&mut schema, "", &mut |keywords, pointer| {
        let Some(Value::String(reference)) = keywords.get_mut("$ref") else { return };
        let (address, fragment) = reference.split_once('#').unwrap_or((reference, ""));
        let resource =
            if address.is_empty() { Some(enclosing(&resources, pointer)) } else { named(&resources, address) };
        let target = resource.and_then(|resource| match fragment.chars().next() {
            None | Some('/') => Some(format!("{resource}{fragment}")),
            Some(_) => anchors.get(&(resource.to_owned(), fragment.to_owned())).cloned(),
        });
        if let Some(target) = target {
            *reference = format!("{home}{target}");
        }
    });
    schema
}

fn enclosing<'a>(resources: &'a [(String, String)], pointer: &str) -> &'a str {
    resources.iter().rev().find(|(_, root)| beneath(pointer, root).is_some()).map_or("", |(_, root)| root)
}

fn named<'a>(resources: &'a [(String, String)], address: &str) -> Option<&'a str> {
    resource_at(resources.iter().map(|(id, root)| (&**id, &**root)), address)
}

fn beneath<'a>(pointer: &'a str, root: &str) -> Option<&'a str> {
    pointer.strip_prefix(root).filter(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// Undoes [`embed`]. `None` when the schema refers to other parts of the document.
pub(super) fn extract(schema: &Value, home: &str) -> Option<Value> {
    let (mut schema, mut stands_alone) = (schema.clone(), true);
    each_schema(&mut schema, "", &mut |keywords, _| {
        if let Some(Value::String(reference)) = keywords.get_mut("$ref") {
            match beneath(reference, home) {
                Some(rest) => *reference = format!("#{rest}"),
                None => stands_alone = false,
            }
        }
    });
    stands_alone.then_some(schema)
}

/// What a value stands for: itself, unless it is a reference.
pub(super) fn resolve<'a>(document: &'a Value, value: &'a Value) -> Result<&'a Value, Unreadable> {
    follow(document, value, &mut { HOPS_MAX })
}

fn follow<'a>(document: &'a Value, value: &'a Value, hops_left: &mut usize) -> Result<&'a Value, Unreadable> {
    value["$ref"].as_str().map_or(Ok(value), |reference| look_up(document, reference, hops_left))
}

fn look_up<'a>(document: &'a Value, reference: &str, hops_left: &mut usize) -> Result<&'a Value, Unreadable> {
    let dangling = || Unreadable::Dangling(reference.to_owned());
    *hops_left = hops_left.checked_sub(1).ok_or_else(dangling)?;
    let fragment = reference.strip_prefix('#').ok_or_else(|| Unreadable::Remote(reference.to_owned()))?;
    let pointer = percent_decode_str(fragment).decode_utf8_lossy();
    let mut place = document;
    for token in pointer.strip_prefix('/').ok_or_else(dangling)?.split('/') {
        // A pointer may pass through a reference, as to the payload of a channel's message.
        let step = format!("/{token}");
        place = match place.pointer(&step) {
            Some(next) => next,
            None => follow(document, place, hops_left)?.pointer(&step).ok_or_else(dangling)?,
        };
    }
    follow(document, place, hops_left)
}

/// The JSON Schema behind a payload, which may be a reference or name its format.
pub(super) fn json_schema<'a>(document: &'a Value, payload: &'a Value) -> Result<&'a Value, Unreadable> {
    let mut schema = resolve(document, payload)?;
    if let Some(inner) = schema.get("schema") {
        let is_json_schema = |format: &&str| JSON_SCHEMA_FORMATS.iter().any(|known| format.starts_with(known));
        if let Some(format) = schema["schemaFormat"].as_str().filter(|format| !is_json_schema(format)) {
            return Err(Unreadable::OtherFormat(format.to_owned()));
        }
        schema = resolve(document, inner)?;
    }
    if schema.is_object() || schema.is_boolean() { Ok(schema) } else { Err(Unreadable::NoSchema) }
}

/// Makes a schema stand alone, by copying whatever it reaches in the document into its `definitions`.
///
/// Each target is copied once, so recursion ends and sharing costs nothing. A reference that cannot be followed
/// accepts anything, and is reported.
pub(super) fn bundle(document: &Value, mut schema: Value) -> (Value, Vec<Unreadable>) {
    let mut bundler =
        Bundler { document, names: Names::default(), copied: HashMap::new(), waiting: Vec::new(), faults: Vec::new() };
    let dialect = schema.get("$schema").cloned().unwrap_or_else(|| json!(DRAFT_7));
    bundler.redirect(&mut schema);
    let mut definitions = BTreeMap::new();
    while let Some((name, mut definition)) = bundler.waiting.pop() {
        bundler.redirect(&mut definition);
        definitions.insert(name, definition);
    }
    if let Some(keywords) = schema.as_object_mut() {
        keywords.insert("$schema".to_owned(), dialect);
        if !definitions.is_empty() {
            keywords.insert("definitions".to_owned(), json!(definitions));
        }
    }
    (schema, bundler.faults)
}

struct Bundler<'a> {
    document: &'a Value,
    names: Names,
    /// Each reference met so far, with the name of its copy.
    copied: HashMap<String, String>,
    waiting: Vec<(String, Value)>,
    faults: Vec<Unreadable>,
}

impl Bundler<'_> {
    fn redirect(&mut self, schema: &mut Value) {
        each_schema(schema, "", &mut |keywords, _| {
            // Nothing refers to these any more: whatever is used gets a copy at the root.
            for keyword in ["$id", "$schema", "$defs", "definitions"] {
                keywords.remove(keyword);
            }
            if let Some(Value::String(reference)) = keywords.get_mut("$ref") {
                *reference = format!("#/definitions/{}", self.copy(reference));
            }
        });
    }

    fn copy(&mut self, reference: &str) -> String {
        if let Some(name) = self.copied.get(reference) {
            return name.clone();
        }
        let target = json_schema(self.document, &json!({"$ref": reference})).cloned().unwrap_or_else(|fault| {
            self.faults.push(fault);
            json!({})
        });
        let name = self.names.claim(reference.rsplit('/').next().unwrap_or_default());
        self.copied.insert(reference.to_owned(), name.clone());
        self.waiting.push((name.clone(), target));
        name
    }
}
