//! Real Kafka with TLS, SCRAM and access lists.

use crate::{
    drain, expect_attention, first_occurrences, send,
    support::{Kafka, Node, eventually, until},
    traffic::{CATALOG, DIRECT},
};

fn settings(kafka: &Kafka, password: &str) -> String {
    format!(
        r#"{}[kafka.properties]
"security.protocol" = "SASL_SSL"
"ssl.ca.location" = "{}"
"sasl.mechanism" = "SCRAM-SHA-512"
"sasl.username" = "waybill"
"sasl.password" = "{password}"
[outbox]
retry_every = "1s""#,
        kafka.settings(),
        kafka.path("ca.pem").display()
    )
}

#[test]
#[ignore = "needs real Kafka"]
fn a_wrong_password_or_a_revoked_permission_is_shown_and_loses_nothing() {
    let kafka = Kafka::formatted(1, true);
    kafka.start(None);
    let rights = |words: &str| kafka.tool(&words.split(' ').collect::<Vec<_>>());
    rights("acls --add --allow-principal User:waybill --operation All --topic test. --resource-pattern-type prefixed");

    let mut node = Node::serving(&settings(&kafka, "wrong-secret"), CATALOG);
    (0..10).for_each(|number| assert_eq!(send(&node, number).expect(202)["status"], "queued"));
    expect_attention(&node, "authentication");
    assert!(!format!("{}{}", node.status(), node.log()).contains("wrong-secret"));
    node.stop();
    node.configure(&settings(&kafka, "waybill-secret"));
    node.start();
    drain(&node);

    let mut next = 10;
    let mut send_until = |status: &str| {
        until(status, || {
            next += 1;
            send(&node, next - 1).expect(202)["status"] == status
        });
    };
    send_until("published");
    let denial = format!("--deny-principal User:waybill --operation Write --topic {DIRECT}");
    rights(&format!("acls --add {denial}"));
    (0..10).for_each(|_| send_until("queued"));
    expect_attention(&node, "authorization failed");
    assert_eq!(node.post("/in/stored", r#"{"key":1}"#).status, 202);
    rights(&format!("acls --remove --force {denial}"));
    send_until("published");
    drain(&node);

    let records = eventually("the topic to be read", || {
        let mut answer = node.get(&format!("/api/v1/topics/{DIRECT}/records?limit=10000"));
        answer.json["records"].as_array_mut().map(std::mem::take)
    });
    assert_eq!(first_occurrences(records.into_iter().map(|record| record["value"].clone())), Vec::from_iter(0..next));
    assert_eq!(node.status()["dead_letters"], 0);
}
