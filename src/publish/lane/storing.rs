//! What a lane writes to disk: callers' records, and how far the backlog is delivered.

use std::time::Duration;

use tokio::time::Instant;

use super::{Caller, Lane, Submission, accept};
use crate::{
    broker::local,
    event::Record,
    publish::{PublishError, Status, aside, outbox},
    store::{Batch, DeadKind, DeadLetter, Positions, StoreError},
};

/// A crash repeats at most this much of a drain.
const SAVE_EVERY: Duration = Duration::from_millis(200);

impl Lane {
    /// Stores the records of every caller who is still waiting, in order, and answers them.
    pub(super) async fn store_unanswered(&mut self) {
        let mut admitted = self.admit_pending().await;
        let (mut batch, mut entries) = (Batch::default(), Vec::new());
        // What is already out with Kafka is stored whatever the quota says. The window bounds it.
        entries
            .extend(self.window.unanswered().flat_map(|flight| &flight.records).map(|record| record.stored().clone()));
        let on_kafka = admitted.iter().filter(|submission| submission.topic.is_on_kafka());
        entries.extend(on_kafka.flat_map(|submission| &submission.records).map(|record| record.stored().clone()));
        if !entries.is_empty() {
            batch.append(self.log.clone(), entries);
        }
        for alike in admitted
            .chunk_by(|a, b| std::sync::Arc::ptr_eq(&a.topic, &b.topic))
            .filter(|alike| alike[0].topic.is_kept_locally())
        {
            local::append(&mut batch, &alike[0].topic, alike.iter().flat_map(|submission| &submission.records));
        }
        let sent_callers = self.window.unanswered().flat_map(|flight| &mut flight.callers);
        for caller in sent_callers.chain(admitted.iter_mut().map(|submission| &mut submission.caller)) {
            batch.extend(std::mem::take(&mut caller.with));
        }
        let committed = self.commit(batch).await;
        let mut position = committed.as_ref().ok().and_then(|positions| positions.first().copied());
        let answer = |callers: Vec<Caller>, status| match committed {
            Ok(_) => accept(callers, status),
            Err(_) => callers.into_iter().for_each(|caller| drop(caller.answer.send(Err(PublishError::Unknown)))),
        };
        for flight in self.window.unanswered() {
            if let Some(first) = position {
                let end = first + flight.records.len() as u64;
                (flight.positions, self.backlog.unread, position) = ((first..end).collect(), end, Some(end));
            }
            answer(std::mem::take(&mut flight.callers), Status::Queued);
        }
        if admitted.iter().any(|submission| submission.topic.is_kept_locally()) {
            self.shared.broker.ring();
        }
        let (queued, local): (Vec<_>, Vec<_>) =
            admitted.into_iter().partition(|submission| submission.topic.is_on_kafka());
        for (submissions, status) in [(queued, Status::Queued), (local, Status::Published)] {
            answer(submissions.into_iter().map(|submission| submission.caller).collect(), status);
        }
    }

    /// Takes the pending submissions that there is room for, and refuses the others.
    async fn admit_pending(&mut self) -> Vec<Submission> {
        let (mut admitted, mut outbox_bytes, mut local_bytes) = (Vec::with_capacity(self.pending.len()), 0, 0);
        let needs = |submission: &Submission| {
            let bytes = submission.bytes as u64;
            (bytes * u64::from(submission.topic.is_on_kafka()), bytes * u64::from(submission.topic.is_kept_locally()))
        };
        let all = self.pending.iter().map(needs).fold((0, 0), |sum, next| (sum.0 + next.0, sum.1 + next.1));
        let has_room_for_all = self.shared.make_room(all.0, all.1).await;
        for submission in std::mem::take(&mut self.pending) {
            let (outbox, local) = needs(&submission);
            if has_room_for_all || self.shared.has_room(outbox_bytes + outbox, local_bytes + local) {
                (outbox_bytes, local_bytes) = (outbox_bytes + outbox, local_bytes + local);
                admitted.push(submission);
            } else {
                let _ = submission.caller.answer.send(Err(PublishError::Full));
            }
        }
        admitted
    }

    /// Everything before this position is on Kafka, or has stepped aside.
    fn settled(&self) -> u64 {
        let again = self.backlog.again.first_key_value().map(|(position, _)| *position);
        self.window.oldest_position().into_iter().chain(again).fold(self.backlog.unread, u64::min)
    }

    pub(super) fn save_deadline(&self) -> Option<Instant> {
        (self.settled() > self.backlog.saved).then(|| self.backlog.saved_at + SAVE_EVERY)
    }

    pub(super) fn is_save_due(&self) -> bool {
        let frees_direct_sending =
            || self.settled() == self.end() && !self.topic.as_deref().is_some_and(super::stores_first);
        self.save_deadline().is_some_and(|deadline| deadline <= Instant::now() || frees_direct_sending())
    }

    pub(super) async fn save(&mut self) {
        let _ = self.commit(Batch::default()).await;
    }

    /// Commits a batch together with the cursor, and with whatever the cursor has passed that Kafka does not have.
    async fn commit(&mut self, mut batch: Batch) -> Result<Positions, StoreError> {
        let (settled, store) = (self.settled(), self.store().clone());
        let advance = |batch: &mut Batch| {
            self.progress.lock().advanced(&store, &self.name, settled, &self.shared.settings, batch)
        };
        let marks = (settled > self.backlog.saved).then(|| advance(&mut batch));
        self.backlog.refused.iter().for_each(|refused| refused.step_aside(&self.name, &mut batch));
        self.backlog.lost.iter().for_each(|letter| batch.bury(letter));
        if batch.is_empty() {
            return Ok(Positions::new());
        }
        let committed = store.commit(batch).await;
        self.backlog.saved_at = Instant::now();
        let positions = committed?;
        (self.backlog.saved, self.backlog.refused, self.backlog.lost) = (settled, Vec::new(), Vec::new());
        if let Some(marks) = marks {
            let mut progress = self.progress.lock();
            (progress.delivered, progress.marks) = (settled, marks);
        }
        Ok(positions)
    }

    pub(super) async fn bury(&mut self) -> Result<(), StoreError> {
        const REASON: &str = "its topic was removed or moved while it waited";
        self.store_unanswered().await;
        self.backlog.unread = self.settled();
        self.backlog.again.clear();
        self.window.clear();
        while self.backlog.unread < self.end() {
            for (_, record) in self.read_on(1 << 20).await? {
                let letter = DeadLetter::new(
                    DeadKind::Event,
                    record.id().unwrap_or_default(),
                    &self.name,
                    REASON,
                    Record::stored(&record).clone(),
                );
                self.backlog.lost.push(letter);
            }
            self.commit(Batch::default()).await?;
        }
        self.progress.lock().trouble = None;
        aside::bury_all(self.store(), self.name.clone(), REASON).await?;
        outbox::trim(self.store(), &self.name, self.backlog.saved).await
    }
}
