//! Dangerous changes: those that break a reader, reorder a topic, or strand a backlog.

use std::sync::Arc;

use serde_json::Value;

use super::plan::{Backlogs, Plan, Proposal, Refusal, SchemaChange};
use crate::{
    catalog::{
        Catalog, Kind, Problem, ResourceId, Topic,
        spec::{Allow, Channel},
    },
    delivery::Destination,
    event::FieldPath,
    lineage::{Affected, Graph, ReaderKind, diff},
};

/// How many readers a message names. The plan lists them all.
const NAMED_MAX: usize = 12;

pub(super) struct Gate<'a> {
    pub before: &'a Catalog,
    /// Readers are taken from the new catalog, so one change can move a field and its readers together.
    pub after: Graph<'a>,
    pub proposal: &'a Proposal,
    pub plan: &'a mut Plan,
    pub refusals: &'a mut Vec<(Refusal, Problem)>,
}

impl Gate<'_> {
    pub fn topic(&mut self, name: &Arc<str>, backlogs: &dyn Backlogs) {
        let (Some(old), new) = (self.before.topic(name), self.after.catalog.topic(name)) else { return };
        let id = ResourceId { kind: Kind::Topic, name: name.clone() };
        let waiting =
            if new.is_some_and(|new| new.is_on_kafka()) || !old.is_on_kafka() { 0 } else { backlogs.of_topic(name) };
        if waiting > 0 {
            self.needs(
                Allow::Backlog,
                &id,
                "",
                format!("{waiting} of its events are not on Kafka yet, and would become dead letters"),
            );
        }
        let Some(new) = new else {
            let readers = self.readers(name, [FieldPath::whole()]);
            return self.breaks(&id, "", "it would be deleted", &readers);
        };
        let moves_readers =
            old.is_kept_locally() != new.is_kept_locally() && self.before.subscribers(old).next().is_some();
        let unread = if moves_readers { backlogs.unread(old) } else { 0 };
        if unread > 0 {
            let reason = format!("subscriptions have not read {unread} of its records, and would never see them");
            self.needs(Allow::Backlog, &id, "storage", reason);
        }
        self.order(&id, old, new);
        self.schema(&id, old, new);
        for (member, differs) in [
            ("envelope", old.envelope != new.envelope),
            ("format", old.spec.format != new.spec.format),
            ("storage", old.is_on_kafka() && !new.is_on_kafka()),
        ] {
            if differs {
                // Waybill's own readers follow the topic's declaration.
                let mut readers = self.readers(name, [FieldPath::whole()]);
                readers.retain(|affected| {
                    affected.via.is_empty() && matches!(affected.reader.kind, ReaderKind::Consumer | ReaderKind::Group)
                });
                self.breaks(&id, member, "its records would change their form or place", &readers);
            }
        }
    }

    fn order(&mut self, id: &ResourceId, old: &Topic, new: &Topic) {
        let key_of = |topic: &Topic| topic.spec.key.as_ref().map(|key| (key.field.clone(), key.from.clone(), key.hash));
        let is_keyed = old.spec.key.is_some() || old.spec.partition_by.is_some() || old.holds_changes();
        if old.spec.existing || new.spec.existing || !old.is_ready() {
            // Its partitions are not Waybill's to set, or there is nothing on it yet.
        } else if new.partitions < old.partitions {
            let problem = Problem::new(
                id,
                "partitions",
                format!("it has {} partitions, and they cannot be taken away", old.partitions),
                "Make a new topic, such as `.v2`",
            );
            self.refusals.push((Refusal::Invalid, problem));
        } else if new.partitions > old.partitions && is_keyed {
            self.needs(
                Allow::Repartition,
                id,
                "partitions",
                "with more partitions, a key's new events can overtake its earlier ones".into(),
            );
        }
        for (member, differs) in
            [("key", key_of(old) != key_of(new)), ("partition_by", old.spec.partition_by != new.spec.partition_by)]
        {
            if differs && is_keyed && old.is_ready() && (old.partitions > 1 || old.spec.existing) {
                self.needs(
                    Allow::Repartition,
                    id,
                    member,
                    "events would move to other partitions, and could overtake earlier ones".into(),
                );
            }
        }
    }

    fn schema(&mut self, id: &ResourceId, old: &Topic, new: &Topic) {
        let (Some(before), after) =
            (old.spec.schema.as_deref(), new.spec.schema.as_deref().unwrap_or(&Value::Bool(true)))
        else {
            return;
        };
        let fields = if before == after { return } else { diff::diff(before, after) };
        for change in fields.iter().filter(|change| change.breaking) {
            let readers = self.readers(&id.name, [change.field.clone()]);
            self.breaks(id, "schema", &format!("`{}`: {}", change.field, change.detail), &readers);
        }
        for change in diff::refuses_callers(before, after).into_iter().filter(|_| !new.is_child) {
            let message = format!("today's callers may be refused: `{}`: {}", change.field, change.detail);
            self.plan.warnings.push(Problem::new(id, "schema", message, "Update the producers first"));
        }
        if !fields.is_empty() {
            let affected = self
                .readers(&id.name, fields.iter().filter(|change| change.breaking).map(|change| change.field.clone()));
            self.plan.schemas.push(SchemaChange { topic: id.name.clone(), fields, affected });
        }
    }

    pub fn channels(&mut self, id: &ResourceId, backlogs: &dyn Backlogs) {
        let Some(old) = self.before.subscription(&id.name).filter(|_| id.kind == Kind::Subscription) else { return };
        for channel in
            old.spec.channels.iter().filter(|channel| is_dropped(self.after.catalog, &id.name, channel, backlogs))
        {
            let waiting = backlogs.of_lane(&Destination::channel_lane(&id.name, channel));
            self.needs(
                Allow::Backlog,
                id,
                "channels",
                format!("{waiting} notifications wait for its {}, and would become dead letters", channel.kind()),
            );
        }
    }

    fn readers(&self, topic: &Arc<str>, fields: impl IntoIterator<Item = FieldPath>) -> Vec<Affected> {
        self.after.affected(fields.into_iter().map(|field| (topic.clone(), field)))
    }

    fn breaks(&mut self, id: &ResourceId, member: &str, what: &str, readers: &[Affected]) {
        let (groups, certain): (Vec<_>, Vec<_>) =
            readers.iter().partition(|affected| affected.reader.kind == ReaderKind::Group);
        if !certain.is_empty() {
            self.needs(Allow::Breaking, id, member, format!("{what}, which breaks {}", names(&certain)));
        }
        if !groups.is_empty() {
            self.plan.warnings.push(Problem::new(
                id,
                member,
                format!("{what}, which may break {}", names(&groups)),
                "Declare them under `consumers`",
            ));
        }
    }

    fn needs(&mut self, allow: Allow, id: &ResourceId, member: &str, message: String) {
        let (before, after) = (self.before, self.after.catalog);
        // A topic is also shaped by its events and, if it is a retry or dead-letter topic, by its parent.
        let shaping = [Kind::Event, Kind::Topic]
            .into_iter()
            .filter(|_| id.kind == Kind::Topic)
            .flat_map(|kind| after.users(&id.name, kind));
        let carries =
            |catalog: &Catalog, id| catalog.entry(id).is_some_and(|entry| entry.resource.allow().contains(&allow));
        let holders: Vec<_> = [id].into_iter().chain(shaping).filter(|id| carries(after, id)).collect();
        if self.proposal.allow.contains(&allow) || holders.iter().any(|id| !carries(before, id)) {
            return self.plan.warnings.push(Problem::new(id, member, message, format!("Allowed by `{allow}`")));
        }
        let remedy = match holders.is_empty() {
            true => format!("To go ahead, pass `--allow {allow}`, or add `allow: [{allow}]` to it"),
            false => format!(
                "Its `allow: [{allow}]` came with an earlier change, and covers only that; pass `--allow {allow}`, or remove it now and add it again with this change"
            ),
        };
        self.refusals.push((Refusal::NeedsAllow, Problem::new(id, member, message, remedy)));
    }
}

/// Whether a channel has a backlog, and nothing in the catalog that will deliver it.
pub(super) fn is_dropped(catalog: &Catalog, subscription: &str, channel: &Channel, backlogs: &dyn Backlogs) -> bool {
    let has_it = |subscription: &Arc<crate::catalog::Subscription>| {
        subscription.spec.channels.iter().any(|other| other.receiver() == channel.receiver())
    };
    backlogs.of_lane(&Destination::channel_lane(subscription, channel)) > 0
        && !catalog.subscription(subscription).is_some_and(has_it)
        && !(matches!(channel, Channel::Queue(_)) && catalog.subscriptions().any(has_it))
}

fn names(readers: &[&Affected]) -> String {
    let name = |affected: &&Affected| {
        let reader = &affected.reader;
        let what = match reader.kind {
            ReaderKind::Consumer => reader.name.to_string(),
            ReaderKind::Subscription => format!("subscription {}", reader.name),
            ReaderKind::Route => format!("route {}", reader.name),
            ReaderKind::Group => format!("the undeclared consumer group {}", reader.name),
            ReaderKind::Topic => format!(
                "the {} of {}",
                Vec::from_iter(affected.through.iter().map(String::as_str)).join(" and "),
                reader.name
            ),
        };
        let through = (!affected.via.is_empty()).then(|| format!("through {}", affected.via.join(", ")));
        let notes: Vec<_> = reader.owner.clone().into_iter().chain(through).collect();
        if notes.is_empty() { what } else { format!("{what} ({})", notes.join(", ")) }
    };
    let more = (readers.len() > NAMED_MAX).then(|| format!("{} more", readers.len() - NAMED_MAX));
    readers.iter().take(NAMED_MAX).map(name).chain(more).collect::<Vec<_>>().join(", ")
}
