//! The walk over two schemas: what it remembers, how it survives recursion, and when it gives up.

use std::{
    collections::{HashMap, HashSet},
    fmt::Display,
    ptr,
    rc::Rc,
};

use serde_json::Value;

use super::ChangeKind;
use crate::{
    catalog::schema::{Document, Shape},
    event::{FieldPath, Step},
};

/// Steps for one question. Counting steps and not time gives the same verdict on every machine.
const BUDGET: usize = 1_000_000;
const MAX_DEPTH: usize = 64;
/// Shared definitions can put one change on exponentially many paths. Past this, their field stands for them all.
const MAX_FINDINGS_IN_A_FIELD: usize = 1_000;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Side {
    Old,
    New,
}

impl Side {
    pub fn other(self) -> Self {
        if self == Self::Old { Self::New } else { Self::Old }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Question {
    /// Which fields does the base declare, and the candidate not?
    Declarations,
    /// Which values does the candidate allow, and the base not, leaving aside fields that the new schema adds?
    Values,
    /// The same with no exception for added fields, for where a schema is a test and not a description.
    ExactValues,
}

/// A question, and which schema is its base.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct View {
    pub question: Question,
    pub base: Side,
}

impl View {
    pub fn candidate(self) -> Side {
        self.base.other()
    }

    pub fn reversed(self) -> Self {
        Self { base: self.base.other(), ..self }
    }

    pub fn exact(self) -> Self {
        Self { question: Question::ExactValues, ..self }
    }

    /// A finding about the value in hand, worded from old to new whichever of them is the base.
    pub fn finding(self, kind: ChangeKind, base: impl Display, candidate: impl Display) -> Finding {
        let detail = match self.base {
            Side::Old => format!("was {base}, now {candidate}"),
            Side::New => format!("was {candidate}, now {base}"),
        };
        Finding::new(kind, detail)
    }
}

/// Its path starts at the schemas compared, so that it holds wherever they are used.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Finding {
    pub path: FieldPath,
    pub kind: ChangeKind,
    pub detail: String,
}

impl Finding {
    pub fn new(kind: ChangeKind, detail: impl Into<String>) -> Self {
        Self { path: FieldPath::whole(), kind, detail: detail.into() }
    }

    pub fn undecided(reason: impl Display) -> Self {
        Self::new(ChangeKind::Undecided, format!("cannot decide whether this is safe: {reason}"))
    }

    pub fn under(mut self, step: Step) -> Self {
        self.path.0.insert(0, step);
        self
    }

    pub fn under_member(self, name: &str) -> Self {
        self.under(Step::Member(name.to_owned()))
    }

    /// Moves a finding about the values of a map to the map itself: their readers may use any name.
    pub fn in_any_member(self) -> Self {
        let place = if self.path.is_whole() { String::new() } else { format!("`{}` in ", self.path) };
        Self::new(self.kind, format!("{place}the members that are not listed by name: {}", self.detail))
    }
}

/// Subschemas are told apart by address: both documents stay put for the whole comparison.
type Addresses = Vec<*const Value>;
type Pair = (View, Addresses, Addresses);

pub struct Comparison<'d, 'a> {
    old: &'d Document<'a>,
    new: &'d Document<'a>,
    budget: usize,
    shapes: HashMap<(Side, Addresses), Rc<[Shape<'a>]>>,
    /// Whether an old and a new subschema are written alike, where that is known.
    pub alike: HashMap<(*const Value, *const Value), bool>,
    answers: HashMap<Pair, Vec<Finding>>,
    open: HashSet<Pair>,
    /// Pairs met again inside themselves, and taken to be harmless there.
    assumed: HashSet<Pair>,
    /// Those of them that then had findings.
    disproved: HashSet<Pair>,
}

impl<'d, 'a> Comparison<'d, 'a> {
    pub fn run(old: &'d Document<'a>, new: &'d Document<'a>, question: Question, base: Side) -> Vec<Finding> {
        let (shapes, alike, answers, open, assumed, disproved) = Default::default();
        let mut this = Self { old, new, budget: BUDGET, shapes, alike, answers, open, assumed, disproved };
        let view = View { question, base };
        let roots = [base, base.other()].map(|side| [this.document(side).root]);
        // Answers that rest on a wrong assumption are wrong, so go again without it. `disproved` only grows.
        loop {
            let known = this.disproved.len();
            let findings = this.compare(view, &roots[0], &roots[1]);
            if this.disproved.len() == known {
                return findings;
            }
            this.answers.clear();
            this.assumed.clear();
        }
    }

    pub fn document(&self, side: Side) -> &'d Document<'a> {
        if side == Side::Old { self.old } else { self.new }
    }

    /// False once the budget is gone.
    pub fn spend(&mut self, steps: usize) -> bool {
        self.budget = self.budget.saturating_sub(steps);
        self.budget > 0
    }

    pub fn shapes(&mut self, side: Side, schemas: &[&'a Value]) -> Rc<[Shape<'a>]> {
        let key = (side, addresses(schemas));
        if let Some(shapes) = self.shapes.get(&key) {
            return Rc::clone(shapes);
        }
        let shapes: Rc<[_]> = self.document(side).shapes(schemas).into();
        self.spend(shapes.iter().map(|shape| shape.parts.len() + shape.rivals.len()).sum());
        self.shapes.insert(key, Rc::clone(&shapes));
        shapes
    }

    /// Answers the view's question for one value, of which each side asks all of its schemas.
    pub fn compare(&mut self, view: View, base: &[&'a Value], candidate: &[&'a Value]) -> Vec<Finding> {
        if base.iter().all(|one| candidate.iter().any(|other| self.same(view, one, other))) {
            return Vec::new();
        }
        let pair = (view, addresses(base), addresses(candidate));
        if !self.spend(1 + self.answers.get(&pair).map_or(0, Vec::len)) || self.open.len() >= MAX_DEPTH {
            return vec![Finding::undecided("the schemas are too large or too deep to compare")];
        }
        if let Some(findings) = self.answers.get(&pair) {
            return findings.clone();
        }
        if self.open.contains(&pair) {
            if self.disproved.contains(&pair) {
                return vec![Finding::new(ChangeKind::ChangedInside, "repeats a recursive definition that changed")];
            }
            self.assumed.insert(pair);
            return Vec::new();
        }
        self.open.insert(pair.clone());
        let mut findings = match view.question {
            Question::Declarations => self.compare_declarations(view, base, candidate),
            Question::Values | Question::ExactValues => self.compare_alternatives(view, base, candidate),
        };
        self.open.remove(&pair);
        findings.sort();
        findings.dedup();
        if !findings.is_empty() && self.assumed.contains(&pair) {
            self.disproved.insert(pair.clone());
        }
        self.answers.insert(pair, findings.clone());
        findings
    }

    /// Compares a member or an element, and gives the findings as its parent sees them.
    pub fn compare_child(
        &mut self,
        view: View,
        step: &Step,
        base: &[&'a Value],
        candidate: &[&'a Value],
    ) -> Vec<Finding> {
        let mut findings = self.compare(view, base, candidate);
        if findings.len() > MAX_FINDINGS_IN_A_FIELD {
            findings = vec![Finding::new(ChangeKind::ChangedInside, "too many fields inside it changed to list them")];
        }
        findings.into_iter().map(|finding| finding.under(step.clone())).collect()
    }
}

fn addresses(schemas: &[&Value]) -> Addresses {
    let mut addresses: Vec<_> = schemas.iter().map(|schema| ptr::from_ref(*schema)).collect();
    addresses.sort();
    addresses.dedup();
    addresses
}
