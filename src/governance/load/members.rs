//! From a file's values to resources, going on past each mistake.

use serde_json::Value;
use serde_path_to_error::Segment;

use crate::{
    catalog::{Kind, Problem, Resource, ResourceId},
    config::{did_you_mean, nearest},
};

const MISTAKES_MAX: usize = 50;
/// A name that is this many slips from a known one is reported, and then checked as if it were that one.
const SLIPS_MAX: usize = 2;
/// In place of a member that a resource cannot do without. It is no context and no topic.
const STAND_IN: &str = "?";

/// A document's lists. `$schema` is for editors, and `x-` members hold YAML anchors.
pub(super) fn lists(document: Value, problems: &mut Vec<Problem>) -> Vec<(Kind, Vec<Value>)> {
    let remedy = "A catalog has the lists topics, routes, subscriptions, consumers and events";
    let Value::Object(members) = document else {
        problems.extend((!document.is_null()).then(|| Problem::general("this is not a catalog", remedy)));
        return Vec::new();
    };
    let mut lists = Vec::new();
    for (name, value) in members.into_iter().filter(|(name, _)| name != "$schema" && !name.starts_with("x-")) {
        let mut report =
            |message: String| problems.push(Problem { member: name.clone(), ..Problem::general(message, remedy) });
        match (Kind::ALL.into_iter().find(|kind| kind.plural().eq_ignore_ascii_case(&name)), value) {
            (Some(kind), Value::Array(items)) => lists.push((kind, items)),
            (Some(_), Value::Null) => {}
            (Some(_), _) => report("it is not a list; start each item with `- `".into()),
            (None, _) => report(format!("unknown member{}", did_you_mean(&name, Kind::ALL.map(Kind::plural)))),
        }
    }
    lists
}

/// A resource as far as it could be read, so that the rest of it is checked in the same run.
pub(super) struct Salvage {
    /// One without a usable name is called after its place in the list.
    pub id: ResourceId,
    pub resource: Option<Resource>,
    /// The top-level members that are not as they were written.
    pub gaps: Vec<String>,
}

pub(super) fn resource(kind: Kind, mut item: Value, position: usize, problems: &mut Vec<Problem>) -> Salvage {
    if let Ok(resource) = Resource::read(kind, &item) {
        return Salvage { id: resource.id(), resource: Some(resource), gaps: Vec::new() };
    }
    let name = item
        .as_object()
        .and_then(|members| members.iter().find(|(member, _)| member.eq_ignore_ascii_case("name"))?.1.as_str());
    let id = ResourceId::new(kind, &name.map_or_else(|| format!("#{}", position + 1), String::from));
    let (mut gaps, mut removed) = (Vec::new(), Vec::<Vec<String>>::new());
    for _ in 0..MISTAKES_MAX {
        let mut track = serde_path_to_error::Track::new();
        let message = match Resource::read(kind, serde_path_to_error::Deserializer::new(&item, &mut track)) {
            // An event with a gap would look like a change of its topic's schema.
            Ok(_) if kind == Kind::Event && !gaps.is_empty() => break,
            Ok(resource) => return Salvage { id: resource.id(), resource: Some(resource), gaps },
            Err(error) => error.to_string(),
        };
        let step = |segment: &Segment| match segment {
            Segment::Seq { index } => Some(index.to_string()),
            Segment::Map { key } | Segment::Enum { variant: key } => Some(key.clone()),
            Segment::Unknown => None,
        };
        let mut path: Vec<String> = track.path().iter().filter_map(step).collect();
        // serde quotes the name at fault first, and then the names that it knows.
        let quoted: Vec<&str> = message.split('`').skip(1).step_by(2).collect();
        let (typed, known) = quoted.split_first().map_or(("", &[][..]), |(typed, known)| (*typed, known));
        let is_missing = message.starts_with("missing field");
        let is_unknown = message.starts_with("unknown field") || message.starts_with("unknown variant");
        let is_member = is_unknown
            && (message.starts_with("unknown field")
                || at(&mut item, &path).is_some_and(|value| value.get(typed).is_some()));
        if is_member && path.last().is_none_or(|last| last != typed) {
            path.push(typed.into());
        }
        let meant = nearest(typed.trim(), known.iter().copied()).filter(|_| is_unknown);
        let slips = meant.map(|meant| strsim::osa_distance(&meant.to_lowercase(), &typed.trim().to_lowercase()));
        let is_mended = meant
            .filter(|_| slips <= Some(SLIPS_MAX))
            .is_some_and(|meant| respell(&mut item, &path, is_member, typed, meant));
        // Letter case alone is no mistake.
        if is_mended && slips == Some(0) {
            continue;
        }
        let hint = did_you_mean(typed, meant);
        let (text, remedy) = match () {
            () if is_missing => (format!("`{typed}` is missing"), "Add it".into()),
            () if is_member => (format!("unknown member{hint}"), format!("The members here are {}", known.join(", "))),
            () if is_unknown => (format!("`{typed}` is not known{hint}"), format!("Use one of {}", known.join(", "))),
            () if message.contains("expected a string") => {
                (message.clone(), "Put text in quotes if it looks like something else".into())
            }
            () => (in_plain_words(&message), "Correct the value".into()),
        };
        let mut written = as_written(&path, &removed);
        // What was taken out is not missed as well.
        if !(is_missing && removed.iter().any(|gone| gone.starts_with(&written))) {
            problems.push(Problem::new(&id, &written.join("."), text, remedy));
        }
        if is_mended {
            continue;
        }
        if let Some(members) = item.as_object_mut().filter(|_| is_missing && path.is_empty()) {
            members.insert(typed.into(), if typed == "name" { &id.name } else { STAND_IN }.into());
            gaps.push(typed.into());
            continue;
        }
        // A channel is nothing without its kind, or without what the kind holds.
        let is_all_of_an_item = path.len() > 2
            && path[path.len() - 2].parse::<usize>().is_ok()
            && at(&mut item, &path[..path.len() - 1])
                .is_some_and(|holder| holder.as_object().is_some_and(|members| members.len() == 1));
        if is_all_of_an_item {
            path.pop();
            written.pop();
        }
        if take(&mut item, &path).is_none() {
            break;
        }
        gaps.extend(if is_member && path.len() == 1 { meant.map(String::from) } else { path.first().cloned() });
        removed.push(written);
    }
    Salvage { id, resource: None, gaps }
}

/// serde names Rust's types, which mean nothing to whoever wrote the file.
fn in_plain_words(message: &str) -> String {
    let Some((found, expected)) = message.rsplit_once(", expected ") else { return message.into() };
    let expected = match expected {
        "u16" | "u32" | "u64" => "a whole number, 0 or more",
        "i64" => "a whole number",
        "f64" => "a number",
        "a boolean" => "true or false",
        "a sequence" => "a list",
        _ if expected.starts_with("struct ") || expected == "a map" => "members, as `name: value`",
        other => other,
    };
    format!("{found}, expected {expected}")
}

/// A path with the places that its items had before others were taken out of their lists.
fn as_written(path: &[String], removed: &[Vec<String>]) -> Vec<String> {
    path.iter().fold(Vec::new(), |mut written, step| {
        let is_gone = |place: &usize| {
            removed.iter().filter_map(|gone| gone.strip_prefix(&written[..])).any(|rest| rest == [place.to_string()])
        };
        let place = step.parse().ok().filter(|place| *place < 1 << 20);
        let place = place.and_then(|place| (0..).filter(|place| !is_gone(place)).nth(place));
        written.push(place.map_or_else(|| step.clone(), |place| place.to_string()));
        written
    })
}

fn at<'v>(value: &'v mut Value, path: &[String]) -> Option<&'v mut Value> {
    path.iter().try_fold(value, |value, step| match value {
        Value::Array(items) => items.get_mut(step.parse::<usize>().ok()?),
        other => other.get_mut(step),
    })
}

/// Takes out a member, or an item of a list.
fn take(item: &mut Value, path: &[String]) -> Option<Value> {
    let (last, parent) = path.split_last()?;
    match at(item, parent)? {
        Value::Array(items) => last.parse().ok().filter(|place| *place < items.len()).map(|place| items.remove(place)),
        other => other.as_object_mut()?.remove(last),
    }
}

/// Puts the name or word that was meant in place of the one that was typed.
fn respell(item: &mut Value, path: &[String], is_member: bool, typed: &str, meant: &str) -> bool {
    if !is_member {
        let Some(value) = at(item, path) else { return false };
        let word =
            if let Value::Array(words) = value { words.iter_mut().find(|word| **word == typed) } else { Some(value) };
        return word.filter(|word| **word == typed).map(|word| *word = meant.into()).is_some();
    }
    let parent = path.split_last().and_then(|(_, parent)| at(item, parent)?.as_object_mut());
    parent
        .filter(|members| !members.contains_key(meant))
        .and_then(|members| members.remove(typed).map(|value| members.insert(meant.into(), value)))
        .is_some()
}
