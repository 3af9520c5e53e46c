//! One schema document: its references, and the subschemas that speak about the same value.

use std::{
    cell::{OnceCell, RefCell},
    collections::{HashMap, HashSet},
    ptr,
};

use percent_encoding::percent_decode_str;
use serde_json::{Map, Value, json};

/// The keywords of one schema object.
pub type Keywords = Map<String, Value>;

pub const REFERENCES: [&str; 3] = ["$ref", "$dynamicRef", "$recursiveRef"];

/// What a keyword's value is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Holds {
    /// One schema, or a list of them.
    Schemas,
    NamedSchemas,
    /// A limit, given as plain data.
    Data,
    Reference,
    /// Nothing that limits a value: an annotation, a definition, or a keyword that no draft knows.
    Nothing,
}

impl Holds {
    pub fn of(keyword: &str) -> Self {
        match keyword {
            "allOf" | "anyOf" | "oneOf" | "not" | "if" | "then" | "else" => Self::Schemas,
            "items" | "prefixItems" | "additionalItems" | "unevaluatedItems" | "contains" => Self::Schemas,
            "additionalProperties" | "unevaluatedProperties" | "propertyNames" => Self::Schemas,
            "properties" | "patternProperties" | "dependentSchemas" | "dependencies" => Self::NamedSchemas,
            "type" | "enum" | "const" | "required" | "dependentRequired" => Self::Data,
            "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" | "multipleOf" => Self::Data,
            "minLength" | "maxLength" | "pattern" | "format" | "contentEncoding" | "contentMediaType" => Self::Data,
            "minItems" | "maxItems" | "uniqueItems" | "minContains" | "maxContains" => Self::Data,
            "minProperties" | "maxProperties" => Self::Data,
            _ if REFERENCES.contains(&keyword) => Self::Reference,
            _ => Self::Nothing,
        }
    }
}

/// The elements of a keyword that holds a list.
pub fn list<'a>(part: &'a Keywords, keyword: &str) -> &'a [Value] {
    part.get(keyword).and_then(Value::as_array).map_or(&[], Vec::as_slice)
}

/// The entries of a keyword that holds an object.
pub fn entries<'a>(part: &'a Keywords, keyword: &str) -> impl Iterator<Item = (&'a str, &'a Value)> + use<'a> {
    part.get(keyword).and_then(Value::as_object).into_iter().flatten().map(|(name, value)| (name.as_str(), value))
}

pub struct Document<'a> {
    pub root: &'a Value,
    /// Up to draft 7, whatever stands beside a `$ref` is ignored.
    ref_stands_alone: bool,
    /// Built at the first reference, so that a schema without any never pays for it.
    index: OnceCell<Index<'a>>,
    text_rules: RefCell<HashMap<(&'static str, &'a str), Option<jsonschema::Validator>>>,
}

#[derive(Default)]
struct Index<'a> {
    ids: Vec<(&'a str, &'a Value)>,
    anchors: HashMap<(*const Value, &'a str), &'a Value>,
    /// For a schema under a nested `$id`, the resource that its `#` means.
    embedded: HashMap<*const Keywords, &'a Value>,
}

impl<'a> Document<'a> {
    pub fn new(root: &'a Value) -> Self {
        let ref_stands_alone = dialect(root).contains("/draft-0");
        Self { root, ref_stands_alone, index: OnceCell::new(), text_rules: RefCell::default() }
    }

    /// Whether the part is a `$ref` that hides the keywords beside it.
    pub fn is_only_a_reference(&self, part: &Keywords) -> bool {
        self.ref_stands_alone && part.contains_key("$ref")
    }

    /// Whether nested `$id`s give the same reference different meanings in different places.
    pub fn has_embedded_resources(&self) -> bool {
        !self.index().embedded.is_empty()
    }

    /// The target of the part's reference, when that is in this document.
    pub fn resolve(&self, part: &Keywords, keyword: &str) -> Option<&'a Value> {
        let reference = part.get(keyword)?.as_str()?;
        // Within a single resource a dynamic reference has only one possible target.
        if keyword != "$ref" && self.has_embedded_resources() {
            return None;
        }
        let index = self.index();
        let (address, fragment) = reference.split_once('#').unwrap_or((reference, ""));
        let resource = match address {
            "" => index.embedded.get(&ptr::from_ref(part)).copied().unwrap_or(self.root),
            _ => index.resource(address)?,
        };
        let fragment = percent_decode_str(fragment).decode_utf8().ok()?;
        if fragment.is_empty() || fragment.starts_with('/') {
            return resource.pointer(&fragment);
        }
        index.anchors.get(&(ptr::from_ref(resource), &*fragment)).copied()
    }

    /// Every schema object that may describe the same value as `schemas`, in any branch or condition, once each.
    pub fn mentioned(&self, schemas: &[&'a Value]) -> Vec<&'a Keywords> {
        let (mut pending, mut seen, mut parts) = (schemas.to_vec(), HashSet::new(), Vec::new());
        while let Some(schema) = pending.pop() {
            let Some(part) = schema.as_object().filter(|part| seen.insert(ptr::from_ref(*part))) else { continue };
            pending.extend(REFERENCES.iter().filter_map(|keyword| self.resolve(part, keyword)));
            if self.is_only_a_reference(part) {
                continue;
            }
            pending.extend(["allOf", "anyOf", "oneOf"].iter().flat_map(|keyword| list(part, keyword)));
            pending.extend(["then", "else"].iter().filter_map(|keyword| part.get(*keyword)));
            pending.extend(entries(part, "dependentSchemas").chain(entries(part, "dependencies")).map(|entry| entry.1));
            parts.push(part);
        }
        parts
    }

    /// Whether `text` meets a `pattern` or a `format`, as the validator reads it. Nothing meets a rule it cannot read.
    pub fn text_meets(&self, keyword: &'static str, rule: &'a str, text: &str) -> bool {
        let compile = || {
            let options = jsonschema::options().should_validate_formats(true).should_ignore_unknown_formats(false);
            options.build(&json!({ keyword: rule })).ok()
        };
        let mut rules = self.text_rules.borrow_mut();
        rules.entry((keyword, rule)).or_insert_with(compile).as_ref().is_some_and(|rule| rule.is_valid(&text.into()))
    }

    fn index(&self) -> &Index<'a> {
        self.index.get_or_init(|| Index::of(self.root))
    }
}

fn dialect(root: &Value) -> &str {
    root.get("$schema").and_then(Value::as_str).unwrap_or_default()
}

impl<'a> Index<'a> {
    fn of(root: &'a Value) -> Self {
        let id_keyword = if dialect(root).contains("/draft-04") { "id" } else { "$id" };
        let (mut index, mut pending) = (Self::default(), vec![(root, root)]);
        while let Some((schema, mut resource)) = pending.pop() {
            if let Value::Array(schemas) = schema {
                pending.extend(schemas.iter().map(|schema| (schema, resource)));
            }
            let Value::Object(part) = schema else { continue };
            let text = |keyword: &str| part.get(keyword).and_then(Value::as_str);
            let id = text(id_keyword).unwrap_or_default();
            let (address, fragment) = id.split_once('#').unwrap_or((id, ""));
            if !address.is_empty() {
                resource = schema;
                index.ids.push((address, schema));
            }
            let anchors = [Some(fragment), text("$anchor"), text("$dynamicAnchor")];
            for anchor in anchors.into_iter().flatten().filter(|anchor| !anchor.is_empty()) {
                index.anchors.insert((ptr::from_ref(resource), anchor), schema);
            }
            if !ptr::eq(resource, root) {
                index.embedded.insert(ptr::from_ref(part), resource);
            }
            for (keyword, value) in part {
                match Holds::of(keyword) {
                    Holds::Schemas => pending.push((value, resource)),
                    holds if holds == Holds::NamedSchemas || keyword == "$defs" || keyword == "definitions" => {
                        pending.extend(entries(part, keyword).map(|(_, schema)| (schema, resource)));
                    }
                    _ => {}
                }
            }
        }
        index
    }

    fn resource(&self, address: &str) -> Option<&'a Value> {
        resource_at(self.ids.iter().map(|(id, resource)| (&**id, *resource)), address)
    }
}

/// What the `$id` that an address means stands for. Either may be relative, so one need only end with the other. Two
/// such matches are none: no guessing.
pub fn resource_at<'a, T>(resources: impl Iterator<Item = (&'a str, T)>, address: &str) -> Option<T> {
    let ends_with = |long: &str, short: &str| {
        long.strip_suffix(short).is_some_and(|base| base.is_empty() || base.ends_with('/') || short.starts_with('/'))
    };
    let mut matches: Vec<_> = resources.filter(|(id, _)| ends_with(id, address) || ends_with(address, id)).collect();
    if matches.iter().any(|(id, _)| *id == address) {
        matches.retain(|(id, _)| *id == address);
    }
    matches.pop().filter(|_| matches.is_empty()).map(|(_, resource)| resource)
}
