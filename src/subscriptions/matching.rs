//! Which subscriptions an event concerns: those that it matches, and those whose alarm it ends.

use std::{collections::HashMap, sync::Arc};

use serde::{Deserialize, Serialize};

use super::{Part, Surroundings, facts::EventFacts, holding::Holding, notice::Notice, outgoing::Outgoing, rows::Rows};
use crate::{
    broker::Consumed,
    catalog::{Catalog, Subscription},
    config::Span,
    event::change::ChangeType,
    store::{Batch, Store, StoreError},
};

/// An alarm that nothing touches for this long is forgotten, so entities that are never heard of again take no room.
const ALARM_LIFE: Span = Span::hours(30 * 24);

/// Whether a subscription takes this record from this reading.
pub(super) type Audience<'a> = dyn Fn(&Subscription, &Consumed) -> bool + 'a;

/// What an event is about, and what kind of news it is.
pub(super) struct About<'a> {
    pub subject: &'a str,
    pub kind: Option<ChangeType>,
    /// It came behind newer events, so it neither raises an alarm nor ends one.
    pub is_superseded: bool,
}

/// A filter that has fired for a subject, and has not been resolved.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Alarm {
    subscription: Arc<str>,
    born: u64,
    filter: usize,
}

pub(super) struct Matching {
    pub catalog: Arc<Catalog>,
    pub holding: Holding,
    pub outgoing: Outgoing,
    /// Sorted, by topic and subject.
    alarms: Rows<Vec<Alarm>>,
    /// How many subscriptions can raise alarms on each topic. The empty name counts those on every topic of changes.
    alarming: HashMap<String, usize>,
}

impl Matching {
    pub fn load(part: &Part, around: &Surroundings, catalog: Arc<Catalog>) -> Result<Self, StoreError> {
        Ok(Self {
            holding: Holding::load(&around.broker.store, part.name())?,
            outgoing: Outgoing::new(part.clone(), around.clone()),
            alarms: Rows::new(format!("alarms/{}", part.name())),
            alarming: HashMap::new(),
            catalog,
        })
    }

    pub fn store(&self) -> &Store {
        self.outgoing.store()
    }

    /// Keeps count of the subscriptions that raise alarms, so that other topics never look for any.
    pub fn count(&mut self, subscription: &Subscription, is_added: bool) {
        if subscription.filters.iter().any(|filter| filter.resolve.is_some()) {
            for topic in
                subscription.spec.topic.iter().cloned().chain(subscription.spec.topic.is_empty().then(String::new))
            {
                let count = self.alarming.entry(topic).or_default();
                *count = if is_added { *count + 1 } else { count.saturating_sub(1) };
            }
            self.alarming.retain(|_, count| *count > 0);
        }
    }

    /// `notice` is called only if the event concerns someone, and gives `None` for a repeat.
    pub fn offer(
        &mut self,
        facts: &EventFacts<'_>,
        About { subject, kind, is_superseded }: About<'_>,
        takes: impl Fn(&Subscription) -> bool,
        notice: impl FnOnce() -> Option<Notice>,
    ) -> Result<(), StoreError> {
        let (catalog, topic, mut matched) = (&*self.catalog, facts.topic, Vec::new());
        let takes = |subscription: &Subscription| takes(subscription) && self.outgoing.serves(subscription);
        for index in catalog.filters_on(topic) {
            index.matches(facts, |(subscription, filter)| {
                let is_stale = is_superseded && subscription.filters[*filter].resolve.is_some();
                matched.extend((takes(subscription) && !is_stale).then_some((subscription, *filter)))
            });
        }
        let may_have_alarms = !self.alarming.is_empty()
            && !is_superseded
            && (self.alarming.contains_key(&*topic.name) || (kind.is_some() && self.alarming.contains_key("")));
        let (mut concerned, mut notice) = (Vec::new(), Some(notice));
        let notice = match may_have_alarms {
            false => {
                concerned.extend(matched.iter().map(|(subscription, _)| (*subscription, false)));
                notice.take().filter(|_| !concerned.is_empty()).and_then(|notice| notice())
            }
            true => self.alarms.with(self.outgoing.store(), &format!("{}/{subject}", topic.name), |alarms| {
                let Some(notice) =
                    notice.take().filter(|_| !matched.is_empty() || !alarms.is_empty()).and_then(|notice| notice())
                else {
                    return (None, false);
                };
                let before = alarms.len();
                alarms.retain(|alarm| {
                    let subscription =
                        catalog.subscription(&alarm.subscription).filter(|known| known.entry.born == alarm.born);
                    let Some((subscription, resolve)) = subscription
                        .and_then(|known| Some((known, known.filters.get(alarm.filter)?.resolve.as_ref()?)))
                    else {
                        return false;
                    };
                    let ends = takes(subscription) && (kind == Some(ChangeType::EntityDeleted) || resolve.holds(facts));
                    concerned.extend(ends.then_some((subscription, true)));
                    !ends
                });
                let (standing, ended) = (alarms.len(), before != alarms.len());
                for (subscription, number) in matched {
                    let (filter, alarm) = (
                        &subscription.filters[number],
                        Alarm {
                            subscription: subscription.name.clone(),
                            born: subscription.entry.born,
                            filter: number,
                        },
                    );
                    if filter
                        .resolve
                        .as_ref()
                        .is_some_and(|resolve| kind == Some(ChangeType::EntityDeleted) || resolve.holds(facts))
                    {
                        // It cannot both raise an alarm and end it. A plain filter still tells of the match.
                        concerned.extend(
                            (!filter.fires_on_crossing
                                && !concerned.iter().any(|(other, _)| Arc::ptr_eq(other, subscription)))
                            .then_some((subscription, false)),
                        );
                        continue;
                    }
                    let is_raised = alarms[..standing].binary_search(&alarm).is_ok();
                    alarms.extend((filter.resolve.is_some() && !is_raised).then_some(alarm));
                    // A source's own threshold event is a crossing each time.
                    if !(filter.fires_on_crossing && is_raised) || kind == Some(ChangeType::MetricThreshold) {
                        concerned.push((subscription, false));
                    }
                }
                alarms.sort_unstable();
                // A subscription is resolved only when the last of its alarms for the subject is.
                concerned.retain(|(subscription, is_resolved)| {
                    !is_resolved || alarms.binary_search_by(|alarm| alarm.subscription.cmp(&subscription.name)).is_err()
                });
                (Some(notice), ended || alarms.len() != standing)
            })?,
        };
        let Some(mut notice) = notice else { return Ok(()) };
        // An event matches a subscription once, however many of its filters hold.
        concerned.sort_unstable_by_key(|(subscription, is_resolved)| (Arc::as_ptr(subscription), *is_resolved));
        concerned.dedup_by_key(|(subscription, _)| Arc::as_ptr(subscription));
        let mut shapes = Vec::new();
        for (subscription, is_resolved) in concerned {
            notice.is_resolved = is_resolved;
            match subscription.debounce.or(subscription.cooldown) {
                Some(_) => self.holding.take(subscription, notice.clone(), &mut self.outgoing),
                None => self.outgoing.send_one(subscription, &notice, &mut shapes),
            }
        }
        Ok(())
    }

    pub fn is_large(&self) -> bool {
        self.outgoing.is_large() || self.alarms.is_full()
    }

    pub fn commit(&mut self, mut batch: Batch) -> Result<(), StoreError> {
        self.alarms
            .flush(self.outgoing.store(), &mut batch, |alarms| (!alarms.is_empty()).then_some(ALARM_LIFE.as_millis()));
        self.holding.flush(self.outgoing.store(), &mut batch);
        self.outgoing.commit(batch)
    }
}
