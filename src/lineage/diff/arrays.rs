//! Elements, tuples and the limits on an array as a whole.

use serde_json::Value;

use super::{
    comparison::{Comparison, Finding, View},
    scalars::{compare_counts, loosened},
};
use crate::{
    catalog::schema::{End, Keywords, Shape},
    event::Step,
};

impl<'a> Comparison<'_, 'a> {
    pub fn compare_arrays(&mut self, view: View, base: &Shape<'a>, candidate: &Shape<'a>) -> Vec<Finding> {
        let mut findings = compare_counts(view, "Items", base, candidate, None);
        let unique = |shape: &Shape| shape.all("uniqueItems").any(|unique| unique == true);
        if unique(base) && !unique(candidate) {
            findings.push(loosened(view, "uniqueItems", true, Some(false)));
        }
        // The position after the longer tuple stands for all later ones.
        let longest = candidate.count("maxItems", End::Upper).unwrap_or(u64::MAX);
        for position in (0..=base.tuple_len().max(candidate.tuple_len())).take_while(|at| (*at as u64) < longest) {
            findings.extend(self.compare_child(
                view,
                &Step::Items,
                &base.element(position),
                &candidate.element(position),
            ));
        }
        for part in base.parts.iter().filter(|part| part.contains_key("contains")) {
            if !candidate.parts.iter().any(|other| self.still_contains(view, part, other)) {
                findings.push(Finding::undecided("what the array must contain changed"));
            }
        }
        // Beside `contains`, which elements count as evaluated depends on the data.
        for part in base.parts.iter().filter(|part| part.contains_key("unevaluatedItems")) {
            let mut kept =
                |keyword, part| candidate.parts.iter().any(|other| self.same_keyword(view, keyword, part, other));
            let mut tests = base.parts.iter().filter(|part| part.contains_key("contains"));
            if !tests.all(|test| kept("contains", test) && kept("unevaluatedItems", part)) {
                findings.push(Finding::undecided("its `unevaluatedItems` changed"));
            }
        }
        findings
    }

    fn still_contains(&mut self, view: View, base: &'a Keywords, candidate: &'a Keywords) -> bool {
        let (Some(wanted), Some(given)) = (base.get("contains"), candidate.get("contains")) else { return false };
        let count = |part: &Keywords, keyword| part.get(keyword).and_then(Value::as_f64);
        let at_least = |part| count(part, "minContains").unwrap_or(1.0);
        let at_most_kept = count(base, "maxContains").is_none_or(|limit| {
            count(candidate, "maxContains").is_some_and(|given| given <= limit) && self.same(view, wanted, given)
        });
        at_most_kept
            && at_least(candidate) >= at_least(base)
            && self.compare(view.exact(), &[wanted], &[given]).is_empty()
    }
}
