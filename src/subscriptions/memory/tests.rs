use serde_json::{Value, json};

use super::{Verdict::*, *};
use crate::event::change::{Format, Origin, decode};

const WINDOW_MS: u64 = 60_000;

/// One subject's memory, stored and read back around every event.
#[derive(Default)]
struct Subject {
    memory: Memory,
    remember: bool,
    now_ms: u64,
    last: Value,
}

impl Subject {
    fn remembering() -> Self {
        Self { remember: true, ..Self::default() }
    }

    fn see(&mut self, format: Format, message: Value) -> Verdict {
        let origin =
            Origin { topic: "t", key: None, received: jiff::Timestamp::UNIX_EPOCH, edge: None, id_field: None };
        let mut event = decode(format, message.to_string().as_bytes(), &origin).unwrap().remove(0);
        let verdict = self.memory.observe(&mut event, self.remember, self.now_ms, WINDOW_MS);
        self.memory = serde_json::from_str(&serde_json::to_string(&self.memory).unwrap()).unwrap();
        self.last = serde_json::from_str(&serde_json::to_string(&event).unwrap()).unwrap();
        verdict
    }

    fn update(&mut self, time: u64, new: Value) -> Verdict {
        let message =
            json!({"type": "ENTITY_UPDATED", "entity_type": "D", "entity_id": 1, "timestamp": time, "new_values": new});
        self.see(Format::Change, message)
    }

    fn statuses<const N: usize>(&mut self, events: [(u64, &str); N]) -> [Verdict; N] {
        events.map(|(time, status)| self.update(time, json!({"status": status})))
    }

    fn row(&mut self, time: u64, operation: &str, row: Value) -> Verdict {
        let side = if operation == "d" { "before" } else { "after" };
        self.see(Format::Debezium, json!({"op": operation, "ts_ms": time, side: row}))
    }

    fn half(&mut self, side: &str, commit: u64, status: &str) -> Verdict {
        let kind = format!("UPDATE_{side}");
        self.see(
            Format::Iceberg,
            json!({"id": 1, "status": status, "_change_type": kind, "_commit_snapshot_id": commit}),
        )
    }

    fn difference(&self) -> Value {
        json!([self.last["changed_properties"], self.last["old_values"], self.last["new_values"]])
    }
}

#[test]
fn the_same_event_five_times_is_one_with_or_without_fresh_timestamps() {
    for times in [[1; 5], [1, 2, 3, 4, 5]] {
        for mut subject in [Subject::default(), Subject::remembering()] {
            assert_eq!(subject.statuses(times.map(|time| (time, "off"))), [Notify, Repeat, Repeat, Repeat, Repeat]);
        }
    }
}

#[test]
fn a_flap_is_three_events_even_within_one_tick() {
    assert_eq!(Subject::default().statuses([(1, "off"), (2, "on"), (3, "off")]), [Notify; 3]);
    assert_eq!(Subject::default().statuses([(1, "off"), (1, "on"), (1, "off")]), [Notify; 3]);
}

#[test]
fn a_repeat_is_news_again_once_the_window_has_passed_or_the_clock_was_set_back() {
    let mut subject = Subject::default();
    for (now_ms, verdict) in [(0, Notify), (WINDOW_MS - 1, Repeat), (WINDOW_MS, Notify), (0, Notify)] {
        subject.now_ms = now_ms;
        assert_eq!(subject.statuses([(1, "off")]), [verdict], "at {now_ms}");
    }
    assert!(!subject.memory.is_lasting());
}

#[test]
fn a_change_to_another_property_does_not_make_a_repeat_news() {
    let mut subject = Subject::default();
    let updates = [(1, json!({"a": 1})), (2, json!({"b": 1})), (3, json!({"a": 1.0}))];
    assert_eq!(updates.map(|(time, new)| subject.update(time, new)), [Notify, Notify, Repeat]);
}

#[test]
fn a_metric_repeats_only_with_the_same_value() {
    let mut subject = Subject::default();
    let verdicts = [91, 91, 92, 91].map(|value| {
        let message =
            json!({"type": "METRIC_CHANGED", "entity_type": "S", "entity_id": 1, "metric_name": "cpu", "metric_value": value});
        subject.see(Format::Change, message)
    });
    assert_eq!(verdicts, [Notify, Repeat, Notify, Notify]);
}

#[test]
fn a_late_event_is_notified_once_and_overwrites_nothing_newer() {
    let mut subject = Subject::remembering();
    assert_eq!(subject.statuses([(5, "off"), (4, "on")]), [Notify, Notify]);
    assert_eq!(subject.last["old_values"], json!({}));
    assert_eq!(subject.statuses([(4, "on"), (6, "off"), (7, "idle")]), [Repeat, Repeat, Notify]);
    assert_eq!(subject.last["old_values"], json!({"status": "off"}));
}

#[test]
fn a_late_event_still_counts_for_a_property_that_nothing_newer_mentioned() {
    let mut subject = Subject::remembering();
    let updates = [(1, json!({"a": 1})), (3, json!({"b": 1})), (2, json!({"a": 2})), (4, json!({"a": 1}))];
    assert_eq!(updates.map(|(time, new)| subject.update(time, new)), [Notify; 4]);
    assert_eq!(subject.difference(), json!([["a"], {"a": 2}, {"a": 1}]));
}

#[test]
fn a_snapshot_gives_the_old_values_of_an_update_without_before() {
    let mut subject = Subject::remembering();
    assert_eq!(subject.row(9, "r", json!({"id": 1, "status": "on", "note": null, "big": "long"})), Seed);
    let after = json!({"id": 1, "status": "off", "note": "n", "big": "__debezium_unavailable_value"});
    assert_eq!(subject.row(8, "u", after), Notify);
    assert_eq!(
        subject.difference(),
        json!([["note", "status"], {"note": null, "status": "on"}, {"note": "n", "status": "off"}])
    );
    assert_eq!(subject.last["entity_properties"]["big"], "long");
    assert!(subject.memory.is_lasting());
}

#[test]
fn a_delete_tells_the_last_state_and_forgets_it_for_good() {
    let mut subject = Subject::remembering();
    subject.row(1, "c", json!({"id": 1, "status": "on"}));
    assert_eq!(subject.row(3, "d", json!({"id": 1})), Notify);
    assert_eq!(subject.last["old_values"], json!({"id": 1, "status": "on"}));
    assert_eq!(subject.row(2, "u", json!({"id": 1, "status": "off"})), Notify);
    assert!(!subject.memory.is_lasting());
    assert_eq!(subject.row(4, "c", json!({"id": 1, "status": "on"})), Notify);
}

#[test]
fn iceberg_halves_are_joined_by_commit_in_either_order() {
    let commit = 1 << 60;
    let mut subject = Subject::default();
    assert_eq!([subject.half("BEFORE", commit, "a"), subject.half("AFTER", commit + 1, "c")], [Seed, Seed]);
    assert!(subject.memory.is_lasting());
    assert_eq!(subject.half("AFTER", commit, "b"), Notify);
    assert_eq!(subject.difference(), json!([["status"], {"status": "a"}, {"status": "b"}]));
    assert_eq!(subject.half("BEFORE", commit + 1, "b"), Notify);
    assert_eq!(subject.difference(), json!([["status"], {"status": "b"}, {"status": "c"}]));
    assert_eq!(subject.half("AFTER", commit, "b"), Repeat);
    assert!(!subject.memory.is_lasting());
}
