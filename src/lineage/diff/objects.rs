//! Members, listed by name or not.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{
    ChangeKind,
    alternatives::Place,
    comparison::{Comparison, Finding, Question, Side, View},
    scalars::compare_counts,
};
use crate::{
    catalog::schema::{Holds, Keywords, Shape, entries},
    event::Step,
};

/// The member that stands for all undeclared ones. Only a reader of the whole object overlaps it.
const UNDECLARED: &str = "*";

impl<'a> Comparison<'_, 'a> {
    pub fn compare_objects(
        &mut self,
        view: View,
        base: &Shape<'a>,
        candidate: &Shape<'a>,
        place: &Place<'a>,
    ) -> Vec<Finding> {
        let optional = view.finding(ChangeKind::MadeOptional, "required", "optional");
        let required = (base.required(), candidate.required());
        let mut findings: Vec<_> =
            required.0.difference(&required.1).map(|name| optional.clone().under_member(name)).collect();

        let listed = base.parts.iter().chain(&candidate.parts).flat_map(|part| entries(part, "properties"));
        for name in listed.map(|(name, _)| name).collect::<BTreeSet<_>>() {
            self.spend(base.parts.len());
            findings.extend(self.compare_member(view, name, base, candidate, place));
        }
        findings.extend(self.compare_unlisted(view, base, candidate));

        let mut of_the_whole = compare_counts(view, "Properties", base, candidate, None);
        let [names, given] = [base, candidate].map(|shape| Vec::from_iter(shape.all("propertyNames")));
        if !self.compare(view, &names, &given).is_empty() {
            of_the_whole.push(Finding::new(ChangeKind::Widened, "the rule for member names changed"));
        }
        findings.extend(of_the_whole.into_iter().map(|finding| finding.under_member(UNDECLARED)));
        findings
    }

    fn compare_member(
        &mut self,
        view: View,
        name: &str,
        base: &Shape<'a>,
        candidate: &Shape<'a>,
        place: &Place<'a>,
    ) -> Vec<Finding> {
        let step = Step::Member(name.to_owned());
        let wanted = self.member(view.base, base, name, place.base_members.contains_key(name));
        let given = self.member(view.candidate(), candidate, name, place.candidate_members.contains_key(name));
        let (old, old_schemas, new) = match view.base {
            Side::Old => (base, &wanted, candidate),
            Side::New => (candidate, &given, base),
        };
        let added = lists(new, name) && !lists(old, name) && !old_schemas.iter().any(|schema| describes(schema));
        if !added || view.question == Question::ExactValues {
            return self.compare_child(view, &step, &wanted, &given);
        }
        // New to this branch, it may still have readers and senders who know it from another one.
        let known = if view.base == Side::Old { &place.base_members } else { &place.candidate_members };
        let against = |known: &&'a Value| match view.base {
            Side::Old => self.compare_child(view, &step, &[known], &given),
            Side::New => self.compare_child(view, &step, &wanted, &[known]),
        };
        known.get(name).into_iter().flatten().map(against).min_by_key(Vec::len).unwrap_or_default()
    }

    fn member(&self, side: Side, shape: &Shape<'a>, name: &str, declared: bool) -> Vec<&'a Value> {
        let schemas = self.document(side).member(shape, name);
        if schemas.is_empty() && !declared { shape.all("unevaluatedProperties").collect() } else { schemas }
    }

    /// Members that neither side lists. A pattern is known only by its text, so two different ones may overlap.
    fn compare_unlisted(&mut self, view: View, base: &Shape<'a>, candidate: &Shape<'a>) -> Vec<Finding> {
        let mut pairs = Vec::new();
        for pattern in &patterns(base) | &patterns(candidate) {
            let mut wanted = matching(base, pattern);
            // A name that matches this pattern is additional to every part that does not have it.
            let others = base.parts.iter().filter(|part| by_pattern(part, pattern).is_none());
            wanted.extend(others.filter_map(|part| part.get("additionalProperties")));
            if wanted.is_empty() {
                wanted.extend(base.all("unevaluatedProperties"));
            }
            pairs.push((wanted, matching(candidate, pattern)));
        }
        pairs.push((unmatched(base), unmatched(candidate)));

        let mut findings = Vec::new();
        for (wanted, given) in pairs {
            // A member that the base refused can have no reader of its own.
            let refused = wanted.iter().any(|schema| **schema == false);
            let locate =
                |finding: Finding| if refused { finding.under_member(UNDECLARED) } else { finding.in_any_member() };
            findings.extend(self.compare(view, &wanted, &given).into_iter().take(1).map(locate));
        }
        findings
    }
}

fn lists(shape: &Shape, name: &str) -> bool {
    shape.all("properties").any(|members| members.get(name).is_some_and(|schema| schema != false))
}

/// Whether a schema says what a value is like, and not just whether it may be there.
fn describes(schema: &Value) -> bool {
    schema.as_object().is_some_and(|part| part.keys().any(|keyword| Holds::of(keyword) != Holds::Nothing))
}

fn patterns<'a>(shape: &Shape<'a>) -> BTreeSet<&'a str> {
    shape.parts.iter().flat_map(|part| entries(part, "patternProperties")).map(|(pattern, _)| pattern).collect()
}

fn by_pattern<'a>(part: &'a Keywords, pattern: &str) -> Option<&'a Value> {
    part.get("patternProperties")?.get(pattern)
}

/// What is sure to be asked of an unlisted member whose name matches `pattern`.
fn matching<'a>(shape: &Shape<'a>, pattern: &str) -> Vec<&'a Value> {
    if patterns(shape).is_empty() {
        return unmatched(shape);
    }
    shape.parts.iter().filter_map(|part| by_pattern(part, pattern)).collect()
}

/// What is asked of an unlisted member whose name matches no pattern.
fn unmatched<'a>(shape: &Shape<'a>) -> Vec<&'a Value> {
    let additional: Vec<_> = shape.all("additionalProperties").collect();
    if additional.is_empty() { shape.all("unevaluatedProperties").collect() } else { additional }
}
