//! Which names are allowed.

use regex::Regex;

use crate::config::Naming;

const KINDS: [&str; 5] = ["in", "out", "event", "command", "cdc"];
const SEGMENT: &str = "[a-z0-9][a-z0-9_-]*";
const SUFFIXES: [&str; 3] = [".retry", ".dlt", ".reply"];

#[derive(Debug, thiserror::Error)]
#[error("setting `naming`: {0}")]
pub struct BadPattern(String);

#[derive(Clone)]
pub struct NamingPolicy {
    ordinary: Regex,
    orchestration: Regex,
    remedy: String,
}

impl NamingPolicy {
    pub fn new(settings: &Naming) -> Result<Self, BadPattern> {
        let mut approved = settings.approved.clone();
        if let Some(unused) = approved.keys().find(|name| !settings.pattern.contains(&format!("<{name}>"))) {
            return Err(BadPattern(format!("`approved.{unused}` is not a segment of `{}`", settings.pattern)));
        }
        if settings.pattern.contains("<kind>") {
            approved.entry("kind".into()).or_insert_with(|| KINDS.map(String::from).into());
        }
        let compile = |pattern: &str| {
            let mut pieces = pattern.split('<');
            let mut expression = format!("^{}", regex::escape(pieces.next().unwrap_or_default()));
            for piece in pieces {
                let (segment, literal) = piece.split_once('>').ok_or_else(|| BadPattern("a `<` has no `>`".into()))?;
                let listed = approved
                    .get(segment)
                    .map(|values| values.iter().map(|value| regex::escape(value)).collect::<Vec<_>>());
                expression += &format!(
                    "(?:{}){}",
                    listed.map_or(SEGMENT.into(), |values| values.join("|")),
                    regex::escape(literal)
                );
            }
            Regex::new(&format!(r"{expression}(?:\.v(?:[2-9]|[1-9][0-9]+))?$"))
                .map_err(|error| BadPattern(error.to_string()))
        };
        let lists: String = approved
            .iter()
            .map(|(segment, values)| format!(", with <{segment}> one of {}", values.join(", ")))
            .collect();
        Ok(Self {
            ordinary: compile(&settings.pattern)?,
            orchestration: compile("<domain>.orchestration.<engine>.<flow>")?,
            remedy: format!(
                "Name it {} in lower case{lists}; or set `existing: true` if others made it",
                settings.pattern
            ),
        })
    }

    /// `is_registered` tells whether a topic exists, for the `.retry`, `.dlt` and `.reply` of an adopted one.
    pub(super) fn admits(&self, name: &str, is_registered: impl Fn(&str) -> bool) -> bool {
        let fits = |name| self.ordinary.is_match(name) || self.is_orchestration(name);
        let parent = SUFFIXES.iter().find_map(|suffix| name.strip_suffix(suffix));
        fits(name) || parent.is_some_and(|parent| fits(parent) || is_registered(parent))
    }

    pub(super) fn is_orchestration(&self, name: &str) -> bool {
        self.orchestration.is_match(name)
    }

    pub(super) fn remedy(&self) -> &str {
        &self.remedy
    }
}

/// Legal on Kafka.
pub fn is_topic_name(name: &str) -> bool {
    let is_legal = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    (1..=249).contains(&name.len()) && name.bytes().all(is_legal) && name != "." && name != ".."
}

/// For routes, subscriptions, consumers, rooms, queues and tokens.
pub fn is_plain_name(name: &str) -> bool {
    name.len() <= 128 && is_topic_name(name)
}

/// Kafka's metrics cannot tell `.` from `_`, and some of its disks cannot tell case.
pub fn folded(name: &str) -> String {
    name.to_ascii_lowercase().replace('.', "_")
}
