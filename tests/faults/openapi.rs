//! Generated requests for the operations in the OpenAPI document.

use std::process::Command;

use crate::{
    support::{Node, Ran},
    traffic::{CATALOG, DIRECT},
};

/// These could store a generated address. They get a node of their own, where no event ever makes it dial one.
const STORES_ADDRESSES: &str = "^put_(subscriptions|routes)_name$";

fn try_operations(node: &Node, selection: [&str; 2]) {
    let mut command = Command::new("python3");
    command.current_dir(node.path("")).env("NO_PROXY", "*").args(["-m", "schemathesis.cli", "run"]);
    command.arg(format!("{}/api/v1/openapi.json", node.url)).args(selection);
    command.args(["--header", &format!("Authorization: Bearer {}", node.admin_token)]);
    command.args("--checks not_a_server_error --phases coverage,fuzzing --max-examples 10 --seed 1".split(' '));
    command.args("--max-redirects 0 --suppress-health-check all --request-timeout 60 --no-color".split(' '));
    let ran = Ran::from(command.output().unwrap());
    println!("{}", ran.stdout);
    assert!(ran.succeeded().stdout.contains("generated"));
    assert!(!node.log().contains("panicked"));
}

/// Left out are `apply`, which could store an address and cause an event at once, and what waits by design.
#[test]
#[ignore = "needs Python with tests/requirements.txt"]
fn no_generated_request_causes_a_server_error_or_a_panic() {
    let subscription =
        format!("subscriptions: [{{name: '0', owner: test, topic: {DIRECT}, channels: [{{queue: '0'}}]}}]");
    let left_out = format!("{STORES_ADDRESSES}|^post_apply$|^get_rooms_room$");
    try_operations(
        &Node::serving("", &format!("{CATALOG}{subscription}")),
        ["--exclude-operation-id-regex", &left_out],
    );
    try_operations(&Node::serving("", CATALOG), ["--include-operation-id-regex", STORES_ADDRESSES]);
}
