//! A subscription, checked and compiled. Every kind of filter becomes JSON Logic, for the shared index.
//!
//! Beside what `when` sees, the generated rules read three facts of their own: `property.P` (an entity's property, or
//! a field of a plain payload), `changed.P`, and `number.X` (the fact `X`, or NaN when that is not a number).

use std::sync::{Arc, atomic::AtomicU64};

use serde::Serialize;
use serde_json::{Value, json};

use super::{
    Entry, Rules,
    problem::Report,
    spec::{Channel, Comparison, FilterSpec, Scalar, SubscriptionSpec, receiver_url},
};
use crate::{
    condition::Condition,
    config::{Secret, Span},
    event::{FieldPath, Step, change::ChangeType},
};

/// What a filter's `when` sees.
const EVENT_FACTS: &[&str] = &["payload", "id", "key", "headers", "topic"];

pub struct Subscription {
    pub name: Arc<str>,
    pub spec: Arc<SubscriptionSpec>,
    pub entry: Arc<Entry>,
    pub filters: Vec<Filter>,
    pub debounce: Option<Span>,
    pub cooldown: Option<Span>,
    /// Notifications made since start-up. It outlives edits of the subscription.
    pub notified: Arc<AtomicU64>,
}

pub struct Filter {
    pub condition: Condition,
    /// Ends the alarm that a match raises for its entity.
    pub resolve: Option<Condition>,
    /// A threshold fires as the value crosses the line, and not again while it stays there.
    pub fires_on_crossing: bool,
}

impl Subscription {
    pub(super) fn compile(
        entry: &Arc<Entry>,
        spec: &Arc<SubscriptionSpec>,
        before: Option<&Self>,
        rules: &Rules,
        report: &mut Report<'_>,
    ) -> Self {
        report.plain_name("name", &spec.name);
        report.owner(spec.owner.as_deref());
        report.require(
            !spec.channels.is_empty(),
            "channels",
            "nobody would be told",
            "Add a channel, such as `- room: alerts`",
        );
        for (position, channel) in spec.channels.iter().enumerate() {
            let member = format!("channels.{position}");
            check_channel(channel, &member, report);
            let is_read = channel
                .clone()
                .secrets_mut()
                .iter()
                .all(|secret| secret.text().is_some_and(|text| text != Secret::HIDDEN));
            let is_repeat =
                is_read && spec.channels[..position].iter().any(|earlier| earlier.receiver() == channel.receiver());
            report.require(!is_repeat, &member, "an earlier channel has the same receiver", "Remove one of them");
        }
        let mut either = |member, span: Option<Span>, counted: Option<Span>| {
            report.require(
                span.is_none() || counted.is_none(),
                member,
                "it is given twice, in two spellings",
                "Keep one",
            );
            span.or(counted).filter(|span| span.as_millis() > 0)
        };
        let debounce =
            either("debounce", spec.debounce, spec.debounce_seconds.map(|count| Span::seconds(count.into())));
        let cooldown =
            either("cooldown", spec.cooldown, spec.cooldown_minutes.map(|count| Span::seconds(u64::from(count) * 60)));
        let everything = [FilterSpec::default()];
        let filters = if spec.filters.is_empty() { &everything[..] } else { &spec.filters };
        let compile = |(position, filter)| Filter::compile(filter, spec, &format!("filters.{position}"), rules, report);
        Self {
            name: spec.name.as_str().into(),
            spec: spec.clone(),
            entry: entry.clone(),
            filters: filters.iter().enumerate().filter_map(compile).collect(),
            debounce,
            cooldown,
            notified: before.map(|before| before.notified.clone()).unwrap_or_default(),
        }
    }

    /// What its filters read, as paths into the facts.
    pub fn filter_reads(&self) -> impl Iterator<Item = FieldPath> {
        self.filters
            .iter()
            .flat_map(|filter| [&filter.condition].into_iter().chain(&filter.resolve))
            .flat_map(Condition::reads)
    }

    /// What the message reads, as a rule would name it.
    pub fn message_reads(&self) -> impl Iterator<Item = FieldPath> {
        let paths = self.message_parts().filter_map(|(_, field)| field?.members());
        paths.map(|names| FieldPath(["payload".into()].iter().chain(&names).map(|name| Step::named(name)).collect()))
    }

    /// The message as text, each piece followed by the field to fill in after it.
    pub fn message_parts(&self) -> impl Iterator<Item = (&str, Option<FieldPath>)> {
        self.spec.message.iter().flat_map(|message| message.split_inclusive('}')).map(|piece| {
            let placeholder = piece.strip_suffix('}').and_then(|rest| rest.rsplit_once('{'));
            match placeholder.and_then(|(text, name)| Some((text, name.trim().parse().ok()?))) {
                Some((text, field)) => (text, Some(field)),
                None => (piece, None),
            }
        })
    }
}

fn check_channel(channel: &Channel, member: &str, report: &mut Report<'_>) {
    if let Some(Err(error)) = channel.url().filter(|url| *url != Secret::HIDDEN).map(receiver_url) {
        report.add(member, format!("the URL cannot be used: {error}"), "Give the receiver's own address");
    }
    match channel {
        Channel::Room(name) | Channel::Queue(name) => report.plain_name(member, name),
        Channel::Email(email) => {
            let are_addresses =
                !email.to.is_empty() && email.to.iter().all(|to| to.parse::<lettre::message::Mailbox>().is_ok());
            report.require(are_addresses, member, "`to` is not a mail address", "Write it like ops@plant.example");
        }
        _ => {}
    }
}

impl Filter {
    fn compile(
        spec: &FilterSpec,
        parent: &SubscriptionSpec,
        member: &str,
        rules: &Rules,
        report: &mut Report<'_>,
    ) -> Option<Self> {
        let mut parts = event_parts(spec);
        for (field, wanted) in &spec.property_filter {
            parts.push(has_value(&format!("property.{field}"), wanted));
        }
        for (field, transition) in &spec.property_changes {
            parts.push(json!({"===": [{"var": format!("changed.{field}")}, true]}));
            let (from, to) = transition.as_ref().map_or((None, None), |given| (given.from.as_ref(), given.to.as_ref()));
            parts.extend(from.map(|from| has_value(&format!("payload.old_values.{field}"), from)));
            parts.extend(to.map(|to| has_value(&format!("payload.new_values.{field}"), to)));
        }
        let watched = spec.threshold.iter().flat_map(|threshold| &threshold.field);
        for field in spec.property_filter.keys().chain(spec.property_changes.keys()).chain(watched) {
            let is_single = field.members().is_some_and(|members| !members.is_empty());
            report.require(
                is_single,
                member,
                "a filter's field must be one value",
                "For lists, use `when` with `some`",
            );
        }
        let transitions = spec.property_changes.values().flatten().flat_map(|given| given.from.iter().chain(&given.to));
        let are_plain = spec.property_filter.values().chain(transitions).all(|wanted| !wanted.is_object());
        report.require(
            are_plain,
            member,
            "a property is compared with an object",
            "Name the nested field, like `site.hall: north`",
        );
        let mut resolve = spec
            .resolve_when
            .as_ref()
            .or(parent.resolve_when.as_ref())
            .and_then(|rule| report.rule(&format!("{member}.resolve_when"), rule, rules, EVENT_FACTS));
        if let Some(threshold) = &spec.threshold {
            let watched = threshold
                .field
                .as_ref()
                .map_or_else(|| "number.payload.metric_value".into(), |field| format!("number.property.{field}"));
            parts.push(compares(&watched, threshold.operator, &threshold.value));
            let back = || {
                Condition::compile(&compares(&watched, threshold.operator.opposite(), &threshold.value), usize::MAX)
                    .ok()
            };
            resolve = resolve.or_else(back);
        }
        if let Some(when) = &spec.when {
            report.rule(&format!("{member}.when"), when, rules, EVENT_FACTS)?;
            parts.push(when.clone());
        }
        let condition = if parts.is_empty() {
            Condition::always()
        } else {
            Condition::compile(&json!({"and": parts}), usize::MAX).ok()?
        };
        Some(Self { condition, resolve, fires_on_crossing: spec.threshold.is_some() })
    }
}

impl FilterSpec {
    /// Whether it asks for something that only change events have.
    pub(super) fn needs_changes(&self) -> bool {
        !event_parts(self).is_empty()
            || !self.property_changes.is_empty()
            || self.threshold.as_ref().is_some_and(|line| line.field.is_none())
    }
}

/// The parts that look at a change event's own members.
fn event_parts(spec: &FilterSpec) -> Vec<Value> {
    let mut types = spec.event_type.0.clone();
    let mut metrics: Vec<Option<&String>> = spec.metric_name.iter().map(Some).collect();
    if let Some(threshold) = &spec.threshold {
        if types.iter().any(|kind| matches!(kind, ChangeType::MetricThreshold | ChangeType::MetricChanged)) {
            types.extend([ChangeType::MetricThreshold, ChangeType::MetricChanged]);
            types.extend(threshold.field.iter().flat_map(|_| [ChangeType::EntityCreated, ChangeType::EntityUpdated]));
        }
        // An entity's own events name no metric.
        metrics.extend((threshold.field.is_some() && !metrics.is_empty()).then_some(None));
    }
    fn one_of<T: Serialize>(member: &str, values: &[T]) -> Option<Value> {
        (!values.is_empty()).then(|| json!({"in": [{"var": format!("payload.{member}")}, values]}))
    }
    let parts = [
        one_of("type", &types),
        one_of("entity_type", &spec.entity_type),
        one_of::<Scalar>("entity_id", &spec.entity_id),
        one_of("edge_type", &spec.edge_type),
        one_of("metric_name", &metrics),
    ];
    parts.into_iter().flatten().collect()
}

fn has_value(fact: &str, wanted: &Value) -> Value {
    let mut values = wanted.as_array().cloned().unwrap_or_else(|| vec![wanted.clone()]);
    // Some databases send every column as text.
    values.extend(values.clone().iter().filter(|value| value.is_number()).map(|number| number.to_string().into()));
    // The default keeps an absent property from passing for null.
    let read = if values.contains(&Value::Null) { json!({"var": [fact, []]}) } else { json!({"var": fact}) };
    json!({"in": [read, values]})
}

fn compares(fact: &str, comparison: Comparison, line: &serde_json::Number) -> Value {
    let sides = json!([{"var": fact}, line]);
    match comparison {
        Comparison::Above => json!({">": sides}),
        Comparison::AtLeast => json!({">=": sides}),
        Comparison::Below => json!({"<": sides}),
        Comparison::AtMost => json!({"<=": sides}),
        Comparison::Equal => json!({"==": sides}),
        // NaN differs from everything, and must not fire.
        Comparison::Different => json!({"or": [{"<": sides}, {">": sides}]}),
    }
}
