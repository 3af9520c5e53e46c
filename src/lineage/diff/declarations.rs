//! Fields that one schema declares, in any branch, and the other declares in none.

use serde_json::Value;

use super::{
    ChangeKind,
    comparison::{Comparison, Finding, Side, View},
};
use crate::{
    catalog::schema::{Keywords, declared_elements, declared_members, entries},
    event::Step,
};

impl<'a> Comparison<'_, 'a> {
    pub fn compare_declarations(&mut self, view: View, base: &[&'a Value], candidate: &[&'a Value]) -> Vec<Finding> {
        let base = self.document(view.base).mentioned(base);
        let candidate = self.document(view.candidate()).mentioned(candidate);
        let (members, kept) = (declared_members(&base), declared_members(&candidate));
        self.spend(base.len() + candidate.len() + members.len() + kept.len());
        let gone = match view.base {
            Side::Old => Finding::new(ChangeKind::Removed, "no longer in the schema"),
            Side::New => Finding::new(ChangeKind::Added, "new in the schema"),
        };
        let mut findings = Vec::new();
        for (name, schemas) in members {
            match kept.get(name) {
                Some(kept) => findings.extend(self.compare_child(view, &Step::Member(name.into()), &schemas, kept)),
                None => findings.push(gone.clone().under_member(name)),
            }
        }
        let elements = (declared_elements(&base), declared_elements(&candidate));
        findings.extend(self.compare_child(view, &Step::Items, &elements.0, &elements.1));
        // The map itself has neither come nor gone.
        let in_map = self.compare(view, &map_values(&base), &map_values(&candidate)).into_iter().take(1);
        findings.extend(in_map.map(|finding| Finding { kind: ChangeKind::ChangedInside, ..finding.in_any_member() }));
        findings
    }
}

fn map_values<'a>(parts: &[&'a Keywords]) -> Vec<&'a Value> {
    let of_part = |part: &&'a Keywords| {
        entries(part, "patternProperties").map(|(_, schema)| schema).chain(part.get("additionalProperties"))
    };
    parts.iter().flat_map(of_part).filter(|schema| schema.is_object()).collect()
}
