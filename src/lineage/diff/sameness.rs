//! Whether two subschemas are written alike, annotations aside and references followed.
//!
//! This is what lets an untouched part pass, even one that the comparison could not reason about.

use std::{collections::HashMap, iter, ptr};

use serde_json::Value;

use super::comparison::{Comparison, Side, View};
use crate::catalog::schema::{Holds, Keywords};

/// Old and new subschemas that must be alike too.
type Pending<'a> = Vec<(&'a Value, &'a Value)>;

fn old_first<T>(view: View, base: T, candidate: T) -> (T, T) {
    if view.base == Side::Old { (base, candidate) } else { (candidate, base) }
}

impl<'a> Comparison<'_, 'a> {
    pub fn same(&mut self, view: View, base: &'a Value, candidate: &'a Value) -> bool {
        self.all_same(vec![old_first(view, base, candidate)])
    }

    pub fn same_keyword(&mut self, view: View, keyword: &str, base: &'a Keywords, candidate: &'a Keywords) -> bool {
        let ((old, new), mut pending) = (old_first(view, base, candidate), Vec::new());
        self.pair_keyword(keyword, old, new, &mut pending) && self.all_same(pending)
    }

    fn all_same(&mut self, first: Pending<'a>) -> bool {
        let mut pending: Vec<_> = first.into_iter().map(|schemas| (schemas, None)).collect();
        let mut parents = HashMap::new();
        while let Some(((old, new), parent)) = pending.pop() {
            let pair = (ptr::from_ref(old), ptr::from_ref(new));
            let known = self.alike.get(&pair).copied();
            if known == Some(true) || parents.contains_key(&pair) {
                continue;
            }
            parents.insert(pair, parent);
            let mut children = Vec::new();
            if known == Some(false) || !self.spend(1) || !self.pair_schemas(old, new, &mut children) {
                // Whatever led here differs too. Noting that saves walking down again from each level.
                let chain = iter::successors(Some(pair), |pair| parents.get(pair).copied().flatten());
                self.alike.extend(chain.map(|pair| (pair, false)));
                return false;
            }
            pending.extend(children.into_iter().map(|schemas| (schemas, Some(pair))));
        }
        self.alike.extend(parents.into_keys().map(|pair| (pair, true)));
        true
    }

    fn pair_schemas(&self, old: &'a Value, new: &'a Value, pending: &mut Pending<'a>) -> bool {
        match (old, new) {
            (Value::Object(old), Value::Object(new)) => {
                let (old_keywords, new_keywords) = (self.limiting(Side::Old, old), self.limiting(Side::New, new));
                old_keywords == new_keywords
                    && old_keywords.iter().all(|keyword| self.pair_keyword(keyword, old, new, pending))
            }
            (Value::Array(old), Value::Array(new)) => {
                pending.extend(old.iter().zip(new));
                old.len() == new.len()
            }
            _ => old == new,
        }
    }

    fn limiting(&self, side: Side, part: &'a Keywords) -> Vec<&'a str> {
        if self.document(side).is_only_a_reference(part) {
            return vec!["$ref"];
        }
        let mut keywords: Vec<_> = part.keys().map(String::as_str).collect();
        keywords.retain(|keyword| Holds::of(keyword) != Holds::Nothing);
        keywords.sort_unstable();
        keywords
    }

    fn pair_keyword(&self, keyword: &str, old: &'a Keywords, new: &'a Keywords, pending: &mut Pending<'a>) -> bool {
        let (old_document, new_document) = (self.document(Side::Old), self.document(Side::New));
        match (Holds::of(keyword), old.get(keyword), new.get(keyword)) {
            (Holds::Schemas, Some(old), Some(new)) => pending.push((old, new)),
            (Holds::NamedSchemas, Some(Value::Object(old)), Some(Value::Object(new))) => {
                pending.extend(old.iter().filter_map(|(name, schema)| Some((schema, new.get(name)?))));
                return old.len() == new.len() && old.keys().all(|name| new.contains_key(name));
            }
            (Holds::Reference, Some(old_text), Some(new_text)) => {
                match (old_document.resolve(old, keyword), new_document.resolve(new, keyword)) {
                    (Some(old), Some(new)) => pending.push((old, new)),
                    // With embedded resources the target may be in the document after all, and may have changed.
                    (None, None) if old_document.has_embedded_resources() => return false,
                    (None, None) => return old_text == new_text && !new_document.has_embedded_resources(),
                    _ => return false,
                }
            }
            (_, old, new) => return old == new,
        }
        true
    }
}
