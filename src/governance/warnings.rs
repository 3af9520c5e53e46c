//! What is legal and probably not meant.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

use crate::{
    catalog::{
        Catalog, Edit, Kind, Problem, Resource, ResourceId, Route, Topic,
        schema::misspelt_keywords,
        spec::{Channel, FilterSpec},
    },
    config::Config,
    event::{FieldPath, change},
    lineage::Graph,
};

/// A rule of up to this many parts is compared with every rule that has only some of them.
const PARTS_MAX: usize = 6;

pub(super) fn of(graph: Graph<'_>, edits: &[Edit], config: &Config) -> Vec<Problem> {
    let (catalog, mut warnings) = (graph.catalog, Vec::new());
    for (id, entry) in edits.iter().filter_map(|edit| Some((&edit.id, edit.entry.as_ref()?))) {
        let mut warn =
            |member: &str, message: String, remedy: &str| warnings.push(Problem::new(id, member, message, remedy));
        let mut reads: Vec<(&str, &str, FieldPath)> = Vec::new();
        match &entry.resource {
            Resource::Topic(spec) => {
                reads.extend(spec.key.iter().filter_map(|key| Some(("key", &*spec.name, key.field.clone()?))));
                reads.retain(|(_, _, field)| {
                    catalog.topic(&spec.name).is_none_or(|topic| !is_of_the_event(topic, field))
                });
                reads.extend(spec.sensitive.iter().map(|field| ("sensitive", &*spec.name, field.clone())));
                for (member, meant) in spec.schema.iter().flat_map(|schema| misspelt_keywords(schema)) {
                    let message = format!("JSON Schema ignores this keyword; did you mean `{meant}`?");
                    warn(&member, message, "Correct it, or start it with `x-` if it is your own");
                }
                let lacking = catalog.topic(&spec.name).map(|topic| topic.spec.lacking()).unwrap_or_default();
                if !lacking.is_empty() {
                    warn("", "it is a draft".into(), &format!("To use it, give it: {}", lacking.join(", ")));
                }
            }
            Resource::Route(spec) => {
                let Some((route, topic)) = catalog.route(&spec.name).zip(catalog.topic(&spec.topic)) else { continue };
                if spec.context.starts_with("/in/") {
                    warn("context", format!("callers would have to use /in{}", spec.context), "Leave `/in` out");
                }
                if let Some(name) = topic.key_parameter().filter(|name| !spec.context.contains(&format!("{{{name}}}")))
                {
                    let message = format!("every event would be refused: its topic's key is the parameter `{name}`");
                    warn("context", message, &format!("Add {{{name}}} to the context"));
                }
                reads.extend(
                    route
                        .condition
                        .reads()
                        .iter()
                        .filter_map(|read| Some(("when", &*spec.topic, topic.field_of_request(read)?))),
                );
            }
            Resource::Subscription(spec) => {
                let Some(subscription) = catalog.subscription(&spec.name) else { continue };
                for topic in spec.topic.iter().filter_map(|name| catalog.topic(name)) {
                    let filtered = subscription.filter_reads().map(|read| ("filters", read));
                    for (member, read) in filtered.chain(subscription.message_reads().map(|read| ("message", read))) {
                        let field = topic.field_of_event(&read).filter(|field| !is_of_the_event(topic, field));
                        reads.extend(field.map(|field| (member, &*topic.name, field)));
                    }
                    for filter in spec.filters.iter() {
                        mistakes_in(filter, topic, &mut warn);
                    }
                    reads.extend(
                        spec.fields
                            .iter()
                            .flat_map(|fields| fields.iter())
                            .map(|field| ("fields", &*topic.name, field.clone())),
                    );
                }
                if spec.fields.is_none() {
                    warn(
                        "",
                        "without `fields` it reads everything, so removing any field breaks it".into(),
                        "List the fields that it needs",
                    );
                }
                if config.smtp.is_none() && spec.channels.iter().any(|channel| matches!(channel, Channel::Email(_))) {
                    warn(
                        "channels",
                        "its mail will wait, because there is no mail server".into(),
                        "Add `[smtp]` to the settings",
                    );
                }
            }
            Resource::Consumer(spec) => {
                for reading in &spec.subscriptions {
                    reads.extend(reading.fields.iter().map(|field| ("subscriptions", &*reading.topic, field.clone())));
                    if catalog.topic(&reading.topic).is_none() {
                        warn(
                            "subscriptions",
                            format!("topic `{}` is not registered", reading.topic),
                            "Declare it, so that its schema is guarded",
                        );
                    }
                }
            }
            Resource::Event(_) => {}
        }
        reads.dedup();
        for (member, topic, field) in reads.into_iter().filter(|(_, topic, field)| graph.lacks(topic, field)) {
            warn(
                member,
                format!("the schema of `{topic}` has no field `{field}`"),
                "Correct the name, or add the field",
            );
        }
    }
    warnings.extend(shadowed(catalog, edits));
    warnings
}

/// A change event's own members need not be in the schema.
fn is_of_the_event(topic: &Topic, field: &FieldPath) -> bool {
    topic.holds_changes() && field.head().is_some_and(|name| change::MEMBERS.contains(&name))
}

fn mistakes_in(filter: &FilterSpec, topic: &Topic, warn: &mut impl FnMut(&str, String, &str)) {
    let name = &topic.name;
    if filter.threshold.is_some() && !topic.holds_changes() && topic.spec.key.is_none() && !topic.spec.existing {
        let message = format!("`{name}` has no key, so the threshold takes all its events for one series");
        warn("filters", message, "If they come from several machines, key the topic by machine");
    }
    let transitions = filter.property_changes.iter().flat_map(|(field, transition)| {
        transition.iter().flat_map(|given| given.from.iter().chain(&given.to)).map(move |wanted| (field, wanted))
    });
    for (field, wanted) in filter.property_filter.iter().chain(transitions) {
        let values = wanted.as_array().map_or(std::slice::from_ref(wanted), Vec::as_slice);
        for text in values.iter().filter_map(|value| value.as_str()).filter(|text| topic.rules_out(field, text)) {
            warn("filters", format!("the schema of `{name}` never lets `{field}` be `{text}`"), "Correct the value");
        }
    }
}

/// Routes that can never win, because a better-ranked one holds whenever they do.
fn shadowed(catalog: &Catalog, edits: &[Edit]) -> Vec<Problem> {
    let edited: Vec<_> = edits
        .iter()
        .filter(|edit| edit.id.kind == Kind::Route)
        .filter_map(|edit| catalog.route(&edit.id.name))
        .collect();
    let is_edited: HashSet<_> = edited.iter().map(|route| &route.spec.name).collect();
    let contexts: BTreeMap<_, _> =
        edited.iter().map(|route| ((&route.spec.context, route.method.as_str()), *route)).collect();
    let sum = |route: &Route, chosen: u64| {
        let parts = route
            .part_hashes
            .iter()
            .enumerate()
            .filter(|(place, _)| chosen == u64::MAX || chosen >> place.min(&63) & 1 == 1);
        parts.fold(0_u64, |sum, (_, hash)| sum.wrapping_add(*hash))
    };
    let mut warnings = Vec::new();
    for ((context, _), example) in contexts {
        let mut best: HashMap<u64, &Arc<Route>> = HashMap::new();
        for rival in catalog.rivals(example) {
            best.entry(sum(rival, u64::MAX))
                .and_modify(|known| {
                    if rival.rank() < known.rank() {
                        *known = rival
                    }
                })
                .or_insert(rival);
        }
        for route in catalog.rivals(example).filter(|route| route.spec.context == *context) {
            let mut subsets = (0..1 << route.part_hashes.len().min(PARTS_MAX))
                .chain([u64::MAX])
                .filter_map(|chosen| best.get(&sum(route, chosen)));
            let is_news =
                |winner: &Route| is_edited.contains(&route.spec.name) || is_edited.contains(&winner.spec.name);
            if let Some(winner) = subsets.find(|winner| winner.rank() < route.rank() && is_news(winner)) {
                let message =
                    format!("it can never win: `{}` outranks it, and holds whenever it does", winner.spec.name);
                warnings.push(Problem::new(
                    &ResourceId::new(Kind::Route, &route.spec.name),
                    "priority",
                    message,
                    "Raise its priority, or narrow the other's `when`",
                ));
            }
        }
    }
    warnings
}
