//! Makes the next snapshot from the last, recompiling only what the edits touch.

use std::{
    collections::{BTreeSet, HashSet},
    sync::Arc,
};

use super::{
    CALLBACK_TOPIC, CATALOG_TOPIC, Catalog, Edit, Entry, Kind, Problem, Resource, ResourceId, Route, Rules,
    Subscription, Topic, naming,
    problem::Report,
    snapshot::ANY_CHANGES,
    spec::{ConsumerSpec, SubscriptionSpec, TopicSpec},
    topic,
};
use crate::config::did_you_mean;

/// A snapshot that is not in force yet. What has a problem is left out of it, or is in it as far as it could be read.
pub struct Update {
    pub catalog: Catalog,
    pub problems: Vec<Problem>,
    /// The topics that were compiled again or removed.
    pub topics: BTreeSet<Arc<str>>,
}

impl Catalog {
    /// A catalog with only the built-in topics.
    pub fn empty(rules: Arc<Rules>) -> Self {
        let mut catalog = Self {
            rules,
            entries: Default::default(),
            topics: Default::default(),
            routes: Default::default(),
            subscriptions: Default::default(),
            router: Default::default(),
            filters: Default::default(),
            users: Default::default(),
            folded_names: Default::default(),
        };
        [CALLBACK_TOPIC, CATALOG_TOPIC]
            .into_iter()
            .for_each(|name| catalog.compile_topic(&name.into(), &mut Vec::new()));
        catalog
    }

    pub fn update(&self, edits: &[Edit]) -> Update {
        let (mut next, mut problems, mut topics) = (self.clone(), Vec::new(), BTreeSet::new());
        for edit in edits {
            next.record(edit, &mut topics);
        }
        // A parent's children have its contract, so they follow it.
        let declared = |name: &Arc<str>| next.entry(&ResourceId { kind: Kind::Topic, name: name.clone() });
        let children: Vec<Arc<str>> =
            topics.iter().filter_map(declared).flat_map(|entry| entry.resource.topics()).map(Arc::from).collect();
        topics.extend(children);
        let mut to_check: BTreeSet<_> = edits.iter().map(|edit| edit.id.clone()).collect();
        for name in &topics {
            next.compile_topic(name, &mut problems);
        }
        for name in &topics {
            let usable = |catalog: &Self| catalog.topic(name).map(|topic| (topic.is_ready(), topic.holds_changes()));
            if self.topic(name).is_none()
                || self.declared_topic(name).map(|spec| spec.existing)
                    != next.declared_topic(name).map(|spec| spec.existing)
            {
                next.check_name(name, &mut problems);
            }
            if usable(self) != usable(&next) {
                let users =
                    [Kind::Topic, Kind::Route, Kind::Subscription].into_iter().flat_map(|kind| next.users(name, kind));
                to_check.extend(users.chain(next.users(ANY_CHANGES, Kind::Subscription)).cloned());
            }
        }
        for edit in edits {
            next.compile(edit, &mut Report { id: &edit.id, problems: &mut problems });
        }
        for id in &to_check {
            next.check_references(&mut Report { id, problems: &mut problems });
        }
        Update { catalog: next, problems, topics }
    }

    /// Stores the entry, and notes which topics it shapes.
    fn record(&mut self, edit: &Edit, topics: &mut BTreeSet<Arc<str>>) {
        let before = match &edit.entry {
            Some(entry) => self.entries.insert(edit.id.clone(), entry.clone()),
            None => self.entries.remove(&edit.id),
        };
        for (entry, is_current) in
            before.iter().map(|entry| (entry, false)).chain(edit.entry.iter().map(|entry| (entry, true)))
        {
            let mut named = entry.resource.topics();
            named.extend(
                matches!(&entry.resource, Resource::Subscription(spec) if spec.topic.is_empty()).then_some(ANY_CHANGES),
            );
            for name in named.into_iter().map(Arc::<str>::from) {
                topics.extend(matches!(edit.id.kind, Kind::Topic | Kind::Event).then(|| name.clone()));
                let pair = (name, edit.id.clone());
                if is_current {
                    self.users.insert(pair)
                } else {
                    self.users.remove(&pair)
                };
            }
        }
        topics.extend((edit.id.kind == Kind::Topic).then(|| edit.id.name.clone()));
    }

    fn declared_topic(&self, name: &str) -> Option<&Arc<TopicSpec>> {
        match &self.entry(&ResourceId::new(Kind::Topic, name))?.resource {
            Resource::Topic(spec) => Some(spec),
            _ => None,
        }
    }

    /// The topic's declaration with what its events add, or `None` if neither names it.
    fn own_spec(&self, name: &str, report: &mut Report<'_>) -> Option<Arc<TopicSpec>> {
        let event = |id| if let Resource::Event(spec) = &self.entry(id)?.resource { Some(spec) } else { None };
        let events: Vec<_> = self.users(name, Kind::Event).filter_map(event).collect();
        let declared = self.declared_topic(name).cloned();
        if events.is_empty() {
            return declared;
        }
        let mut spec =
            declared.map_or_else(|| TopicSpec { name: name.into(), ..TopicSpec::default() }, Arc::unwrap_or_clone);
        report.require(
            spec.schema.is_none(),
            "schema",
            "`events` gives this topic a schema too",
            "Keep one of the two",
        );
        spec.schema = Some(super::events::schema_of_events(&events).into());
        for producer in events.iter().flat_map(|event| &event.producer) {
            spec.producers.retain(|known| known != producer);
            spec.producers.push(producer.clone());
        }
        Some(spec.into())
    }

    fn compile_topic(&mut self, name: &Arc<str>, problems: &mut Vec<Problem>) {
        let (id, mut repeats) = (ResourceId { kind: Kind::Topic, name: name.clone() }, Vec::new());
        let own = self.own_spec(name, &mut Report { id: &id, problems });
        // A child's faults are its parent's, and are reported there.
        let mut report = Report { id: &id, problems: if own.is_some() { problems } else { &mut repeats } };
        let parent = self
            .users(name, Kind::Topic)
            .next()
            .filter(|_| own.is_none())
            .and_then(|parent| self.own_spec(&parent.name, &mut report));
        let built_in = topic::built_in(name);
        let is_reserved = own.is_some() && &**name == CATALOG_TOPIC;
        report.require(!is_reserved, "name", "this topic is Waybill's own", "Remove it from the catalog");
        let is_ready = |spec: &Arc<TopicSpec>| built_in.is_none() || spec.lacking().is_empty();
        let spec = own
            .filter(is_ready)
            .or_else(|| built_in.clone().or(parent.as_ref().map(|parent| topic::child_of(parent, name))).map(Arc::new));
        let folded = (naming::folded(name), name.clone());
        match spec {
            Some(spec) => {
                let like = self.topic(name).or_else(|| self.topic(&parent.as_ref()?.name));
                let topic = Topic {
                    is_child: parent.is_some(),
                    ..Topic::compile(spec, like.map(|topic| &**topic), &self.rules, &mut report)
                };
                self.topics.insert(name.clone(), topic.into());
                self.folded_names.insert(folded);
            }
            None => {
                self.topics.remove(name);
                self.folded_names.remove(&folded);
            }
        }
    }

    /// Only a new name is checked, so a stricter policy never stops a topic that is in use.
    fn check_name(&self, name: &str, problems: &mut Vec<Problem>) {
        let (own, declared) = (ResourceId::new(Kind::Topic, name), self.declared_topic(name));
        let (id, member) = match (
            self.topic(name),
            declared,
            self.users(name, Kind::Topic).next(),
            self.users(name, Kind::Event).next(),
        ) {
            (None, ..) => return,
            (_, None, _, Some(event)) => (event, "topic"),
            (_, None, Some(parent), _)
                if self.declared_topic(&parent.name).is_some_and(|spec| spec.dlt_topic.as_deref() == Some(name)) =>
            {
                (parent, "dlt_topic")
            }
            (_, None, Some(parent), _) => (parent, "retry_topic"),
            _ => (&own, "name"),
        };
        let (mut report, policy) = (Report { id, problems }, &self.rules.naming);
        let is_exempt =
            id.kind == Kind::Event || declared.is_some_and(|spec| spec.existing) || topic::built_in(name).is_some();
        if !naming::is_topic_name(name) {
            report.add(
                member,
                format!("`{name}` is not a legal topic name"),
                "Use up to 249 letters, digits, `.`, `_` and `-`",
            );
        } else if !is_exempt && !policy.admits(name, |parent| self.topic(parent).is_some()) {
            report.add(member, format!("`{name}` does not follow the naming policy"), policy.remedy());
        }
        let folded = naming::folded(name);
        let alike =
            self.folded_names.range((folded.clone(), Arc::from(""))..).take_while(|(other, _)| *other == folded);
        for (_, other) in alike.filter(|(_, other)| **other != *name) {
            report.add(
                member,
                format!("`{name}` collides with `{other}`: Kafka treats `.` and `_`, and letter case, alike"),
                "Rename one of them",
            );
        }
    }

    fn compile(&mut self, edit: &Edit, report: &mut Report<'_>) {
        let name = &edit.id.name;
        let (route, subscription) = match edit.id.kind {
            Kind::Route => (self.routes.remove(name), None),
            Kind::Subscription => (None, self.subscriptions.remove(name)),
            _ => (None, None),
        };
        route.iter().for_each(|route| self.router.remove(route));
        subscription.iter().for_each(|subscription| self.file_filters(subscription, false));
        let Some(entry) = &edit.entry else { return };
        match &entry.resource {
            Resource::Route(spec) => {
                if let Some(route) = Route::compile(spec, route.as_deref(), &self.rules, report).map(Arc::new) {
                    self.router.insert(&route);
                    self.routes.insert(name.clone(), route);
                }
            }
            Resource::Subscription(spec) => {
                let compiled =
                    Arc::new(Subscription::compile(entry, spec, subscription.as_deref(), &self.rules, report));
                self.file_filters(&compiled, true);
                self.subscriptions.insert(name.clone(), compiled);
            }
            Resource::Consumer(spec) => check_consumer(spec, report),
            Resource::Event(spec) => report.plain_name("name", &spec.name),
            Resource::Topic(_) => {}
        }
    }

    fn file_filters(&mut self, subscription: &Arc<Subscription>, is_added: bool) {
        let named = subscription.spec.topic.iter().map(String::as_str);
        for topic in named.chain(subscription.spec.topic.is_empty().then_some(ANY_CHANGES)) {
            let index = self.filters.entry(topic.into()).or_default();
            for (number, filter) in subscription.filters.iter().enumerate() {
                if is_added {
                    index.insert(&filter.condition, (subscription.clone(), number))
                } else {
                    index.remove(&filter.condition)
                }
            }
            if index.is_empty() {
                self.filters.remove(topic);
            }
        }
    }

    fn check_references(&self, report: &mut Report<'_>) {
        match self.entry(report.id).map(|entry: &Arc<Entry>| &entry.resource) {
            // A draft is never created on Kafka, so what was given up would wait for it without end.
            Some(Resource::Topic(spec)) if self.topic(&spec.name).is_some_and(|topic| topic.is_ready()) => {
                spec.dlt_topic.iter().for_each(|name| self.check_usable(name, "dlt_topic", report));
            }
            Some(Resource::Route(spec)) => {
                self.check_usable(&spec.topic, "topic", report);
                spec.reply_topic.iter().for_each(|name| self.check_usable(name, "reply_topic", report));
            }
            Some(Resource::Subscription(spec)) => {
                spec.topic.iter().for_each(|name| self.check_usable(name, "topic", report));
                spec.forwards_to().for_each(|name| self.check_usable(name, "channels", report));
                let is_all_json = !spec.topic.is_empty()
                    && spec.topic.iter().all(|name| self.topic(name).is_some_and(|topic| !topic.holds_changes()));
                for (position, _) in
                    spec.filters.iter().enumerate().filter(|(_, filter)| is_all_json && filter.needs_changes())
                {
                    let remedy = "Set the topic's `format`, or use `when`, `property_filter` or `threshold.field`";
                    report.add(
                        &format!("filters.{position}"),
                        "this filter needs change events, and the topic's format is `json`",
                        remedy,
                    );
                }
                report.require(
                    !self.feeds_itself(spec),
                    "channels",
                    "its events would come back to it, without end",
                    "Forward to another topic",
                );
            }
            _ => {}
        }
    }

    fn check_usable(&self, name: &str, member: &str, report: &mut Report<'_>) {
        match self.topic(name).map(|topic| topic.spec.lacking()) {
            Some(lacking) if lacking.is_empty() => {}
            Some(lacking) => {
                let (message, remedy) =
                    (format!("topic `{name}` is a draft"), format!("Give it: {}", lacking.join(", ")));
                let problem = Problem::new(report.id, member, message, remedy);
                report.problems.push(Problem { missing_topic: Some(name.into()), ..problem });
            }
            None => {
                // Each hint reads every name, so a file with thousands of mistakes gets only the first few.
                let hint = did_you_mean(
                    name,
                    self.topics().take_while(|_| report.problems.len() < 20).map(|topic| &*topic.name),
                );
                let problem = Problem::new(
                    report.id,
                    member,
                    format!("topic `{name}` is not registered{hint}"),
                    "Declare it under `topics`, or stop using it",
                );
                report.problems.push(Problem { missing_topic: Some(name.into()), ..problem });
            }
        }
    }

    fn feeds_itself(&self, spec: &SubscriptionSpec) -> bool {
        let (mut waiting, mut seen): (Vec<_>, HashSet<_>) = (spec.forwards_to().collect(), HashSet::new());
        while let Some(name) = waiting.pop() {
            for reader in
                self.topic(name).filter(|_| seen.insert(name)).into_iter().flat_map(|topic| self.subscribers(topic))
            {
                if *reader.name == *spec.name {
                    return true;
                }
                waiting.extend(reader.spec.forwards_to());
            }
        }
        false
    }
}

fn check_consumer(spec: &ConsumerSpec, report: &mut Report<'_>) {
    report.plain_name("name", &spec.name);
    let is_share = spec.stale_threshold.is_none_or(|share| (0.0..=1.0).contains(&share));
    report.require(is_share, "stale_threshold", "it is a share of the fields", "Use a number from 0 to 1");
    for (position, _) in spec.subscriptions.iter().enumerate().filter(|(_, reading)| reading.fields.is_empty()) {
        report.add(
            &format!("subscriptions.{position}"),
            "it lists no fields",
            "List the fields that it reads, or [\"*\"] for all",
        );
    }
    for input in spec.produces.iter().flat_map(|output| output.fields.values()).flat_map(|inputs| inputs.iter()) {
        if spec.inputs(input).is_empty() {
            report.add(
                "produces",
                format!("`{input}` is not a field that this consumer reads"),
                "Add it under `subscriptions`",
            );
        }
    }
}
