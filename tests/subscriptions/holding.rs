//! Debounce and cooldown.

use super::*;

#[test]
fn a_hundred_sensors_under_a_debounce_give_one_digest_that_holds_them_all() {
    let node = plant("", "format: change, partitions: 3");
    subscribe(&node, "digest", "debounce_seconds: 5");
    for first in [0, 50] {
        write(&node, (first..first + 50).map(|number| goes(&format!("sensor-{number}"), "on", "off")));
    }
    let digests = released(&node, "digest");
    let sensors: std::collections::HashSet<_> =
        list(&each(&events_in(&digests), "/entity_id")).iter().cloned().collect();
    assert_eq!((digests.len(), events_in(&digests).len(), sensors.len()), (1, 100, 100));
}

#[test]
fn a_digest_holds_the_first_old_and_last_new_values_by_timestamp_and_outlives_a_crash() {
    let mut node = plant("", CHANGES);
    subscribe(&node, "digest", "debounce: 1h");
    for (second, old, new) in [
        (1, json!({"a": 1}), json!({"a": 2})),
        (4, json!({"a": 3}), json!({"a": 4})),
        (2, json!({"b": 1}), json!({"b": 2})),
        (3, json!({"a": 2}), json!({"a": 3})),
    ] {
        write(&node, [at_second(second, update("d1", old, new))]);
        assert_eq!(told(&node, "digest").len(), 0);
    }
    node.kill();
    node.start();
    subscribe(&node, "digest", "debounce: 100ms");
    let events = events_in(&released(&node, "digest"));
    assert_eq!(each(&events, "/old_values"), json!([{"a": 1, "b": 1}]));
    assert_eq!(each(&events, "/new_values"), json!([{"a": 4, "b": 2}]));
    assert_eq!(events[0]["count"], 4);
}

#[test]
fn steady_traffic_cannot_put_a_digest_off_for_ever() {
    let node = plant("", PLAIN);
    subscribe(&node, "digest", "debounce: 500ms");
    let mut sent = 0;
    let mut events = eventually("a digest under steady traffic", || {
        write(&node, numbered(sent..sent + 1));
        sent += 1;
        Some(events_in(&drain(&node, "digest"))).filter(|events| !events.is_empty())
    });
    while events.len() < sent as usize {
        events.extend(events_in(&released(&node, "digest")));
    }
    assert_eq!(each(&events, "/payload/n"), Value::from_iter(0..sent));
}

#[test]
fn a_cooldown_is_for_each_entity_and_ends_with_the_latest_state_and_a_count() {
    let mut node = plant("", CHANGES);
    subscribe(&node, "calm", "cooldown: 1h");
    write(&node, [goes("d1", "a", "b"), goes("d1", "b", "c"), goes("d2", "a", "b")]);
    assert_eq!(each(&told(&node, "calm"), "/entity_id"), json!(["d1", "d2"]));
    node.kill();
    node.start();
    write(&node, [goes("d1", "c", "d")]);
    assert_eq!(told(&node, "calm").len(), 0);

    subscribe(&node, "calm", "cooldown: 100ms");
    let events = events_in(&released(&node, "calm"));
    assert_eq!((each(&events, "/new_values/status"), each(&events, "/held_back")), (json!(["d"]), json!([2])));
}

#[test]
fn a_subscription_made_again_gets_nothing_that_its_namesake_held() {
    let node = plant("", PLAIN);
    subscribe(&node, "digest", "debounce: 1h");
    write(&node, numbered(0..1));
    catch_up(&node, "digest");
    node.cli(&["delete", "subscription", "digest"]).succeeded();
    subscribe(&node, "digest", "debounce: 100ms");
    write(&node, numbered(1..2));
    assert_eq!(each(&events_in(&released(&node, "digest")), "/payload/n"), json!([1]));
}
