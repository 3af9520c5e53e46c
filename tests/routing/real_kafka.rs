//! What only Apache Kafka itself can show.

use std::process::Command;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::{
    CATALOG, NDJSON, load, numbers,
    public_sets::cases,
    send,
    support::{Kafka, Node, Ran, until},
    until_drained, until_kafka_is,
};

type Step<'a> = &'a dyn Fn();

#[test]
#[ignore = "needs real Kafka, kcat and the public test sets"]
fn real_kafka_gets_every_accepted_event_where_java_would_put_it() {
    let kafka = Kafka::formatted(1, false);
    let mut node =
        Node::serving(&format!("{}[outbox]\nretry_every = \"1s\"\nmax_retries = 2", kafka.settings()), CATALOG);
    outages_and_crashes_under_load_lose_and_reorder_nothing(&kafka, &mut node);
    kcat_finds_the_payloads_text_on_javas_partition(&kafka, &node);
    a_record_over_the_topics_size_limit_goes_to_the_dlt_and_holds_up_nothing(&kafka, &node);
}

fn outages_and_crashes_under_load_lose_and_reorder_nothing(kafka: &Kafka, node: &mut Node) {
    let accepted = load::during(node, |node, load| {
        // The first boot was with Kafka down, so the topic is made only now.
        load.wait_for(200);
        kafka.start(None);
        let outages: [(Step<'_>, Step<'_>); 2] = [
            (&|| kafka.signal(1, Signal::STOP), &|| kafka.signal(1, Signal::CONT)),
            (&|| kafka.stop(), &|| kafka.start(None)),
        ];
        for (begin, end) in outages {
            until("direct sending", || load.is_published());
            load.wait_for(200);
            begin();
            load.wait_for(200);
            node.kill();
            node.start();
            load.wait_for(200);
            end();
        }
        until("direct sending", || load.is_published());
    });
    load::assert_all_arrived(node, &kafka.brokers(), &accepted);
}

fn add_topic(node: &Node, name: &str, more: Value) {
    let mut topic = json!({"name": name, "owner": "o", "retention": "1d", "schema": {}, "key": {"field": "key"}});
    topic.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    let route = json!({"name": name, "owner": "o", "context": name, "topic": name});
    node.apply(&json!({"topics": [topic], "routes": [route]}).to_string()).expect(200);
}

fn kcat_finds_the_payloads_text_on_javas_partition(kafka: &Kafka, node: &Node) {
    let vectors: Vec<_> =
        cases("kafka-murmur2/vectors.json").into_iter().filter(|vector| vector["key"] != "").collect();
    let payload = |vector: &Value| format!(r#"{{"key": {}, "big":9223372036854775809,"price":1.10}}"#, vector["key"]);
    assert_eq!(vectors.len(), 19);
    until_kafka_is(node, "up");
    for partitions in [3, 7, 12, 17] {
        let (topic, local) = (format!("shop.in.keys.over{partitions}"), format!("shop.in.keys.local{partitions}"));
        for (name, storage) in [(&topic, "kafka"), (&local, "local")] {
            add_topic(node, name, json!({"partitions": partitions, "storage": storage}));
            vectors.iter().for_each(|vector| drop(node.post(&format!("/in/{name}"), payload(vector)).expect(202)));
        }
        until_drained(node);
        let arguments = ["-C", "-e", "-q", "-b", &kafka.brokers(), "-t", &topic, "-f", "%p %k %s\n"];
        let printed = Ran::from(Command::new("kcat").args(arguments).output().unwrap()).succeeded().stdout;
        let kept = node.records(&local);
        assert_eq!((printed.lines().count(), node.records(&topic).len()), (19, 19));
        for vector in &vectors {
            let partition = &vector["partition"][partitions.to_string()];
            let start = format!("{partition} {} {{\"consumerId\":\"admin\"", vector["key"].as_str().unwrap());
            let end = format!("\"payload\":{}}}", payload(vector));
            assert!(printed.lines().any(|line| line.starts_with(&start) && line.ends_with(&end)), "{start}\n{printed}");
            assert!(kept.iter().any(|record| record["key"] == vector["key"] && record["partition"] == *partition));
        }
    }
}

fn a_record_over_the_topics_size_limit_goes_to_the_dlt_and_holds_up_nothing(kafka: &Kafka, node: &Node) {
    let (topic, dlt) = ("shop.in.notes.small", "shop.in.notes.small.dlt");
    add_topic(node, topic, json!({"config": {"max.message.bytes": 5000}, "dlt_topic": dlt}));
    let line = |n| format!("{}\n", json!({"key": "a", "n": n, "pad": "x".repeat(if n == 7 { 9000 } else { 900 })}));
    send(node, &format!("/in/{topic}"), &[NDJSON], (0..40).map(line).collect::<String>()).expect(202);
    until("the dead-letter topic to have it", || numbers(&kafka.brokers(), dlt) == [7]);
    until_drained(node);
    assert_eq!(numbers(&kafka.brokers(), topic), Vec::from_iter((0..40).filter(|n| *n != 7)));
}
