//! JSON Schema ignores keywords that it does not know, so a misspelt one silently checks nothing.

use serde_json::Value;

/// Their value is a schema, or a list of them.
const HOLD_SCHEMAS: &str = "additionalItems additionalProperties allOf anyOf contains contentSchema else if items not \
    oneOf prefixItems propertyNames then unevaluatedItems unevaluatedProperties";
/// Their value has a schema under each name.
pub const HOLD_NAMED_SCHEMAS: [&str; 6] =
    ["$defs", "definitions", "dependencies", "dependentSchemas", "patternProperties", "properties"];
const HOLD_VALUES: &str = "type required description title format enum const default example examples $ref $id id \
    $schema $anchor $comment $dynamicAnchor $dynamicRef contentEncoding contentMediaType dependentRequired deprecated \
    exclusiveMaximum exclusiveMinimum maxContains maxItems maxLength maxProperties maximum minContains minItems \
    minLength minProperties minimum multipleOf pattern readOnly uniqueItems writeOnly";

/// Each unknown keyword that is a slip away from a known one: its path from `schema`, and what was probably meant.
pub fn misspelt_keywords(schema: &Value) -> Vec<(String, &'static str)> {
    let mut found = Vec::new();
    visit(schema, &mut vec!["schema".into()], &mut found);
    found
}

fn visit(schema: &Value, path: &mut Vec<String>, found: &mut Vec<(String, &'static str)>) {
    let is_in = |list: &str, name: &str| list.split(' ').any(|known| known == name);
    for (name, value) in schema.as_object().into_iter().flatten().filter(|(name, _)| !is_in(HOLD_VALUES, name)) {
        path.push(name.clone());
        let inner: Vec<(String, &Value)> = match value {
            Value::Object(members) if HOLD_NAMED_SCHEMAS.contains(&name.as_str()) => {
                members.iter().map(|(name, schema)| (name.clone(), schema)).collect()
            }
            Value::Array(items) if is_in(HOLD_SCHEMAS, name) => {
                items.iter().enumerate().map(|(place, schema)| (place.to_string(), schema)).collect()
            }
            _ if is_in(HOLD_SCHEMAS, name) => {
                visit(value, path, found);
                Vec::new()
            }
            _ => {
                found.extend(meant_by(name).map(|meant| (path.join("."), meant)));
                Vec::new()
            }
        };
        for (step, schema) in inner {
            path.push(step);
            visit(schema, path, found);
            path.pop();
        }
        path.pop();
    }
}

fn meant_by(typed: &str) -> Option<&'static str> {
    let folded = typed.to_lowercase();
    let mut known = HOLD_VALUES.split(' ').chain(HOLD_SCHEMAS.split(' ')).chain(HOLD_NAMED_SCHEMAS);
    known.find(|known| typed.len() > 2 && *known != typed && strsim::osa_distance(&folded, &known.to_lowercase()) <= 1)
}
