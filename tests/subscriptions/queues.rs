//! The `queue` and `topic` channels.

use super::*;

const COPY: &str = "plant.out.devices.copied";

fn pull(node: &Node, options: Value) -> Vec<Value> {
    list(&node.post("/api/v1/queues/work/pull", options).expect(200)["messages"]).to_vec()
}

fn numbers(messages: &[Value]) -> Value {
    each(messages, "/notification/events/0/payload/n")
}

#[test]
fn a_message_comes_again_until_it_is_acknowledged_and_holds_back_only_its_entity() {
    let mut node = plant("", "key: {field: device}");
    subscribe(&node, "work", "");
    write(&node, [("d1", 0), ("d1", 1), ("d2", 2)].map(|(device, n)| json!({"device": device, "n": n})));
    assert_eq!(numbers(&pull(&node, json!({"max": 1, "wait": "25s", "lease": "1h"}))), json!([0]));
    assert_eq!(numbers(&pull(&node, json!({"lease": "50ms"}))), json!([2]));
    let again = pull(&node, json!({"wait": "25s"}));
    assert_eq!(numbers(&again), json!([2]));
    for expected in [1, 0] {
        let answer = node.post("/api/v1/queues/work/ack", json!({"receipts": each(&again, "/receipt")})).expect(200);
        assert_eq!(answer["acknowledged"], expected);
    }
    node.kill();
    node.start();
    assert_eq!(numbers(&pull(&node, json!({}))), json!([0, 1]));
}

#[test]
fn a_topic_channel_forwards_under_the_targets_contract_and_refuses_a_cycle() {
    let node = plant("", "key: {field: device}");
    node.apply(&topic(COPY, "").replace("type: object", "type: object, required: [n]")).expect(200);
    subscribe_with(&node, "copy", &format!("topic: {COPY}"), "fields: [n]");
    write(&node, [json!({"device": "d1", "n": 1}), json!({"device": "d1"}), json!({"device": "d1", "n": 2})]);
    settle(&node, "copy");
    let copies = node.records(COPY);
    assert_eq!(
        (each(&copies, "/value/payload"), each(&copies, "/key")),
        (json!([{"n": 1}, {"n": 2}]), json!(["d1", "d1"]))
    );
    assert!(dead_letters(&node, 1)[0]["reason"].as_str().unwrap().contains("contract"));

    let refusal =
        node.apply(&format!("subscriptions: [{{name: back, owner: ops, topic: {COPY}, channels: [topic: {TOPIC}]}}]"));
    assert_eq!(refusal.expect(422)["code"], "invalid_catalog");
}

#[test]
fn changes_that_are_forwarded_can_be_subscribed_to_again() {
    let node = plant("", "format: debezium");
    node.apply(&topic(COPY, CHANGES)).expect(200);
    node.apply(&subscription("second", "queue: second", "").replace(TOPIC, COPY)).expect(200);
    subscribe_with(&node, "first", &format!("topic: {COPY}"), "");
    write(&node, [json!({"op": "u", "before": {"id": 1, "status": "on"}, "after": {"id": 1, "status": "off"}})]);
    assert_eq!(each(&events_in(&released(&node, "second")), "/old_values"), json!([{"status": "on"}]));
}
