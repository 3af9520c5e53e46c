//! Reads which fields a JSON Schema (drafts 4 to 2020-12) declares.
//!
//! Schemas come from users and may be recursive or built to explode, so every walk here has a bound.

mod document;
mod keywords;
mod shape;
#[cfg(test)]
mod tests;
mod values;

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use serde::Serialize;
use serde_json::Value;

pub use self::{
    document::{Document, Holds, Keywords, entries, list, resource_at},
    keywords::HOLD_NAMED_SCHEMAS,
    shape::{Bound, End, Shape, declared_elements, declared_members},
    values::{Types, literal_text, whole},
};
use crate::event::{FieldPath, Step};
pub use keywords::misspelt_keywords;

const MAX_FIELDS: usize = 10_000;
const MAX_DEPTH: usize = 32;
/// How many of a parent's alternatives are asked for a field's type.
const MAX_ALTERNATIVES: usize = 256;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Field {
    pub path: FieldPath,
    /// Empty when the schema does not say.
    pub types: Vec<&'static str>,
    /// Whether the field is there whenever its parent is. An array's elements never are.
    pub required: bool,
}

/// A place whose fields are still to be listed.
struct Parent<'a> {
    path: FieldPath,
    schemas: Vec<&'a Value>,
    shapes: Vec<Shape<'a>>,
    /// The declarations on the way here. To meet one again is recursion.
    ancestors: Vec<Vec<*const Keywords>>,
}

/// Every declared field, each straight before those inside it. A recursive definition is listed once.
pub fn fields(schema: &Value) -> Vec<Field> {
    let document = Document::new(schema);
    let shapes = document.shapes(&[schema]);
    // Breadth first, so that the limit costs a huge schema its deepest fields and not its last ones.
    let mut queue =
        VecDeque::from([Parent { path: FieldPath::whole(), schemas: vec![schema], shapes, ancestors: vec![] }]);
    let mut fields = Vec::new();
    while let Some(Parent { path, schemas, shapes, mut ancestors }) = queue.pop_front() {
        let parts = document.mentioned(&schemas);
        let declaring = parts.iter().filter(|part| part.contains_key("properties") || part.contains_key("items"));
        let identity: Vec<_> = declaring.map(|part| std::ptr::from_ref(*part)).collect();
        if ancestors.len() >= MAX_DEPTH || ancestors.contains(&identity) {
            continue;
        }
        ancestors.push(identity);
        let objects = shapes.iter().filter(|shape| shape.types.overlaps(Types::OBJECT));
        let required = objects.map(Shape::required).reduce(|all, one| &all & &one).unwrap_or_default();
        let members = declared_members(&parts).into_iter().map(|(name, schemas)| (Step::Member(name.into()), schemas));
        let elements = Some((Step::Items, declared_elements(&parts))).filter(|(_, schemas)| !schemas.is_empty());
        for (step, schemas) in members.chain(elements).take(MAX_FIELDS - fields.len()) {
            let required = matches!(&step, Step::Member(name) if required.contains(name.as_str()));
            let shapes = child_shapes(&document, &shapes, &step, &schemas);
            let types: Types = shapes.iter().map(|shape| shape.types).collect();
            let (path, types) = (path.child(step), if types == Types::ANY { vec![] } else { types.names() });
            fields.push(Field { path: path.clone(), types, required });
            queue.push_back(Parent { path, schemas, shapes, ancestors: ancestors.clone() });
        }
    }
    fields.sort_by(|one, other| one.path.cmp(&other.path));
    fields
}

/// A field's shapes in the alternatives that declare it, or else wherever it is `declared`.
fn child_shapes<'a>(
    document: &Document<'a>,
    parent: &[Shape<'a>],
    step: &Step,
    declared: &[&'a Value],
) -> Vec<Shape<'a>> {
    let within = |shape: &Shape<'a>| match step {
        Step::Member(name) => shape.all("properties").filter_map(|members| members.get(name)).collect(),
        Step::Items if shape.tuple_len() == 0 => shape.element(0),
        Step::Items => vec![],
    };
    let mut alternatives: Vec<Vec<_>> = parent.iter().map(within).filter(|schemas| !schemas.is_empty()).collect();
    alternatives.dedup();
    if alternatives.is_empty() {
        alternatives.extend(declared.iter().map(|schema| vec![*schema]));
    }
    alternatives.iter().flat_map(|schemas| document.shapes(schemas)).take(MAX_ALTERNATIVES).collect()
}

/// The names of the payload's own declared members, sorted.
pub fn top_level_names(schema: &Value) -> Vec<String> {
    declared_members(&Document::new(schema).mentioned(&[schema])).into_keys().map(str::to_owned).collect()
}

/// Whether the schema describes the path's surroundings and leaves the path out. Where it is silent it lacks nothing.
pub fn lacks(schema: &Value, path: &FieldPath) -> bool {
    let document = Document::new(schema);
    let mut schemas = vec![schema];
    for step in &path.0 {
        let level = Level::new(&document, &schemas);
        let inner = match step {
            Step::Member(name) => level.member(&document, name),
            Step::Items => level.elements(),
        };
        match inner {
            None => return true,
            Some(inner) if inner.is_empty() => return false,
            Some(inner) => schemas = inner,
        }
    }
    false
}

/// The topmost fields of `payload` that the schema [`lacks`], sorted.
pub fn unknown_fields(schema: &Value, payload: &Value) -> Vec<FieldPath> {
    let document = Document::new(schema);
    let mut unknown = BTreeSet::new();
    // All the values at one path go together, so the schema is read once however long an array is.
    let mut pending = vec![(FieldPath::whole(), vec![schema], vec![payload])];
    while let Some((path, schemas, values)) = pending.pop() {
        let mut children = BTreeMap::<_, Vec<_>>::new();
        for (name, value) in values.iter().filter_map(|value| value.as_object()).flatten() {
            children.entry(Some(name.as_str())).or_default().push(value);
        }
        for element in values.iter().filter_map(|value| value.as_array()).flatten() {
            children.entry(None).or_default().push(element);
        }
        if children.is_empty() || schemas.is_empty() {
            continue;
        }
        let level = Level::new(&document, &schemas);
        for (name, values) in children {
            let (path, inner) = match name {
                Some(name) => (path.member(name), level.member(&document, name)),
                None => (path.child(Step::Items), level.elements()),
            };
            match inner {
                Some(inner) => pending.push((path, inner, values)),
                None => drop(unknown.insert(path)),
            }
        }
    }
    unknown.into_iter().collect()
}

/// What any branch says about one place. Its lookups give `None` for what is lacking, and no schemas for silence.
struct Level<'a> {
    parts: Vec<&'a Keywords>,
    types: Types,
}

impl<'a> Level<'a> {
    fn new(document: &Document<'a>, schemas: &[&'a Value]) -> Self {
        let types = schemas.iter().flat_map(|schema| document.shapes(&[schema])).map(|shape| shape.types).collect();
        Self { parts: document.mentioned(schemas), types }
    }

    fn member(&self, document: &Document<'a>, name: &str) -> Option<Vec<&'a Value>> {
        if !self.types.overlaps(Types::OBJECT) {
            return None;
        }
        let (mut schemas, mut listed, mut named) = (Vec::new(), false, false);
        for part in &self.parts {
            // `additionalProperties: true` only spells out the default.
            let open = part.get("additionalProperties").filter(|schema| schema.is_boolean());
            let describes =
                |schema: &&Value| **schema != false && !open.is_some_and(|open| std::ptr::eq(open, *schema));
            schemas.extend(document.member_of_part(part, name).into_iter().filter(describes));
            listed |= entries(part, "properties").next().is_some();
            named |= list(part, "required").iter().any(|required| required == name);
        }
        (!schemas.is_empty() || named || !listed).then_some(schemas)
    }

    fn elements(&self) -> Option<Vec<&'a Value>> {
        self.types.overlaps(Types::ARRAY).then(|| declared_elements(&self.parts))
    }
}
