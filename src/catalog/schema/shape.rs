//! A schema as a list of alternatives, each free of `$ref`, `allOf`, `anyOf` and `oneOf`.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    ptr,
};

use serde_json::{Number, Value};

use super::{
    document::{Document, Keywords, REFERENCES, entries, list},
    values::{Types, compare_numbers, literal_text},
};

/// Choices multiply, so one that would make more alternatives than this is left unread.
const MAX_SHAPES: usize = 256;

/// One alternative: a value has this shape when it meets all of the parts.
#[derive(Clone)]
pub struct Shape<'a> {
    pub parts: Vec<&'a Keywords>,
    pub types: Types,
    /// What `enum` and `const` leave, by [`literal_text`].
    pub literals: Option<BTreeMap<String, &'a Value>>,
    /// The `oneOf` branches not taken, which the value must fail.
    pub rivals: Vec<&'a Value>,
    /// References that lead nowhere and choices past the limit. The shape may allow more than the schema does.
    pub unread: Vec<(&'a Keywords, &'static str)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum End {
    Lower,
    Upper,
}

#[derive(Clone, Copy)]
pub struct Bound<'a> {
    pub limit: &'a Number,
    pub exclusive: bool,
}

impl Bound<'_> {
    /// Whether this bound lets through everything that `other` does.
    pub fn covers(&self, other: &Bound<'_>, end: End) -> bool {
        let order = compare_numbers(self.limit, other.limit);
        if order.is_eq() { other.exclusive || !self.exclusive } else { order.is_lt() == (end == End::Lower) }
    }
}

/// A shape with choices still to make.
#[derive(Clone)]
struct Draft<'a> {
    shape: Shape<'a>,
    choices: Vec<(&'a Keywords, &'static str)>,
    seen: HashSet<*const Keywords>,
}

impl<'a> Document<'a> {
    /// The shapes of a value that meets all of `schemas`. None at all means that no value does.
    pub fn shapes(&self, schemas: &[&'a Value]) -> Vec<Shape<'a>> {
        let shape = Shape { parts: vec![], types: Types::ANY, literals: None, rivals: vec![], unread: vec![] };
        let first = Draft { shape, choices: vec![], seen: HashSet::new() };
        let mut drafts = Vec::from_iter(self.absorb(first, schemas.to_vec()));
        let (mut shapes, mut room) = (Vec::new(), MAX_SHAPES - 1);
        while let Some(mut draft) = drafts.pop() {
            let Some((part, keyword)) = draft.choices.pop() else {
                shapes.push(draft.shape);
                continue;
            };
            let branches = list(part, keyword);
            let Some(left) = room.checked_sub(branches.len().saturating_sub(1)) else {
                draft.shape.unread.push((part, keyword));
                drafts.push(draft);
                continue;
            };
            room = left;
            for branch in branches.iter().rev() {
                let mut draft = draft.clone();
                if keyword == "oneOf" {
                    draft.shape.rivals.extend(branches.iter().filter(|rival| !ptr::eq(*rival, branch)));
                }
                drafts.extend(self.absorb(draft, vec![branch]));
            }
        }
        shapes
    }

    /// Adds everything that holds without a choice. `None` when no value is left.
    fn absorb(&self, mut draft: Draft<'a>, mut pending: Vec<&'a Value>) -> Option<Draft<'a>> {
        while let Some(schema) = pending.pop() {
            let part = match schema {
                Value::Bool(false) => return None,
                Value::Object(part) if draft.seen.insert(ptr::from_ref(part)) => part,
                _ => continue,
            };
            for keyword in REFERENCES.into_iter().filter(|keyword| part.contains_key(*keyword)) {
                match self.resolve(part, keyword) {
                    Some(target) => pending.push(target),
                    None => draft.shape.unread.push((part, keyword)),
                }
            }
            if self.is_only_a_reference(part) {
                continue;
            }
            pending.extend(list(part, "allOf"));
            let choices = ["anyOf", "oneOf"].into_iter().filter(|keyword| part.contains_key(*keyword));
            draft.choices.extend(choices.map(|keyword| (part, keyword)));
            draft.shape.add(part);
        }
        (draft.shape.types != Types::NONE).then_some(draft)
    }

    /// All that `shape` asks of one member, by name, by pattern or as an additional property.
    pub fn member(&self, shape: &Shape<'a>, name: &str) -> Vec<&'a Value> {
        shape.parts.iter().flat_map(|part| self.member_of_part(part, name)).collect()
    }

    pub(super) fn member_of_part(&self, part: &'a Keywords, name: &str) -> Vec<&'a Value> {
        let by_pattern = entries(part, "patternProperties").filter(|entry| self.text_meets("pattern", entry.0, name));
        let mut schemas: Vec<_> = property(part, name).into_iter().chain(by_pattern.map(|entry| entry.1)).collect();
        if schemas.is_empty() {
            schemas.extend(part.get("additionalProperties"));
        }
        schemas
    }
}

impl<'a> Shape<'a> {
    fn add(&mut self, part: &'a Keywords) {
        self.parts.push(part);
        self.types = self.types & part.get("type").map_or(Types::ANY, Types::named);
        let listed = part.get("enum").and_then(Value::as_array).map(Vec::as_slice);
        for values in listed.into_iter().chain(part.get("const").map(std::slice::from_ref)) {
            let earlier = self.literals.take();
            let kept = |(text, _): &(String, _)| earlier.as_ref().is_none_or(|earlier| earlier.contains_key(text));
            self.literals = Some(values.iter().map(|value| (literal_text(value), value)).filter(kept).collect());
        }
        if let Some(literals) = &mut self.literals {
            literals.retain(|_, value| self.types.overlaps(Types::of(value)));
            self.types = literals.values().map(|value| Types::of(value)).collect();
        }
    }

    /// The keyword's value in each part that has it.
    pub fn all(&self, keyword: &str) -> impl Iterator<Item = &'a Value> {
        self.parts.iter().filter_map(move |part| part.get(keyword))
    }

    pub fn required(&self) -> BTreeSet<&'a str> {
        self.parts.iter().flat_map(|part| list(part, "required")).filter_map(Value::as_str).collect()
    }

    /// The tightest value of a keyword that counts, such as `minLength` or `maxItems`.
    pub fn count(&self, keyword: &str, end: End) -> Option<u64> {
        let counts = self.all(keyword).filter_map(|count| count.as_u64().or(count.as_f64().map(|count| count as u64)));
        if end == End::Lower { counts.max() } else { counts.min() }
    }

    /// The tightest bound on a number. Draft 4 writes an exclusive one as a flag beside the limit.
    pub fn bound(&self, end: End) -> Option<Bound<'a>> {
        let (plain, strict) = match end {
            End::Lower => ("minimum", "exclusiveMinimum"),
            End::Upper => ("maximum", "exclusiveMaximum"),
        };
        let of_part = |part: &&'a Keywords| {
            let bound = |keyword, exclusive| Some(Bound { limit: part.get(keyword)?.as_number()?, exclusive });
            [bound(plain, part.get(strict) == Some(&Value::Bool(true))), bound(strict, true)]
        };
        let bounds = self.parts.iter().flat_map(of_part).flatten();
        bounds.reduce(|one, other| if one.covers(&other, end) { other } else { one })
    }

    /// How many leading elements have a schema of their own.
    pub fn tuple_len(&self) -> usize {
        self.parts.iter().map(|part| elements(part).0.len()).max().unwrap_or(0)
    }

    /// All that the shape asks of the element at `position`.
    pub fn element(&self, position: usize) -> Vec<&'a Value> {
        let of_part = |part: &&'a Keywords| {
            let (leading, rest) = elements(part);
            leading.get(position).or(rest)
        };
        let mut schemas: Vec<_> = self.parts.iter().filter_map(of_part).collect();
        if schemas.is_empty() && self.all("contains").next().is_none() {
            schemas.extend(self.all("unevaluatedItems"));
        }
        schemas
    }
}

fn property<'a>(part: &'a Keywords, name: &str) -> Option<&'a Value> {
    part.get("properties")?.get(name)
}

/// The schemas of a tuple's leading elements, and the schema of all the others.
fn elements(part: &Keywords) -> (&[Value], Option<&Value>) {
    match part.get("items") {
        Some(Value::Array(leading)) => (leading, part.get("additionalItems")),
        rest => (list(part, "prefixItems"), rest),
    }
}

/// The members that the parts declare, each with its schemas. A `false` schema forbids a name and declares nothing.
pub fn declared_members<'a>(parts: &[&'a Keywords]) -> BTreeMap<&'a str, Vec<&'a Value>> {
    let mut members = BTreeMap::<_, Vec<_>>::new();
    for (name, schema) in parts.iter().flat_map(|part| entries(part, "properties")) {
        if *schema != Value::Bool(false) {
            members.entry(name).or_default().push(schema);
        }
    }
    members
}

/// The schemas that the parts give to any of an array's elements.
pub fn declared_elements<'a>(parts: &[&'a Keywords]) -> Vec<&'a Value> {
    let schemas = parts.iter().map(|part| elements(part)).flat_map(|(leading, rest)| leading.iter().chain(rest));
    schemas.filter(|schema| schema.is_object()).collect()
}
