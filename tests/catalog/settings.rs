//! `config.toml` and the variables that override it.

use crate::{
    SHOP, assert_says, revision,
    support::{Node, Ran},
};

#[test]
fn a_wrong_setting_stops_the_start_and_says_where_it_is_and_what_was_meant() {
    let cases: [(&str, &[&str]); 10] = [
        ("data_dir = \"\"", &["`data_dir` is empty"]),
        ("[outbox]\nmax_retrys = 3", &["config.toml:3", "did you mean `max_retries`?"]),
        ("[kafak]\nbrokers = \"x\"", &["did you mean `kafka`?"]),
        ("[outbox]\ncatalog = [\"x\"]", &["outbox.catalog"]),
        ("[outbox]\nretry_every = 5", &["outbox.retry_every", "with a unit"]),
        ("[outbox]\nkeep_delivered = \"3M\"", &["minutes or months"]),
        ("[outbox]\nmax_size = \"1,5GB\"", &["outbox.max_size", "1 MiB"]),
        ("[outbox]\nmax_size = 4", &["outbox.max_size", "at least"]),
        ("[outbox]\nmax_retries = -1", &["outbox.max_retries"]),
        ("[smtp]\npassword = s3cret", &["line 3"]),
    ];
    for (settings, says) in cases {
        let refused = Node::new(settings).cli(&["export", "catalog", "--catalog", "."]).failed().stderr;
        assert_says(&refused, says);
        assert!(!refused.contains("s3cret"), "{refused}");
    }
}

#[test]
fn variables_override_the_file_and_a_misspelt_one_is_an_error() {
    let mut node = Node::new("[outbox]\nmax_size = \"1GiB\"");
    let variables =
        [("WAYBILL_OUTBOX__MAX_SIZE", "2MiB"), ("WAYBILL_OUTBOX__MAX_RETRIES", "3"), ("WAYBILL_PORT", "tcp://x")];
    node.environment.extend(variables.map(|(name, value)| (name.into(), value.into())));
    let links = [("PORT", "tcp://x"), ("SERVICE_HOST", "x"), ("PORT_9092_TCP_PROTO", "tcp")];
    node.environment.extend(links.map(|(name, value)| (format!("WAYBILL_KAFKA_{name}"), value.into())));
    node.start();
    assert_eq!(node.status()["outbox"]["max_size"], 2 << 20);
    node.environment.push(("WAYBILL_OUTBOX__MAX_SIEZ".into(), "1".into()));
    assert_says(&node.cli(&["status"]).failed().stderr, &["WAYBILL_OUTBOX__MAX_SIEZ", "did you mean `max_size`?"]);
}

#[test]
fn paths_are_relative_to_the_file_and_commands_find_the_server_from_anywhere() {
    let mut node = Node::new("catalog = \"shop.yaml\"");
    node.write("shop.yaml", SHOP);
    node.start();
    assert_eq!(revision(&node), 1);
    let elsewhere = tempfile::tempdir().unwrap();
    let run = |command: &mut std::process::Command| Ran::from(command.current_dir(elsewhere.path()).output().unwrap());
    run(node.command().args(["check", "--config"]).args([node.path("config.toml"), node.path("shop.yaml")]))
        .succeeded();
    run(node.command().args(["status", "--config"]).arg(node.path("config.toml"))).succeeded();
    run(node.command().arg("status").env("WAYBILL_URL", &node.url).env("WAYBILL_TOKEN", &node.admin_token)).succeeded();
    assert_says(&run(node.command().arg("status").env("WAYBILL_URL", &node.url)).failed().stderr, &["WAYBILL_TOKEN"]);
}

#[test]
fn a_stored_route_keeps_running_when_the_limit_on_rules_is_lowered() {
    let mut node = Node::new("");
    node.start();
    let catalog = r#"
topics: [{name: a.in.b.c, owner: o, retention: 1d, schema: {}}]
routes: [{name: NAME, owner: o, context: /NAME, topic: a.in.b.c, when: {"!": {"!": {"!": {"!": {var: payload.a}}}}}}]"#;
    node.apply(&catalog.replace("NAME", "old")).expect(200);
    node.kill();
    node.environment.push(("WAYBILL_LIMITS__RULE_DEPTH".into(), "2".into()));
    node.start();
    node.post("/in/old", r#"{"a": 1}"#).expect(202);
    node.apply(&catalog.replace("NAME", "new")).expect(422);
}
