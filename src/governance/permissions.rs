//! What a token that is not an admin's may see of the catalog, and what an application may change in it.

use std::sync::Arc;

use url::Url;

use super::GovernanceError;
use crate::{
    auth::{Grant, Role},
    catalog::{
        Catalog, Edit, Entry, Kind, Problem, Resource, ResourceId,
        spec::{Channel, is_under},
    },
};

pub(super) fn may_see(grant: &Grant, id: &ResourceId, entry: Option<&Entry>) -> bool {
    match (grant.role, entry) {
        (Role::Admin, _) => true,
        (Role::Read, _) if grant.topics.is_empty() => true,
        (Role::Read, Some(entry)) if id.kind != Kind::Topic => {
            entry.resource.topics().into_iter().any(|topic| grant.reaches_topic(topic))
        }
        (Role::Read, _) => id.kind == Kind::Topic && grant.reaches_topic(&id.name),
        (Role::Subscribe, entry) => entry.is_some_and(|entry| entry.made_by.as_ref() == Some(&grant.name)),
        (Role::Send, _) => false,
    }
}

pub(super) fn visible<'c>(
    catalog: &'c Catalog,
    id: &ResourceId,
    grant: &Grant,
) -> Result<&'c Arc<Entry>, GovernanceError> {
    let entry = catalog.entry(id).ok_or_else(|| GovernanceError::NotFound(id.to_string()))?;
    if may_see(grant, id, Some(entry)) { Ok(entry) } else { Err(GovernanceError::not_yours(id)) }
}

fn not_yours(id: &ResourceId) -> Problem {
    Problem::new(id, "", "it is not this token's", "Use the token that made it, or an admin's")
}

impl GovernanceError {
    pub(super) fn not_yours(id: &ResourceId) -> Self {
        Self::Refused(
            super::Refusal::Forbidden,
            Box::new(super::Plan { problems: vec![not_yours(id)], ..Default::default() }),
        )
    }
}

/// What in an application's edits goes beyond its token. `allowed` is `[channels] allow`.
pub(super) fn oversteps(catalog: &Catalog, edits: &[Edit], grant: &Grant, allowed: &[String]) -> Vec<Problem> {
    let mut problems = Vec::new();
    for Edit { id, entry } in edits {
        let is_own = catalog.entry(id).is_none_or(|old| old.made_by.as_ref() == Some(&grant.name));
        if !is_own || !matches!(id.kind, Kind::Subscription | Kind::Consumer) {
            problems.push(not_yours(id));
            continue;
        }
        let Some(entry) = entry else { continue };
        let mut refuse =
            |member: &str, message: String, remedy: &str| problems.push(Problem::new(id, member, message, remedy));
        for topic in entry.resource.topics().into_iter().filter(|topic| !grant.reaches_topic(topic)) {
            refuse("topic", format!("this token does not reach `{topic}`"), "Ask for a token that does");
        }
        let Resource::Subscription(spec) = &entry.resource else { continue };
        if spec.topic.is_empty() && !grant.topics.is_empty() {
            refuse("topic", "this token does not reach every topic".into(), "Name the topics");
        }
        for (position, channel) in spec.channels.iter().enumerate() {
            let member = format!("channels.{position}");
            match channel {
                Channel::Room(name) | Channel::Queue(name) if !grant.reaches_room(name) => {
                    refuse(&member, format!("this token does not reach `{name}`"), "Ask for a token that does")
                }
                Channel::Room(_) | Channel::Queue(_) => {}
                _ if allowed.iter().any(|item| permits(item, channel)) => {}
                _ => refuse(
                    &member,
                    format!("applications may not use this {}", channel.kind()),
                    "Ask an admin to add it to `[channels] allow`",
                ),
            }
        }
    }
    problems
}

/// An item is a kind of channel, a URL prefix, or `@domain` for mail.
fn permits(item: &str, channel: &Channel) -> bool {
    let in_domain = |to: &String| {
        to.parse::<lettre::message::Mailbox>().is_ok_and(|to| item[1..].eq_ignore_ascii_case(to.email.domain()))
    };
    match (channel, channel.url().and_then(|url| Url::parse(url).ok()).zip(Url::parse(item).ok())) {
        _ if item.eq_ignore_ascii_case(channel.kind()) => true,
        (Channel::Email(email), _) => item.starts_with('@') && email.to.iter().all(in_domain),
        (_, urls) => urls.is_some_and(|(url, prefix)| is_under(&url, &prefix)),
    }
}
