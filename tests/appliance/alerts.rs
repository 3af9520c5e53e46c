//! The shipped Prometheus rules.

use std::process::Command;

use crate::{
    manual::found,
    run, shipped,
    support::{Answer, MockKafka, Node, repository, until},
};

#[test]
fn alerts_use_only_metrics_that_a_node_serves() {
    let kafka = MockKafka::with_topics(&[]);
    let node = Node::serving(&kafka.settings(), "");
    // A counter appears when it first counts.
    Answer::to(node.request_as("unknown", reqwest::Method::POST, "/in/orders")).expect(401);
    for name in found(r"(waybill_[a-z_]+)", &shipped("packaging/alerts.yml")) {
        until(&name, || found(r"(?m)^(\w+)", &node.get("/metrics").text).contains(&name));
    }
}

#[test]
#[ignore = "needs promtool"]
fn alerts_fire_in_trouble_and_not_otherwise() {
    let mut promtool = Command::new("promtool");
    run(promtool.args(["test", "rules", "alerts.yml"]).current_dir(repository().join("tests/appliance"))).succeeded();
}
