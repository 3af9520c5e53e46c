//! What systemd hears from Waybill, and what Waybill takes from systemd.

use std::{fs, os::unix::net::UnixDatagram, process::Command, time::Duration};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::{
    run,
    support::{MockKafka, Node, repository, until},
};

const TOPIC: &str = "shop.in.orders.created";
const CATALOG: &str = "
topics: [{name: shop.in.orders.created, owner: checkout, retention: 1d, schema: {type: object}}]
routes: [{name: orders, owner: checkout, context: /orders, topic: shop.in.orders.created}]
";

struct NotifySocket(UnixDatagram);

impl NotifySocket {
    fn of(node: &mut Node) -> Self {
        let socket = UnixDatagram::bind(node.path("notify")).unwrap();
        socket.set_read_timeout(Some(Duration::from_secs(90))).unwrap();
        node.environment.push(("NOTIFY_SOCKET".into(), node.path("notify").display().to_string()));
        Self(socket)
    }

    fn next(&self) -> String {
        let mut message = [0; 256];
        let length = self.0.recv(&mut message).expect("a message for systemd");
        String::from_utf8_lossy(&message[..length]).trim().into()
    }
}

#[test]
fn systemd_hears_of_readiness_reloads_and_the_stop() {
    let mut node = Node::new("catalog = 'catalog.yaml'");
    let systemd = NotifySocket::of(&mut node);
    node.write("catalog.yaml", CATALOG);
    node.start();
    assert_eq!(systemd.next(), "READY=1");
    node.post("/in/orders", "{}").expect(202);

    // A refused file ends the reload too, and leaves the last good catalog.
    for catalog in [&CATALOG.replace("/orders", "/sales"), "routes: [{"] {
        node.write("catalog.yaml", catalog);
        node.signal(Signal::HUP);
        assert!(systemd.next().starts_with("RELOADING=1\nMONOTONIC_USEC="));
        assert_eq!(systemd.next(), "READY=1");
        node.post("/in/sales", "{}").expect(202);
    }

    node.stop();
    assert_eq!(systemd.next(), "STOPPING=1");
}

#[test]
fn a_start_that_fails_never_reports_readiness() {
    let mut node = Node::new("");
    node.start();
    node.stop();
    let systemd = NotifySocket::of(&mut node);
    fs::remove_file(node.path("data/master.key")).unwrap();
    assert!(node.cli(&["serve"]).failed().stderr.contains("put the key back"));
    systemd.0.set_nonblocking(true).unwrap();
    assert_eq!(systemd.0.recv(&mut [0; 256]).unwrap_err().kind(), std::io::ErrorKind::WouldBlock);
}

#[test]
fn the_watchdog_is_fed_while_kafka_is_away() {
    let kafka = MockKafka::with_topics(&[]);
    kafka.0.broker_down(1).unwrap();
    let mut node = Node::new(&kafka.settings());
    let systemd = NotifySocket::of(&mut node);
    node.environment.push(("WATCHDOG_USEC".into(), "600000".into()));
    node.start();

    until("readiness", || systemd.next() == "READY=1");
    assert_eq!(node.get("/readyz").status, 200);
    assert_eq!([(); 3].map(|()| systemd.next()), ["WATCHDOG=1"; 3]);
}

#[test]
fn a_key_that_is_a_credential_is_not_copied_to_the_data() {
    let mut node = Node::new("");
    node.write("credentials/master.key", &"5a".repeat(32));
    node.environment.push(("CREDENTIALS_DIRECTORY".into(), node.path("credentials").display().to_string()));
    node.start();
    node.apply(CATALOG).expect(200);
    node.post("/in/orders", json!({"n": 1})).expect(202);
    node.stop();
    node.start();
    assert_eq!(node.records(TOPIC)[0]["value"]["payload"], json!({"n": 1}));
    node.stop();

    node.environment.clear();
    assert!(node.cli(&["serve"]).failed().stderr.contains("master.key is missing"));
    assert!(!node.path("data/master.key").exists());
}

#[test]
fn logs_can_be_json_lines() {
    let mut node = Node::serving("log = {format = 'json', level = 'debug'}", CATALOG);
    node.post("/in/orders", json!({"card": "private-text"})).expect(202);
    node.stop();
    let lines: Vec<Value> = node.log().lines().map(|line| serde_json::from_str(line).expect(line)).collect();
    assert!(lines.iter().all(|line| ["timestamp", "level", "message"].iter().all(|name| line[name].is_string())));
    let change = lines.iter().find(|line| line["message"] == "the catalog changed").unwrap();
    assert_eq!((&change["revision"], &change["author"]), (&json!(1), &json!("admin")));
    assert!(!node.log().contains("private-text") && !node.log().contains(&node.admin_token));
}

#[test]
#[ignore = "needs systemd-analyze"]
fn the_unit_is_rated_2_or_better() {
    // The threshold is in tenths.
    let mut analyze = Command::new("systemd-analyze");
    analyze.args(["security", "--offline=true", "--threshold=20"]).arg(repository().join("packaging/waybill.service"));
    assert!(run(&mut analyze).succeeded().stdout.contains("Overall exposure level"));
}
