//! Delivers one lane: many subjects at a time, and each subject's parcels in order.
//!
//! A parcel leaves the store only after it was delivered or buried, so a crash can only repeat it.

use std::{
    cmp::Reverse,
    collections::{BinaryHeap, HashMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use futures_util::{
    FutureExt, StreamExt,
    future::{BoxFuture, Fuse, FusedFuture},
    stream::FuturesUnordered,
};
use tokio::sync::Notify;

use super::{Destination, Outcome, Parcel, Shared, presets, webhook};
use crate::{
    catalog::{Subscription, spec::Channel},
    store::{self, Batch, DeadLetter, StoreError},
};

const ATTEMPTS_AT_ONCE: usize = 64;
/// With this many subjects failing, the receiver is down and not one message bad: no further subject is tried.
const FAILING_SUBJECTS_MAX: usize = 64;
/// How far ahead the courier looks for subjects that are not held up. It remembers only their numbers.
const LOOKAHEAD: usize = 50_000;
const CACHED_BYTES_MAX: usize = 2 << 20;
const FIRST_WAIT: Duration = Duration::from_secs(1);
const WAIT_MAX: Duration = Duration::from_secs(600);
const STOP_TIME: Duration = Duration::from_secs(2);

type Numbered = (u64, Parcel);
type Attempted = (Arc<str>, Vec<Numbered>, Outcome);

pub(super) async fn run(shared: Arc<Shared>, lane: Arc<str>, bell: Arc<Notify>) {
    loop {
        let mut courier = Courier {
            shared: &shared,
            lane: &lane,
            unread: 0,
            lines: HashMap::new(),
            slots: 0,
            cached_bytes: 0,
            ready: VecDeque::new(),
            resting: BinaryHeap::new(),
            attempts: FuturesUnordered::new(),
            unsaved: Batch::default(),
        };
        if let Err(error) = courier.deliver(&bell).await {
            tracing::warn!(%error, "a courier starts again from what is stored");
            tokio::time::sleep(FIRST_WAIT).await;
        }
        // Under the lock, so that a parcel committed just now finds either this courier or none.
        let mut couriers = shared.couriers.lock();
        if shared.store.extent(&lane).count() == 0 || shared.stopping.is_cancelled() {
            couriers.remove(&lane);
            return;
        }
    }
}

#[derive(Clone)]
enum Target {
    Callback,
    Channel(Arc<Subscription>, usize),
    Gone,
}

struct Courier<'a> {
    shared: &'a Arc<Shared>,
    lane: &'a Arc<str>,
    unread: u64,
    /// Each subject's waiting parcels. A subject is in exactly one of `ready`, `resting` and `attempts`.
    lines: HashMap<Arc<str>, VecDeque<(u64, Option<Parcel>)>>,
    slots: usize,
    cached_bytes: usize,
    ready: VecDeque<Arc<str>>,
    resting: BinaryHeap<Reverse<(u64, Arc<str>)>>,
    attempts: FuturesUnordered<BoxFuture<'static, Attempted>>,
    unsaved: Batch,
}

impl Courier<'_> {
    /// Returns when the lane has been empty for a moment.
    async fn deliver(&mut self, bell: &Notify) -> Result<(), StoreError> {
        let store = &self.shared.store;
        let (mut saving, mut may_have_more) = (std::pin::pin!(Fuse::terminated()), true);
        while !self.shared.stopping.is_cancelled() {
            let target = self.target();
            let is_held = matches!(&target, Target::Channel(subscription, _) if subscription.entry.is_paused);
            while may_have_more
                && self.slots < LOOKAHEAD
                && self.ready.len() < ATTEMPTS_AT_ONCE
                && self.resting.len() < FAILING_SUBJECTS_MAX
            {
                may_have_more = self.read_on(&target).await?;
            }
            if !is_held {
                self.start_attempts(&target)?;
            }
            if saving.is_terminated() && !self.unsaved.is_empty() {
                let commit = store.commit(std::mem::take(&mut self.unsaved));
                // The pause lets the next commit carry many parcels.
                saving.set(async { tokio::join!(commit, tokio::time::sleep(Duration::from_millis(20))).0 }.fuse());
            }
            let is_idle = self.lines.is_empty() && saving.is_terminated();
            let can_start = !is_held && self.attempts.len() < ATTEMPTS_AT_ONCE;
            let next_due = self
                .resting
                .peek()
                .filter(|_| can_start)
                .map(|Reverse((due_ms, _))| due_ms.saturating_sub(store.steady_ms()));
            tokio::select! {
                Some(attempted) = self.attempts.next() => {
                    self.finish(attempted, &target);
                    while let Some(attempted) = self.attempts.next().now_or_never().flatten() {
                        self.finish(attempted, &target);
                    }
                }
                saved = &mut saving, if !saving.is_terminated() => drop(saved?),
                () = bell.notified() => may_have_more = true,
                () = tokio::time::sleep(Duration::from_millis(next_due.unwrap_or(1000))), if next_due.is_some() || is_idle => {
                    if is_idle {
                        return Ok(());
                    }
                }
                () = self.shared.stopping.cancelled() => {}
            }
        }
        let (deadline, target) = (tokio::time::Instant::now() + STOP_TIME, self.target());
        while let Ok(Some(attempted)) = tokio::time::timeout_at(deadline, self.attempts.next()).await {
            self.finish(attempted, &target);
        }
        store.commit(std::mem::take(&mut self.unsaved)).await.map(drop)
    }

    fn target(&self) -> Target {
        let Some(Destination::Channel { subscription, receiver }) = Destination::of_lane(self.lane) else {
            return Target::Callback;
        };
        let Some(subscription) = self.shared.catalog.load().subscription(subscription).cloned() else {
            return Target::Gone;
        };
        let position = subscription.spec.channels.iter().position(|channel| channel.receiver() == receiver);
        position.map_or(Target::Gone, |position| Target::Channel(subscription, position))
    }

    /// Gives whether there was anything to read.
    async fn read_on(&mut self, target: &Target) -> Result<bool, StoreError> {
        let (lane, from) = (self.lane.clone(), self.unread);
        let items = self.shared.store.reading(move |store| store.read_lane(&lane, from, 512)).await?;
        for item in &items {
            self.unread = item.number + 1;
            let Some(parcel) = item.decode::<Parcel>() else {
                self.remove(item.number, Some(DeadLetter::damaged(self.lane, item.number..self.unread)));
                continue;
            };
            // A chat is one conversation.
            let subject: Arc<str> =
                if target.channel().is_some_and(|channel| presets::text_bytes_max(channel).is_some()) {
                    ""
                } else {
                    &parcel.subject
                }
                .into();
            let line = self.lines.entry(subject.clone()).or_insert_with(|| {
                match item.due_ms {
                    0 => self.ready.push_back(subject),
                    due_ms => self.resting.push(Reverse((due_ms, subject))),
                }
                VecDeque::new()
            });
            let is_cached = self.cached_bytes < CACHED_BYTES_MAX;
            self.cached_bytes += if is_cached { parcel.body.len() } else { 0 };
            line.push_back((item.number, is_cached.then_some(parcel)));
            self.slots += 1;
        }
        Ok(!items.is_empty())
    }

    fn start_attempts(&mut self, target: &Target) -> Result<(), StoreError> {
        let now_ms = if matches!(target, Target::Gone) { u64::MAX } else { self.shared.store.steady_ms() };
        while self.attempts.len() < ATTEMPTS_AT_ONCE {
            let subject = match self.resting.peek() {
                Some(Reverse((due_ms, _))) if *due_ms <= now_ms => {
                    self.resting.pop().map(|Reverse((_, subject))| subject)
                }
                _ if self.resting.len() >= FAILING_SUBJECTS_MAX => None,
                _ => self.ready.pop_front(),
            };
            let Some(subject) = subject else { break };
            let parcels = self.take(&subject, target.channel().and_then(presets::text_bytes_max))?;
            let (shared, target) = (self.shared.clone(), target.clone());
            self.attempts.push(Box::pin(async move {
                let outcome = attempt(&shared, &target, &parcels).await;
                (subject, parcels, outcome)
            }));
        }
        Ok(())
    }

    /// A subject's first parcel or, for a chat, as many as fit in one message.
    fn take(&mut self, subject: &str, text_bytes_max: Option<usize>) -> Result<Vec<Numbered>, StoreError> {
        let (mut parcels, mut text_bytes) = (Vec::new(), 0);
        let Some(line) = self.lines.get_mut(subject) else { return Ok(parcels) };
        while let Some((number, cached)) = line.pop_front() {
            self.cached_bytes -= cached.as_ref().map_or(0, |parcel| parcel.body.len());
            let parcel = match cached {
                Some(parcel) => parcel,
                None => self
                    .shared
                    .store
                    .item(self.lane, number)?
                    .and_then(|item| item.decode())
                    .ok_or(StoreError::Damaged)?,
            };
            text_bytes += parcel.text.len() + 1;
            if !parcels.is_empty() && text_bytes_max.is_some_and(|bytes_max| text_bytes > bytes_max) {
                line.push_front((number, None));
                break;
            }
            parcels.push((number, parcel));
            if text_bytes_max.is_none() {
                break;
            }
        }
        Ok(parcels)
    }

    fn finish(&mut self, (subject, parcels, outcome): Attempted, target: &Target) {
        let (now_ms, mut due_ms) = (self.shared.store.steady_ms(), None);
        for (number, mut parcel) in parcels.into_iter().rev() {
            let (reason, least_wait) = match &outcome {
                Outcome::Delivered => {
                    metrics::counter!("waybill_deliveries_total", "outcome" => "delivered").increment(1);
                    self.slots -= 1;
                    self.remove(number, None);
                    continue;
                }
                Outcome::Retry(reason, least_wait) => (reason, Some(*least_wait)),
                Outcome::Refused(reason) => (reason, None),
            };
            metrics::counter!("waybill_deliveries_total", "outcome" => "failed").increment(1);
            let attempts = &mut parcel.attempts;
            attempts.first_failed_ms = if attempts.failed == 0 { now_ms } else { attempts.first_failed_ms };
            (attempts.failed, attempts.last_error) = (attempts.failed + 1, Some(reason.clone()));
            let is_spent = match target.channel().and_then(Channel::max_retries) {
                Some(retries) => attempts.failed > retries,
                None => now_ms.saturating_sub(attempts.first_failed_ms) >= self.shared.settings.retry_for.as_millis(),
            };
            let Some(least_wait) = least_wait.filter(|_| !is_spent) else {
                self.slots -= 1;
                self.remove(number, Some(parcel.letter(self.lane, reason)));
                continue;
            };
            let wait = FIRST_WAIT.saturating_mul(1 << (attempts.failed - 1).min(20)).min(WAIT_MAX).max(least_wait);
            let due_ms = *due_ms.insert(now_ms + wait.as_millis() as u64);
            self.unsaved.requeue(self.lane.clone(), number, due_ms, store::encode(&parcel));
            self.cached_bytes += parcel.body.len();
            self.lines.entry(subject.clone()).or_default().push_front((number, Some(parcel)));
        }
        match due_ms {
            Some(due_ms) => self.resting.push(Reverse((due_ms, subject))),
            None if self.lines.get(&subject).is_some_and(|line| !line.is_empty()) => self.ready.push_back(subject),
            None => drop(self.lines.remove(&subject)),
        }
    }

    fn remove(&mut self, number: u64, letter: Option<DeadLetter>) {
        self.unsaved.dequeue(self.lane.clone(), number);
        letter.inspect(|letter| self.unsaved.bury(letter));
    }
}

impl Target {
    fn channel(&self) -> Option<&Channel> {
        if let Self::Channel(subscription, position) = self { subscription.spec.channels.get(*position) } else { None }
    }
}

async fn attempt(shared: &Shared, target: &Target, parcels: &[Numbered]) -> Outcome {
    let Some((_, parcel)) = parcels.first() else { return Outcome::Delivered };
    let text = || parcels.iter().map(|(_, parcel)| parcel.text.as_str()).collect::<Vec<_>>().join("\n");
    match (target.channel(), &parcel.callback, target) {
        (_, Some(callback), _) => webhook::send(&shared.http, &callback.url, callback.secret.as_deref(), parcel).await,
        (Some(Channel::Webhook(hook)), ..) => {
            let secret = hook.secret.as_ref().and_then(|secret| secret.text());
            webhook::send(&shared.http, hook.url.text().unwrap_or_default(), secret, parcel).await
        }
        (Some(Channel::Topic(name)), ..) => (shared.forwarder)(name, parcel).await,
        (Some(Channel::Email(email)), ..) => match &shared.mailer {
            Some(mailer) => mailer.send(&email.to, parcel).await,
            None => Outcome::Retry("`[smtp]` is not set".into(), Duration::ZERO),
        },
        (Some(channel), _, Target::Channel(subscription, _)) => {
            presets::send(shared, channel, &subscription.name, parcel, text()).await
        }
        _ => Outcome::Refused("its channel was removed while it waited".into()),
    }
}
