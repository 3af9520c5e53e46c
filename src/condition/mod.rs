//! JSON Logic, compiled once and indexed.
//!
//! The reference is json-logic-js, except that integers compare exactly. `jsonlogic_rs::apply` parses its rule and
//! clones its data on every call, and runs some data as logic, so a rule is compiled to a tree here, and the crate's
//! JavaScript coercions are applied to just the values that the rule reads.

mod compile;
mod evaluate;
mod index;
mod operand;
#[cfg(test)]
mod tests;

use std::{collections::BTreeSet, hash::BuildHasher, sync::Arc};

pub use compile::RuleError;
pub use index::Index;
pub use operand::{Number, Operand};

use crate::event::FieldPath;

/// What a rule can read. Only the paths that it names are ever asked for.
pub trait Facts {
    fn get(&self, path: &[String]) -> Option<Operand<'_>>;
}

impl Facts for serde_json::Value {
    fn get(&self, path: &[String]) -> Option<Operand<'_>> {
        Operand::from(self).descend(path)
    }
}

type Path = Arc<[String]>;

#[derive(Clone, Debug)]
pub struct Condition(Arc<Expression>);

#[derive(Debug)]
enum Expression {
    Literal(serde_json::Value),
    List(Box<[Expression]>),
    /// `var` with a fixed path and no default: nearly every read.
    Read(Path),
    Apply(Operator, Box<[Expression]>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Operator {
    Var,
    Missing,
    MissingSome,
    If,
    And,
    Or,
    Not,
    Truthy,
    Equal,
    NotEqual,
    Same,
    NotSame,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    Max,
    Min,
    Merge,
    In,
    Cat,
    Substr,
    Map,
    Filter,
    Reduce,
    All,
    Some,
    None,
}

impl Operator {
    /// Whether the second argument is run once for each element of the first, and reads that element.
    fn iterates(self) -> bool {
        matches!(self, Self::Map | Self::Filter | Self::Reduce | Self::All | Self::Some | Self::None)
    }
}

impl Condition {
    pub fn compile(rule: &serde_json::Value, depth_max: usize) -> Result<Self, RuleError> {
        compile::expression(rule, depth_max).map(|expression| Self(Arc::new(expression)))
    }

    pub fn always() -> Self {
        Self(Arc::new(Expression::Literal(true.into())))
    }

    /// Whether the rule holds whatever the event is.
    fn is_always(&self) -> bool {
        matches!(&*self.0, Expression::Literal(value) if Operand::from(value).is_truthy())
    }

    /// A rule that runs past its work limit does not hold, and is counted.
    pub fn holds(&self, facts: &dyn Facts) -> bool {
        self.value(facts).is_some_and(|value| value.is_truthy())
    }

    pub fn value<'a>(&'a self, facts: &'a dyn Facts) -> Option<Operand<'a>> {
        evaluate::run(&self.0, facts)
    }

    /// The fields that the rule reads. A computed path reads everything.
    pub fn reads(&self) -> Vec<FieldPath> {
        let mut reads = Vec::new();
        compile::collect_reads(&self.0, &compile::Scope::At(FieldPath::whole()), &mut reads);
        reads.sort();
        reads.dedup();
        reads
    }

    /// The parts of a top-level `and` that do not hold, as JSON Logic.
    pub fn failing_parts(&self, facts: &dyn Facts) -> Vec<serde_json::Value> {
        let fails = |part: &&Expression| !evaluate::run(part, facts).is_some_and(|value| value.is_truthy());
        self.0.conjuncts().into_iter().filter(fails).map(compile::to_rule).collect()
    }

    /// A hash of each part of a top-level `and`. A rule holds whenever another does that has all of its parts.
    pub fn part_hashes(&self) -> BTreeSet<u64> {
        let parts = self.0.conjuncts().into_iter().filter(|_| !self.is_always());
        parts.map(|part| foldhash::quality::FixedState::default().hash_one(compile::to_rule(part))).collect()
    }
}

impl Expression {
    fn conjuncts(&self) -> Vec<&Self> {
        match self {
            Self::Apply(Operator::And, parts) if !parts.is_empty() => parts.iter().flat_map(Self::conjuncts).collect(),
            other => vec![other],
        }
    }
}
