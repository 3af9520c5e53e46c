//! Messages for contract tests: made from a schema, then cut down to chosen fields.

mod pattern;
mod scalars;
#[cfg(test)]
mod tests;

use std::ptr;

use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use serde_json::{Map, Value};

use crate::{
    catalog::schema::{Document, End, Keywords, Shape, Types, declared_members},
    event::{FieldPath, Step},
};

/// `not`, `if` and overlapping `oneOf` branches are met by trying again, not by reasoning.
const ATTEMPTS: usize = 16;
const MAX_VALUES: usize = 20_000;
const MAX_DEPTH: usize = 32;
const MAX_ELEMENTS: u64 = 1_000;

/// A message with every declared field, valid as far as practical. The seed picks the values and the branches.
pub fn example(schema: &Value, seed: u64) -> Value {
    let mut maker = Maker { document: Document::new(schema), rng: StdRng::seed_from_u64(seed), open: vec![], room: 0 };
    let first = maker.message();
    match jsonschema::options().should_validate_formats(true).build(schema) {
        Ok(validator) if !validator.is_valid(&first) => {
            (1..ATTEMPTS).map(|_| maker.message()).find(|message| validator.is_valid(message)).unwrap_or(first)
        }
        _ => first,
    }
}

/// The message with only these fields, and the objects and arrays that lead to them.
pub fn keep_only(message: &Value, fields: &[FieldPath]) -> Value {
    keep(message, &fields.iter().map(|field| field.0.as_slice()).collect::<Vec<_>>())
}

fn keep(value: &Value, paths: &[&[Step]]) -> Value {
    if paths.iter().any(|path| path.is_empty()) {
        return value.clone();
    }
    let after =
        |step| paths.iter().filter_map(|path| path.strip_prefix(std::slice::from_ref(&step))).collect::<Vec<_>>();
    match value {
        Value::Object(members) => {
            let members = members.iter().map(|(name, value)| (name, value, after(Step::Member(name.clone()))));
            let wanted = members.filter(|(.., paths)| !paths.is_empty());
            wanted.map(|(name, value, paths)| (name.clone(), keep(value, &paths))).collect()
        }
        Value::Array(elements) => {
            let paths = after(Step::Items);
            elements.iter().filter(|_| !paths.is_empty()).map(|element| keep(element, &paths)).collect()
        }
        scalar => scalar.clone(),
    }
}

/// The message less one field. Without `items[]` the array is empty, and without `*` the whole message is.
pub fn without(message: &Value, field: &FieldPath) -> Value {
    if field.is_whole() {
        return keep(message, &[]);
    }
    let mut message = message.clone();
    remove(&mut message, &field.0);
    message
}

fn remove(value: &mut Value, path: &[Step]) {
    match (value, path) {
        (Value::Object(members), [Step::Member(name)]) => drop(members.remove(name)),
        (Value::Object(members), [Step::Member(name), rest @ ..]) => {
            members.get_mut(name).into_iter().for_each(|member| remove(member, rest));
        }
        (Value::Array(elements), [Step::Items]) => elements.clear(),
        (Value::Array(elements), [Step::Items, rest @ ..]) => elements.iter_mut().for_each(|one| remove(one, rest)),
        _ => {}
    }
}

struct Maker<'a> {
    document: Document<'a>,
    rng: StdRng,
    /// The parts of each object and array being made.
    open: Vec<Vec<*const Keywords>>,
    /// How many more values this message may have.
    room: usize,
}

impl<'a> Maker<'a> {
    fn message(&mut self) -> Value {
        self.room = MAX_VALUES;
        self.value(&[self.document.root], "value").unwrap_or_else(|| Value::Object(Map::new()))
    }

    /// `None` where nothing is allowed, or where recursion is cut.
    fn value(&mut self, schemas: &[&'a Value], name: &str) -> Option<Value> {
        self.room = self.room.checked_sub(1)?;
        let mut shapes = self.document.shapes(schemas);
        let turn = self.rng.random_range(0..shapes.len().max(1));
        shapes.rotate_left(turn);
        // Null hides the fields of a nullable object, so it is the last resort.
        let full = shapes.iter().filter(|shape| shape.types != Types::NULL).find_map(|shape| self.shaped(shape, name));
        full.or_else(|| shapes.iter().any(|shape| shape.types.overlaps(Types::NULL)).then_some(Value::Null))
    }

    fn shaped(&mut self, shape: &Shape<'a>, name: &str) -> Option<Value> {
        if let Some(literals) = &shape.literals {
            let values: Vec<_> = literals.values().filter(|value| !value.is_null()).collect();
            return values.choose(&mut self.rng).map(|value| (**value).clone());
        }
        let kind = self.kind(shape)?;
        if !matches!(kind, Types::OBJECT | Types::ARRAY) {
            return Some(scalars::scalar(&self.document, shape, kind, name, &mut self.rng));
        }
        // A recursive definition appears once inside itself, so that a reader of the inner one has something to read.
        let own = shape.parts.iter().filter(|part| !part.contains_key("$ref"));
        let identity: Vec<_> = own.map(|part| ptr::from_ref(*part)).collect();
        if self.open.len() >= MAX_DEPTH || self.open.iter().filter(|open| **open == identity).count() > 1 {
            return (kind == Types::ARRAY).then(|| Value::Array(Vec::new()));
        }
        self.open.push(identity);
        let value = if kind == Types::OBJECT { self.object(shape) } else { Some(self.array(shape, name)) };
        self.open.pop();
        value
    }

    /// The type that the shape's keywords speak of, or else any that it allows.
    fn kind(&mut self, shape: &Shape<'a>) -> Option<Types> {
        let hints = [
            (Types::OBJECT, ["properties", "required", "additionalProperties"]),
            (Types::ARRAY, ["items", "prefixItems", "contains"]),
            (Types::INTEGER, ["minimum", "maximum", "multipleOf"]),
        ];
        let spoken_of = |keywords: &[&str]| keywords.iter().any(|keyword| shape.all(keyword).next().is_some());
        match hints.iter().find(|(kind, keywords)| shape.types.overlaps(*kind) && spoken_of(keywords)) {
            Some((Types::INTEGER, _)) if shape.types.overlaps(Types::FRACTION) => Some(Types::FRACTION),
            Some((kind, _)) => Some(*kind),
            None if shape.types == Types::ANY => Some(Types::STRING),
            None => Vec::from_iter((shape.types - Types::NULL).each()).choose(&mut self.rng).copied(),
        }
    }

    fn object(&mut self, shape: &Shape<'a>) -> Option<Value> {
        let (required, mut members) = (shape.required(), Map::new());
        let outcomes: Vec<_> = shape.all("then").chain(shape.all("else")).collect();
        let conditional = declared_members(&self.document.mentioned(&outcomes));
        let declared = declared_members(&shape.parts);
        let most = shape.count("maxProperties", End::Upper).unwrap_or(u64::MAX);
        let optional = declared.keys().chain(conditional.keys());
        for name in required.iter().chain(optional) {
            if members.contains_key(*name) || members.len() as u64 >= most {
                continue;
            }
            let mut schemas = self.document.member(shape, name);
            schemas.extend(conditional.get(name).and_then(|outcomes| outcomes.choose(&mut self.rng)));
            match self.value(&schemas, name) {
                Some(value) => drop(members.insert((*name).to_owned(), value)),
                None if required.contains(name) && self.room > 0 && self.open.len() > 1 => return None,
                None => {}
            }
        }
        // A map with no listed members still gets one, to show what its values are like.
        let is_map = members.is_empty() && shape.all("additionalProperties").any(Value::is_object);
        let least = shape.count("minProperties", End::Lower).unwrap_or(0).max(is_map.into());
        for number in members.len() as u64..least.min(most).min(MAX_ELEMENTS) {
            let name = format!("key{number}");
            let value = self.value(&self.document.member(shape, &name), &name);
            members.extend(value.map(|value| (name, value)));
        }
        Some(Value::Object(members))
    }

    fn array(&mut self, shape: &Shape<'a>, name: &str) -> Value {
        let usual = if shape.tuple_len() > 0 { shape.tuple_len() as u64 } else { self.rng.random_range(1..=2) };
        let length = usual.max(shape.count("minItems", End::Lower).unwrap_or(0));
        let length = length.min(shape.count("maxItems", End::Upper).unwrap_or(u64::MAX)).min(MAX_ELEMENTS);
        let unique = shape.all("uniqueItems").any(|unique| unique == true);
        let mut elements = Vec::new();
        for position in 0..length as usize {
            let mut schemas = shape.element(position);
            schemas.extend(shape.all("contains").filter(|_| position >= shape.tuple_len()));
            let mut tries = (0..ATTEMPTS).map_while(|_| self.value(&schemas, name));
            let Some(element) = tries.find(|element| !unique || !elements.contains(element)) else { break };
            elements.push(element);
        }
        Value::Array(elements)
    }
}
