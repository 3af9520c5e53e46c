//! What a schema change means for those who read the payload, and for those who send it.
//!
//! Both come from one question: what does a *candidate* schema allow that a *base* schema does not? Readers rely on the
//! old schema, so for them it is the base. Callers are checked against the new one, so for them the two swap.
//! The answer errs one way only: whatever cannot be shown to be harmless is reported.

mod alternatives;
mod arrays;
mod comparison;
mod conditions;
mod declarations;
mod objects;
#[cfg(test)]
mod property_tests;
#[cfg(test)]
mod public_set_tests;
mod sameness;
mod scalars;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::comparison::{Comparison, Finding, Question, Side};
use crate::{catalog::schema::Document, event::FieldPath};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ChangeKind {
    Added,
    Removed,
    MadeOptional,
    MadeRequired,
    MadeNullable,
    TypeChanged,
    Widened,
    Narrowed,
    /// Stands for changes inside the field that cannot be listed: it is recursive, or they are too many.
    ChangedInside,
    Undecided,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct FieldChange {
    /// A last member `*` stands for the members that an object does not declare.
    pub field: FieldPath,
    pub kind: ChangeKind,
    pub detail: String,
    /// A reader of the field could now see something new, or lose it.
    pub breaking: bool,
}

/// Every change from `old` to `new`, ordered by field.
pub fn diff(old: &Value, new: &Value) -> Vec<FieldChange> {
    if old == new {
        return Vec::new();
    }
    let (old, new) = (Document::new(old), Document::new(new));
    let ask = |question, base| Comparison::run(&old, &new, question, base).into_iter();
    let mut changes: Vec<_> = ask(Question::Declarations, Side::Old).map(|finding| change(finding, true)).collect();
    let added = ask(Question::Declarations, Side::New).filter(|finding| finding.kind == ChangeKind::Added);
    changes.extend(added.map(|finding| change(finding, false)));

    // Of a field that came or went there is nothing more to say.
    let whole = |change: &&FieldChange| matches!(change.kind, ChangeKind::Added | ChangeKind::Removed);
    let (removed, added): (Vec<_>, Vec<_>) = changes.iter().filter(whole).partition(|change| change.breaking);
    let [removed, added] = [removed, added].map(|changes| paths(changes.into_iter()));
    let widened = ask(Question::Values, Side::Old).filter(|finding| !lies_in(&finding.path, &removed));
    changes.extend(widened.map(|finding| change(finding, true)));

    let broken = paths(changes.iter().filter(|change| change.breaking));
    let narrowed = ask(Question::Values, Side::New)
        .filter(|finding| !matches!(finding.kind, ChangeKind::Undecided | ChangeKind::ChangedInside))
        .filter(|finding| !lies_in(&finding.path, &broken) && !lies_in(&finding.path, &added));
    changes.extend(narrowed.map(narrowing));
    ordered(changes)
}

/// The changes by which a payload that is valid today could be refused. They hurt no reader, so none is `breaking`.
pub fn refuses_callers(old: &Value, new: &Value) -> Vec<FieldChange> {
    if old == new {
        return Vec::new();
    }
    let findings = Comparison::run(&Document::new(old), &Document::new(new), Question::Values, Side::New);
    ordered(findings.into_iter().map(narrowing).collect())
}

fn change(Finding { path, kind, detail }: Finding, breaking: bool) -> FieldChange {
    FieldChange { field: path, kind, detail, breaking }
}

/// What the old schema allows beyond the new one, named as a change from old to new.
fn narrowing(finding: Finding) -> FieldChange {
    let kind = match finding.kind {
        ChangeKind::MadeOptional => ChangeKind::MadeRequired,
        ChangeKind::MadeNullable | ChangeKind::TypeChanged | ChangeKind::Widened => ChangeKind::Narrowed,
        kind => kind,
    };
    change(Finding { kind, ..finding }, false)
}

fn paths<'c>(changes: impl Iterator<Item = &'c FieldChange>) -> BTreeSet<FieldPath> {
    changes.map(|change| change.field.clone()).collect()
}

fn lies_in(path: &FieldPath, fields: &BTreeSet<FieldPath>) -> bool {
    (0..=path.0.len()).any(|depth| fields.contains(&FieldPath(path.0.iter().take(depth).cloned().collect())))
}

fn ordered(mut changes: Vec<FieldChange>) -> Vec<FieldChange> {
    changes.sort_by(|one, other| (&one.field, one.kind, &one.detail).cmp(&(&other.field, other.kind, &other.detail)));
    changes.dedup();
    changes
}
