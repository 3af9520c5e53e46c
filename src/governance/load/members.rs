//! From a file's values to resources, going on past each mistake.

use serde_json::Value;
use serde_path_to_error::Segment;

use crate::{
    catalog::{Kind, Problem, Resource, ResourceId},
    config::did_you_mean,
};

const MISTAKES_MAX: usize = 50;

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

/// One without a usable name is called after its place in the list.
pub(super) fn resource(
    kind: Kind,
    mut item: Value,
    position: usize,
    problems: &mut Vec<Problem>,
) -> (ResourceId, Option<Resource>) {
    if let Ok(resource) = Resource::read(kind, &item) {
        return (resource.id(), Some(resource));
    }
    let name = item
        .as_object()
        .and_then(|members| members.iter().find(|(member, _)| member.eq_ignore_ascii_case("name"))?.1.as_str());
    let id = ResourceId::new(kind, &name.map_or_else(|| format!("#{}", position + 1), String::from));
    let mut is_sound = true;
    let mut removed: Vec<Vec<String>> = Vec::new();
    for _ in 0..MISTAKES_MAX {
        let mut track = serde_path_to_error::Track::new();
        let message = match Resource::read(kind, serde_path_to_error::Deserializer::new(&item, &mut track)) {
            // What is left of it is still checked against the rest, but a member that was taken out is not missed twice.
            Ok(resource) => return (id, Some(resource).filter(|_| is_sound)),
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
        let is_unknown = message.starts_with("unknown field") || message.starts_with("unknown variant");
        let is_member = is_unknown
            && (message.starts_with("unknown field")
                || at(&mut item, &path).is_some_and(|value| value.get(typed).is_some()));
        if is_member && path.last().is_none_or(|last| last != typed) {
            path.push(typed.into());
        }
        let meant = known.iter().find(|known| is_unknown && known.eq_ignore_ascii_case(typed.trim()));
        if meant.is_some_and(|meant| respell(&mut item, &path, is_member, typed, meant)) {
            continue;
        }
        let hint = did_you_mean(typed, known.iter().copied());
        let (text, remedy) = match message.split(" `").next() {
            Some("missing field") if removed.iter().any(|gone| gone.starts_with(&path)) => break,
            Some("missing field") => (format!("`{typed}` is missing"), "Add it".into()),
            _ if is_member => (format!("unknown member{hint}"), format!("The members here are {}", known.join(", "))),
            _ if is_unknown => (format!("`{typed}` is not known{hint}"), format!("Use one of {}", known.join(", "))),
            _ if message.contains("expected a string") => {
                (message.clone(), "Put text in quotes if it looks like something else".into())
            }
            _ => (message.clone(), "Correct the value".into()),
        };
        problems.push(Problem::new(&id, &path.join("."), text, remedy));
        is_sound &= is_member && hint.is_empty();
        if message.starts_with("missing field") || take(&mut item, &path).is_none() {
            break;
        }
        removed.push(path);
    }
    (id, None)
}

fn at<'v>(value: &'v mut Value, path: &[String]) -> Option<&'v mut Value> {
    path.iter().try_fold(value, |value, step| match value {
        Value::Array(items) => items.get_mut(step.parse::<usize>().ok()?),
        other => other.get_mut(step),
    })
}

/// Takes out a member. An item of a list stays, so that the places of later ones hold, and the search ends there.
fn take(item: &mut Value, path: &[String]) -> Option<Value> {
    let (last, parent) = path.split_last()?;
    at(item, parent)?.as_object_mut()?.remove(last)
}

/// Mends a name or a word that is wrong only in its letter case.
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
