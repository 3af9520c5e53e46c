//! Notifications that are made and not yet committed. Rooms and couriers hear of them only after the commit.

use std::{
    collections::{BTreeSet, HashMap},
    sync::{Arc, atomic::Ordering},
};

use bytes::Bytes;

use super::{Part, Surroundings, notice::Notice};
use crate::{
    broker::{Consumed, Gap},
    catalog::{Subscription, spec::Channel},
    delivery::{Deliveries, Destination, Parcel},
    event::{FieldPath, derived_id, json},
    rooms::Rooms,
    store::{Batch, DeadKind, DeadLetter, Store, StoreError},
};

const COMMIT_BYTES: usize = 8 << 20;

/// An event's JSON for each shape that it has been asked in, so that it is written once for each.
pub(super) type Shapes = Vec<(Option<Vec<FieldPath>>, bool, Vec<u8>)>;

pub(super) struct Outgoing {
    part: Part,
    around: Surroundings,
    batch: Batch,
    bytes: usize,
    notifications: u64,
    rooms: HashMap<String, Vec<Bytes>>,
    lanes: BTreeSet<(Arc<str>, Arc<str>)>,
    /// Subscriptions that have filled one of their channels.
    pub overflowing: BTreeSet<Arc<str>>,
}

impl Outgoing {
    pub fn new(part: Part, around: Surroundings) -> Self {
        Self {
            part,
            around,
            batch: Batch::default(),
            bytes: 0,
            notifications: 0,
            rooms: HashMap::new(),
            lanes: BTreeSet::new(),
            overflowing: BTreeSet::new(),
        }
    }

    pub fn store(&self) -> &Store {
        &self.around.broker.store
    }

    pub fn serves(&self, subscription: &Subscription) -> bool {
        self.part == Part::Everything || subscription.spec.channels.iter().any(|channel| self.part.serves(channel))
    }

    /// Whether each of a subscription's durable channels is under that share of its room.
    pub fn has_room(&self, subscription: &Subscription, share: f64) -> bool {
        let mut durable = subscription
            .spec
            .channels
            .iter()
            .filter(|channel| self.part.serves(channel) && !matches!(channel, Channel::Room(_)));
        durable.all(|channel| {
            self.around.deliveries.has_room(&Destination::channel_lane(&subscription.name, channel), share)
        })
    }

    pub fn is_empty(&self) -> bool {
        self.batch.is_empty() && self.rooms.is_empty()
    }

    pub fn is_large(&self) -> bool {
        self.bytes > COMMIT_BYTES
    }

    pub fn send_one(&mut self, subscription: &Subscription, notice: &Notice, shapes: &mut Shapes) {
        let fields = fields_of(subscription);
        let known = shapes
            .iter()
            .position(|(shape, is_resolved, _)| shape.as_deref() == fields && *is_resolved == notice.is_resolved);
        let place = known.unwrap_or_else(|| {
            shapes.push((fields.map(Vec::from), notice.is_resolved, notice.event(fields)));
            shapes.len() - 1
        });
        self.send_written(subscription, &[(notice, &shapes[place].2)]);
    }

    pub fn send(&mut self, subscription: &Subscription, notices: &[Notice]) {
        let events: Vec<_> = notices.iter().map(|notice| notice.event(fields_of(subscription))).collect();
        if !notices.is_empty() {
            self.send_written(subscription, &notices.iter().zip(events.iter().map(Vec::as_slice)).collect::<Vec<_>>());
        }
    }

    fn send_written(&mut self, subscription: &Subscription, events: &[(&Notice, &[u8])]) {
        let channels = &subscription.spec.channels;
        let is_read_by_people = |channel: &Channel| {
            matches!(channel, Channel::Email(_) | Channel::Dingtalk(_) | Channel::Slack(_) | Channel::Pagerduty(_))
        };
        let needs_text = subscription.spec.message.is_some() || channels.iter().any(is_read_by_people);
        let mut whole = parcel(subscription, events, needs_text);
        // Digests share subjects with each other, so they all go in one line.
        if subscription.debounce.is_some() {
            whole.subject.clear();
        }
        for channel in channels {
            match channel {
                _ if !self.part.serves(channel) => {}
                Channel::Room(name) => {
                    self.bytes += whole.body.len();
                    match self.rooms.get_mut(name) {
                        Some(waiting) => waiting.push(whole.body.clone()),
                        None => _ = self.rooms.insert(name.clone(), vec![whole.body.clone()]),
                    }
                }
                // An alert is about one subject, a chat's courier fills each message with the lines that fit, and a
                // topic's record is one event.
                Channel::Pagerduty(_) | Channel::Dingtalk(_) | Channel::Slack(_) => events
                    .chunks(1)
                    .for_each(|event| self.enqueue(subscription, channel, &parcel(subscription, event, true))),
                Channel::Topic(_) => {
                    for event in events.chunks(1) {
                        let (notice, _) = event[0];
                        let body = notice.payload(fields_of(subscription)).into();
                        let key = Some(notice.subject.clone()).filter(|subject| !subject.is_empty());
                        self.enqueue(
                            subscription,
                            channel,
                            &Parcel { body, key, ..parcel(subscription, event, false) },
                        );
                    }
                }
                _ => self.enqueue(subscription, channel, &whole),
            }
        }
        // In a cluster both parts make it, and one counts it.
        if channels.first().is_some_and(|channel| self.part.serves(channel)) {
            subscription.notified.fetch_add(1, Ordering::Relaxed);
            self.notifications += 1;
        }
    }

    /// A test notification has the shape of a real one. It goes to no topic, whose contract it would break.
    pub fn send_test(&mut self, subscription: &Subscription, id: &str) {
        let text = format!("Test of subscription {}", subscription.name);
        let body = serde_json::json!({"id": id, "subscription": subscription.name, "test": true, "message": text, "events": [{"id": id, "payload": {"test": true}}]});
        let parcel =
            Parcel { id: id.into(), subject: "test".into(), body: body.to_string().into(), text, ..Parcel::default() };
        for channel in &subscription.spec.channels {
            match channel {
                Channel::Topic(_) => {}
                _ if !self.part.serves(channel) => {}
                Channel::Room(name) => self.rooms.entry(name.clone()).or_default().push(parcel.body.clone()),
                _ => self.enqueue(subscription, channel, &parcel),
            }
        }
    }

    fn enqueue(&mut self, subscription: &Subscription, channel: &Channel, parcel: &Parcel) {
        let lane = Destination::channel_lane(&subscription.name, channel);
        Deliveries::enqueue(&mut self.batch, &lane, parcel);
        self.bytes += parcel.body.len() + parcel.text.len();
        self.lanes.insert((lane, subscription.name.clone()));
    }

    pub fn unreadable(&mut self, consumed: &Consumed, id: &str, reason: String) {
        let reason = format!("partition {} offset {}: {reason}", consumed.partition, consumed.offset);
        self.bury(&DeadLetter::new(
            DeadKind::Unreadable,
            id,
            &consumed.topic,
            reason,
            consumed.record.stored().clone(),
        ));
    }

    pub fn gap(&mut self, gap: &Gap) {
        let (first, end) = (gap.offsets.start, gap.offsets.end);
        let reason = match gap.offsets.is_empty() {
            true => format!(
                "partition {} went back from offset {first}: the topic was made again, and is read from its start",
                gap.partition
            ),
            false => {
                format!("partition {}: offsets {first} to {} were gone before they were read", gap.partition, end - 1)
            }
        };
        tracing::warn!(topic = &*gap.topic, reason, "subscriptions missed records");
        metrics::counter!("waybill_subscription_gaps_total").increment(1);
        self.bury(&DeadLetter::new(
            DeadKind::Gap,
            &format!("gap-{}-{first}", gap.partition),
            &gap.topic,
            reason,
            Bytes::new(),
        ));
    }

    fn bury(&mut self, letter: &DeadLetter) {
        if self.part != Part::Rooms {
            self.bytes += letter.content.len();
            self.batch.bury(letter);
        }
    }

    pub fn commit(&mut self, with: Batch) -> Result<(), StoreError> {
        let rooms: Vec<_> =
            self.rooms.drain().map(|(name, notifications)| (Rooms::log(&name), notifications)).collect();
        // The rooms' appends come first, so their positions do too.
        let mut batch = Batch::default();
        rooms.iter().for_each(|(log, notifications)| batch.append(log.clone(), notifications.clone()));
        batch.extend(std::mem::take(&mut self.batch));
        batch.extend(with);
        if batch.is_empty() {
            return Ok(());
        }
        let positions = self.store().commit_blocking(batch)?;
        for ((log, notifications), first) in rooms.into_iter().zip(positions) {
            self.around.rooms.announce(&log, first, notifications);
        }
        for (lane, subscription) in std::mem::take(&mut self.lanes) {
            self.around.deliveries.wake(&lane);
            self.overflowing.extend((!self.around.deliveries.has_room(&lane, 1.0)).then_some(subscription));
        }
        metrics::counter!("waybill_notifications_total").increment(std::mem::take(&mut self.notifications));
        self.bytes = 0;
        Ok(())
    }
}

fn fields_of(subscription: &Subscription) -> Option<&[FieldPath]> {
    subscription.spec.fields.as_ref().map(|fields| &fields[..])
}

fn parcel(subscription: &Subscription, events: &[(&Notice, &[u8])], needs_text: bool) -> Parcel {
    let notices = || events.iter().map(|(notice, _)| *notice);
    let id = derived_id(
        [subscription.name.as_bytes()]
            .into_iter()
            .chain(notices().flat_map(|notice| [notice.topic.as_bytes(), notice.id.as_bytes()])),
    )
    .to_string();
    let text = if needs_text {
        notices().map(|notice| notice.text(subscription)).collect::<Vec<_>>().join("\n")
    } else {
        String::new()
    };
    let mut body =
        Vec::with_capacity(128 + text.len() + events.iter().map(|(_, event)| event.len() + 1).sum::<usize>());
    // Neither an id nor a subscription's name has anything to escape.
    body.extend(["{\"id\":\"", &id, "\",\"subscription\":\"", &subscription.name, "\",\"events\":"].concat().bytes());
    json::write_list(&mut body, *b"[]", events, |body, (_, event)| body.extend_from_slice(event));
    if subscription.spec.message.is_some() {
        body.extend_from_slice(b",\"message\":");
        json::write_string(&mut body, &text);
    }
    body.push(b'}');
    let is_stateful =
        || subscription.cooldown.is_some() || subscription.filters.iter().any(|filter| filter.resolve.is_some());
    let subject = match events {
        [(only, _)] if only.subject.is_empty() && !is_stateful() => only.id.clone(),
        [(only, _)] => only.subject.clone(),
        _ => String::new(),
    };
    Parcel {
        event_ids: notices().map(|notice| notice.id.clone()).collect(),
        event_types: notices()
            .filter_map(Notice::event_type)
            .collect::<BTreeSet<_>>()
            .into_iter()
            .collect::<Vec<_>>()
            .join(","),
        is_resolved: notices().all(|notice| notice.is_resolved),
        body: body.into(),
        id,
        subject,
        text,
        ..Parcel::default()
    }
}
