//! Keywords that hold only sometimes, or in reverse: `not`, `if`, dependencies, and what could not be expanded.

use serde_json::Value;

use super::{
    ChangeKind,
    alternatives::{Case, Place},
    comparison::{Comparison, Finding, View},
};
use crate::catalog::schema::{Keywords, Shape, Types, entries};

impl<'a> Comparison<'_, 'a> {
    pub fn compare_conditions(
        &mut self,
        view: View,
        base: &Shape<'a>,
        case: Case<'_, 'a>,
        place: &Place<'a>,
    ) -> Vec<Finding> {
        let (candidate, mut findings) = (case.shape, Vec::new());
        for (part, keyword) in &base.unread {
            let mut others = candidate.parts.iter().chain(candidate.unread.iter().map(|(part, _)| part));
            if !others.any(|other| self.same_keyword(view, keyword, part, other)) {
                findings.push(Finding::undecided(format!("its `{keyword}` could not be followed")));
            }
        }
        for refused in base.all("not") {
            // The candidate must refuse at least as much, so the question turns round.
            if !candidate.all("not").any(|other| self.compare(view.reversed().exact(), &[other], &[refused]).is_empty())
            {
                findings.push(Finding::undecided("what its `not` rules out changed"));
            }
        }
        for part in base.parts.iter().filter(|part| part.contains_key("if")) {
            findings.extend(self.compare_if(view, part, candidate, place));
        }
        if case.kind == Types::OBJECT {
            findings.extend(self.compare_dependencies(view, base, candidate, place));
        }
        findings
    }

    fn compare_if(&mut self, view: View, base: &'a Keywords, candidate: &Shape<'a>, place: &Place<'a>) -> Vec<Finding> {
        let mut alike = candidate.parts.clone();
        alike.retain(|other| self.same_keyword(view, "if", base, other));
        let mut findings = Vec::new();
        for outcome in ["then", "else"] {
            // What the candidate always asks, it asks under this condition too.
            let mut given = place.candidate.clone();
            given.extend(alike.iter().filter_map(|part| part.get(outcome)));
            findings.extend(self.compare(view, base.get(outcome).as_slice(), &given));
        }
        if alike.is_empty() {
            let reason = Finding::undecided("the `if` that limits it changed");
            findings = findings.into_iter().map(|finding| Finding { path: finding.path, ..reason.clone() }).collect();
        }
        findings
    }

    fn compare_dependencies(
        &mut self,
        view: View,
        base: &Shape<'a>,
        candidate: &Shape<'a>,
        place: &Place<'a>,
    ) -> Vec<Finding> {
        let (mut findings, required) = (Vec::new(), candidate.required());
        for (trigger, wanted) in dependencies(base) {
            let given = dependencies(candidate).filter(|(other, _)| *other == trigger).map(|(_, given)| given);
            let (lists, schemas): (Vec<_>, Vec<_>) = given.partition(|given| given.is_array());
            if !wanted.is_array() {
                findings.extend(self.compare(view, &[wanted], &[&place.candidate[..], &schemas].concat()));
            }
            for name in names(wanted).filter(|name| !required.contains(name)) {
                if !lists.iter().any(|list| names(list).any(|kept| kept == name)) {
                    let finding =
                        view.finding(ChangeKind::MadeOptional, format!("required with `{trigger}`"), "optional");
                    findings.push(finding.under_member(name));
                }
            }
        }
        findings
    }
}

/// Each member whose presence asks for more, with the names or the schema that it asks for.
fn dependencies<'a>(shape: &Shape<'a>) -> impl Iterator<Item = (&'a str, &'a Value)> {
    let keywords = ["dependencies", "dependentRequired", "dependentSchemas"];
    shape.parts.iter().flat_map(move |part| keywords.into_iter().flat_map(|keyword| entries(part, keyword)))
}

fn names(list: &Value) -> impl Iterator<Item = &str> {
    list.as_array().into_iter().flatten().filter_map(Value::as_str)
}
