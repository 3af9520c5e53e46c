//! Matches each thing that the candidate allows to the alternative of the base that is nearest to it.
//!
//! Any alternative would be a safe choice: a reader of fields that have no findings against it sees only what that
//! alternative already allowed. The nearest one just troubles the fewest readers.

use std::{collections::BTreeMap, iter};

use serde_json::Value;

use super::{
    ChangeKind,
    comparison::{Comparison, Finding, Side, View},
    scalars,
};
use crate::catalog::schema::{Shape, Types, declared_members, literal_text};

/// How deep to look for the member that tells two objects apart.
const DISCRIMINATOR_DEPTH: usize = 3;
const VALUES_SHOWN: usize = 5;

static BOOLEANS: [Value; 2] = [Value::Bool(false), Value::Bool(true)];
static NULL: Value = Value::Null;

/// The part of a shape that has one type, or one listed value. Each may fit a different alternative of the base.
#[derive(Clone, Copy)]
pub struct Case<'s, 'a> {
    pub shape: &'s Shape<'a>,
    pub kind: Types,
    pub literal: Option<&'a Value>,
}

/// What is known of the value in hand across all branches.
pub struct Place<'a> {
    pub base_members: BTreeMap<&'a str, Vec<&'a Value>>,
    pub candidate_members: BTreeMap<&'a str, Vec<&'a Value>>,
    pub candidate: Vec<&'a Value>,
}

impl<'s, 'a> Case<'s, 'a> {
    fn all(shape: &'s Shape<'a>) -> Vec<Self> {
        let literal = |value| Self { shape, kind: Types::of(value), literal: Some(value) };
        if let Some(literals) = &shape.literals {
            return literals.values().copied().map(literal).collect();
        }
        let of_type = |kind| match kind {
            Types::BOOLEAN => BOOLEANS.iter().map(literal).collect(),
            Types::NULL => vec![literal(&NULL)],
            _ => vec![Self { shape, kind, literal: None }],
        };
        shape.types.each().flat_map(of_type).collect()
    }

    fn is_listed_by(&self, shape: &Shape<'_>) -> bool {
        let Some(listed) = &shape.literals else { return true };
        self.literal.is_some_and(|value| listed.contains_key(&literal_text(value)))
    }
}

impl<'a> Comparison<'_, 'a> {
    pub fn compare_alternatives(&mut self, view: View, base: &[&'a Value], candidate: &[&'a Value]) -> Vec<Finding> {
        let place = Place {
            candidate: candidate.to_vec(),
            base_members: declared_members(&self.document(view.base).mentioned(base)),
            candidate_members: declared_members(&self.document(view.candidate()).mentioned(candidate)),
        };
        let (base, candidate) = (self.shapes(view.base, base), self.shapes(view.candidate(), candidate));
        let (mut findings, mut unlisted) = (Vec::new(), Vec::new());
        // Most edits leave the alternatives in their order, and then no search is needed.
        let twins = base.iter().map(Some).chain(iter::repeat(None));
        let cases =
            candidate.iter().zip(twins).flat_map(|(shape, twin)| Case::all(shape).into_iter().zip(iter::repeat(twin)));
        for (case, twin) in cases {
            let twin = twin.filter(|twin| base.len() > 1 && twin.types.overlaps(case.kind) && case.is_listed_by(twin));
            if twin.is_some_and(|twin| self.compare_case(view, twin, case, &place).is_empty()) {
                continue;
            }
            if !self.spend(base.len()) {
                return vec![Finding::undecided("the schemas have too many alternatives to compare")];
            }
            let mut fitting: Vec<_> = base.iter().filter(|shape| shape.types.overlaps(case.kind)).collect();
            if !fitting.is_empty() {
                fitting.retain(|shape| case.is_listed_by(shape));
                match self.nearest(view, fitting, case, &place) {
                    Some(nearest) => findings.extend(nearest),
                    None => unlisted.push(case.literal.map_or_else(|| "any other value".into(), literal_text)),
                }
            }
        }
        if !unlisted.is_empty() {
            findings.push(unlisted_values(view, unlisted));
        }
        let [base_types, types] = [&base, &candidate].map(|shapes| shapes.iter().map(|shape| shape.types).collect());
        findings.extend(new_types(view, base_types, types));
        // What was not read may well rule out what was found.
        let unread = candidate.iter().flat_map(|shape| &shape.unread).next();
        if let Some((_, keyword)) = unread.filter(|_| findings.iter().any(|finding| finding.path.is_whole())) {
            findings.retain(|finding| !finding.path.is_whole());
            findings.push(Finding::undecided(format!("its `{keyword}` could not be followed")));
        }
        findings
    }

    fn nearest(
        &mut self,
        view: View,
        mut shapes: Vec<&Shape<'a>>,
        case: Case<'_, 'a>,
        place: &Place<'a>,
    ) -> Option<Vec<Finding>> {
        if shapes.len() > 1 {
            let mut related = shapes.clone();
            related.retain(|shape| !self.excludes(view.base, shape, case, DISCRIMINATOR_DEPTH));
            if !related.is_empty() {
                shapes = related;
            }
        }
        let reach = |findings: &[Finding]| (findings.iter().any(|finding| finding.path.is_whole()), findings.len());
        let mut nearest: Option<Vec<Finding>> = None;
        for shape in shapes {
            let findings = self.compare_case(view, shape, case, place);
            if findings.is_empty() {
                return Some(findings);
            }
            if nearest.as_ref().is_none_or(|nearest| reach(&findings) < reach(nearest)) {
                nearest = Some(findings);
            }
        }
        nearest
    }

    fn compare_case(&mut self, view: View, base: &Shape<'a>, case: Case<'_, 'a>, place: &Place<'a>) -> Vec<Finding> {
        if !self.spend(base.parts.len() + base.rivals.len() + case.shape.parts.len() * (1 + base.unread.len())) {
            return vec![Finding::undecided("the schemas have too many alternatives to compare")];
        }
        let mut findings = match case.kind {
            Types::OBJECT => self.compare_objects(view, base, case.shape, place),
            Types::ARRAY => self.compare_arrays(view, base, case.shape),
            Types::STRING => scalars::compare_strings(view, self.document(view.base), base, case),
            Types::INTEGER | Types::FRACTION => scalars::compare_numbers(view, base, case),
            _ => Vec::new(),
        };
        findings.extend(self.compare_conditions(view, base, case, place));
        if !base.rivals.iter().enumerate().all(|(position, rival)| self.still_fails(view, rival, position, case)) {
            findings.push(Finding::undecided("branches of its `oneOf` may overlap, and they changed"));
        }
        findings
    }

    /// `oneOf` refuses a value that fits two branches, so narrowing one branch can let new values through another.
    fn still_fails(&mut self, view: View, rival: &'a Value, position: usize, case: Case<'_, 'a>) -> bool {
        let shapes = self.shapes(view.base, &[rival]);
        if shapes.iter().all(|shape| self.excludes(view.base, shape, case, DISCRIMINATOR_DEPTH)) {
            return true;
        }
        // Branches seldom move, so the one in the same position is tried first.
        let mut failed = case.shape.rivals.get(position).into_iter().chain(&case.shape.rivals);
        failed.any(|failed| self.compare(view.reversed(), &[failed], &[rival]).is_empty())
    }

    /// True only when no value of `case`, which is from the other side, can have `shape`.
    fn excludes(&mut self, side: Side, shape: &Shape<'a>, case: Case<'_, 'a>, depth: usize) -> bool {
        if !shape.types.overlaps(case.kind) || (case.literal.is_some_and(is_scalar) && !case.is_listed_by(shape)) {
            return true;
        }
        if case.kind != Types::OBJECT || depth == 0 || !self.spend(shape.parts.len() + case.shape.parts.len()) {
            return false;
        }
        (&shape.required() | &case.shape.required()).into_iter().any(|name| {
            let ours = self.shapes(side, &self.document(side).member(shape, name));
            let theirs = self.shapes(side.other(), &self.document(side.other()).member(case.shape, name));
            let mut cases = theirs.iter().flat_map(Case::all);
            cases.all(|case| self.spend(1) && ours.iter().all(|shape| self.excludes(side, shape, case, depth - 1)))
        })
    }
}

/// Only a scalar has one [`literal_text`] however it is written.
fn is_scalar(value: &Value) -> bool {
    !value.is_object() && !value.is_array()
}

fn new_types(view: View, base: Types, candidate: Types) -> Option<Finding> {
    let kind = match candidate - base {
        Types::NONE => return None,
        _ if base == Types::NONE => ChangeKind::Widened,
        Types::NULL => ChangeKind::MadeNullable,
        _ => ChangeKind::TypeChanged,
    };
    let words = |types: Types| match types {
        Types::NONE => "not allowed".to_owned(),
        Types::ANY => "anything".to_owned(),
        _ => types.names().join(" or "),
    };
    Some(view.finding(kind, words(base), words(candidate)))
}

fn unlisted_values(view: View, mut values: Vec<String>) -> Finding {
    values.sort();
    values.dedup();
    if values.len() > VALUES_SHOWN {
        let more = values.split_off(VALUES_SHOWN).len();
        values.push(format!("and {more} more"));
    }
    let verb = if view.base == Side::Old { "now also allows" } else { "no longer allows" };
    Finding::new(ChangeKind::Widened, format!("{verb} {}", values.join(", ")))
}
