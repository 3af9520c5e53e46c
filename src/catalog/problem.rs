//! What is wrong with a resource, where, and what to do about it.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Kind, ResourceId};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Problem {
    pub kind: Option<Kind>,
    pub name: Option<String>,
    /// A path inside the resource, such as `key.field` or `channels.0`.
    pub member: String,
    pub message: String,
    pub remedy: String,
    pub file: Option<String>,
    pub line: Option<u64>,
    /// The topic whose absence, or being a draft, is the cause, so that one unreadable topic is not reported once for each user.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub missing_topic: Option<String>,
}

impl Problem {
    pub fn new(id: &ResourceId, member: &str, message: impl ToString, remedy: impl ToString) -> Self {
        Self {
            kind: Some(id.kind),
            name: Some(id.name.to_string()),
            member: member.into(),
            ..Self::general(message, remedy)
        }
    }

    /// A problem of no one resource.
    pub fn general(message: impl ToString, remedy: impl ToString) -> Self {
        Self { message: message.to_string(), remedy: remedy.to_string(), ..Self::default() }
    }

    pub fn id(&self) -> Option<ResourceId> {
        Some(ResourceId::new(self.kind?, self.name.as_ref()?))
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.file, self.line) {
            (Some(file), Some(line)) => write!(out, "{file}:{line}: ")?,
            (Some(file), None) => write!(out, "{file}: ")?,
            (None, Some(line)) => write!(out, "line {line}: ")?,
            (None, None) => {}
        }
        if let Some(id) = self.id() {
            write!(out, "{id}: ")?;
        }
        if !self.member.is_empty() {
            write!(out, "`{}`: ", self.member)?;
        }
        write!(out, "{}{} {}.", self.message, if self.message.ends_with('?') { "" } else { "." }, self.remedy)
    }
}

/// Collects the problems of one resource.
pub(super) struct Report<'a> {
    pub id: &'a ResourceId,
    pub problems: &'a mut Vec<Problem>,
}

impl Report<'_> {
    pub fn add(&mut self, member: &str, message: impl ToString, remedy: impl ToString) {
        self.problems.push(Problem::new(self.id, member, message, remedy));
    }

    pub fn require(&mut self, holds: bool, member: &str, message: &str, remedy: &str) {
        if !holds {
            self.add(member, message, remedy);
        }
    }

    pub fn owner(&mut self, owner: Option<&str>) {
        let is_named = owner.is_some_and(|owner| !owner.trim().is_empty());
        self.require(is_named, "owner", "it has no owner", "Add `owner:` with the team to ask about it");
    }

    pub fn plain_name(&mut self, member: &str, name: &str) {
        if !super::is_plain_name(name) {
            self.add(
                member,
                format!("`{name}` is not a usable name"),
                "Use up to 128 letters, digits, `.`, `_` and `-`",
            );
        }
    }

    /// Compiles a rule that may read only the given top-level names.
    pub fn rule(
        &mut self,
        member: &str,
        rule: &serde_json::Value,
        rules: &super::Rules,
        roots: &[&str],
    ) -> Option<crate::condition::Condition> {
        if rule.is_null() {
            self.add(member, "it is empty", "Write the rule, or remove the member");
            return None;
        }
        if rule.as_str().is_some() || rule.as_object().is_some_and(|members| members.is_empty()) {
            self.add(
                member,
                "text or an empty object is a constant in JSON Logic",
                "Write an operation, like {\"==\": [{var: payload.a}, 1]}",
            );
            return None;
        }
        let compiled = crate::condition::Condition::compile(rule, rules.limits.rule_depth);
        let condition = compiled.map_err(|error| self.add(member, error, "Correct the rule")).ok()?;
        for read in condition.reads().iter().filter(|read| read.head().is_some_and(|head| !roots.contains(&head))) {
            let remedy = format!("Write `payload.{read}`; a rule here sees {}", roots.join(", "));
            self.add(member, format!("`{read}` is never set"), remedy);
        }
        Some(condition)
    }
}
