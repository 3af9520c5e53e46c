//! Requests that are too large, too deep or too slow are refused, while good traffic goes on.

use std::{
    io::{Read, Write},
    net::TcpStream,
    time::Duration,
};

use flate2::{Compression, write::GzEncoder};
use reqwest::Method;
use rustix::process::{Resource, Rlimit};

use crate::{
    ledger::Breaches,
    support::{Answer, MockKafka, Node, until},
    traffic::{CATALOG, DIRECT, PARTITIONS, STORED, Traffic},
};

const STALLED: usize = 5000;

fn connect(node: &Node, text: &str) -> TcpStream {
    let mut socket = TcpStream::connect(("127.0.0.1", node.port())).unwrap();
    socket.set_read_timeout(Some(Duration::from_secs(90))).unwrap();
    let _ = socket.write_all(text.as_bytes());
    socket
}

fn head(node: &Node, framing: &str) -> String {
    format!("POST /in/direct HTTP/1.1\r\nhost: test\r\nauthorization: Bearer {}\r\n{framing}\r\n\r\n", node.admin_token)
}

/// The answer's status, or nothing if the connection was closed without one.
fn status_on(mut socket: &TcpStream) -> Option<u16> {
    let mut line = [0; 12];
    match socket.read_exact(&mut line) {
        Ok(()) => str::from_utf8(&line[9..]).unwrap().parse().ok(),
        Err(error) if error.kind() == std::io::ErrorKind::WouldBlock => panic!("the connection was left open"),
        Err(_) => None,
    }
}

/// Keeps writing a piece until the node answers or hangs up.
fn status_while_sending(socket: TcpStream, piece: &[u8], pause: Duration) -> Option<u16> {
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while (&socket).write_all(piece).is_ok() {
                std::thread::sleep(pause);
            }
        });
        let status = status_on(&socket);
        let _ = socket.shutdown(std::net::Shutdown::Both);
        status
    })
}

fn eight_at_once(work: impl Fn() + Sync) {
    std::thread::scope(|scope| (0..8).for_each(|_| _ = scope.spawn(&work)));
}

fn gzip_bombs(node: &Node) {
    let mut packer = GzEncoder::new(Vec::new(), Compression::best());
    packer.write_all(&vec![b' '; 1 << 20]).unwrap();
    let gibibyte = packer.finish().unwrap().repeat(1024);
    eight_at_once(|| {
        let request = || node.request(Method::POST, "/in/direct").header("content-encoding", "gzip");
        until("a turn", || match Answer::to(request().body(gibibyte.clone())) {
            answer if answer.status == 503 => false,
            answer => answer.expect(413)["code"] == "too_large",
        });
    });
}

fn endless_and_slow_bodies(node: &Node) {
    let chunk = format!("10000\r\n{}\r\n", " ".repeat(0x10000));
    eight_at_once(|| {
        let socket = connect(node, &head(node, "transfer-encoding: chunked"));
        assert!(matches!(status_while_sending(socket, chunk.as_bytes(), Duration::ZERO), Some(413 | 408 | 503)));
    });
    assert_eq!(status_on(&connect(node, &head(node, "content-length: 1000000000000"))), Some(413));
    let slow = connect(node, &head(node, "content-length: 10000"));
    assert_eq!(status_while_sending(slow, b" ", Duration::from_millis(100)), Some(408));
}

fn alias_bombs_and_deep_nesting(node: &Node) {
    let level = |level: u32| format!("a{level}: &a{level} [{}]", vec![format!("*a{}", level - 1); 9].join(", "));
    let levels = (1..12).map(level).collect::<Vec<_>>().join(", ");
    node.apply(&format!("topics: [{{name: a.in.b.c, schema: {{a0: &a0 [x], {levels}}}}}]")).expect(422);
    let wide = format!("a: &a {}, b: [{}]", "x".repeat(100_000), vec!["*a"; 20_000].join(","));
    node.apply(&format!("topics: [{{name: a.in.b.c, schema: {{{wide}}}}}]")).expect(422);
    let deep = "[".repeat(200_000) + &"]".repeat(200_000);
    assert_eq!(node.post("/in/direct", format!(r#"{{"key":1,"deep":{deep}}}"#)).expect(400)["code"], "too_deep");
    node.apply(&format!("topics: {deep}")).expect(422);
    node.apply(&format!(r#"{{"routes": [{{"name": "deep", "when": {deep}}}]}}"#)).expect(422);
    let explained = node.post("/api/v1/explain", format!(r#"{{"context": "/direct", "payload": {deep}}}"#));
    assert_eq!(explained.expect(200)["accepted"], false);
}

/// Silent, or stopped in a long head, or stopped just short of a body's end.
fn stalled_connections(node: &Node, traffic: &Traffic) {
    assert_eq!(status_on(&connect(node, &format!("GET / HTTP/1.1\r\nx-long: {}", "x".repeat(17_000)))), Some(431));
    let starts = [
        String::new(),
        format!("POST /in/direct HTTP/1.1\r\nx-long: {}", "x".repeat(15_000)),
        head(node, "content-length: 16000") + &" ".repeat(15_999),
    ];
    let sockets: Vec<_> = starts.iter().cycle().take(STALLED).map(|start| connect(node, start)).collect();
    traffic.expect(&["published", "queued"]);
    sockets.iter().for_each(|socket| assert!(matches!(status_on(socket), None | Some(408 | 503))));
}

#[test]
fn bombs_endless_bodies_and_stalled_connections_are_refused_while_good_traffic_goes_on() {
    let files = rustix::process::getrlimit(Resource::Nofile);
    rustix::process::setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files }).unwrap();
    let kafka = MockKafka::with_topics(&[(DIRECT, PARTITIONS), (STORED, PARTITIONS)]);
    let node = Node::serving(&format!("{}[limits]\nrequest_time = \"4s\"", kafka.settings()), CATALOG);
    let traffic = Traffic::to(&node, 1, 100);
    let _readers = [DIRECT, STORED].map(|topic| traffic.read(&kafka.brokers(), topic));
    let stalled_connections = |node: &Node| stalled_connections(node, &traffic);
    let trials: [&dyn Fn(&Node); 4] =
        [&gzip_bombs, &endless_and_slow_bodies, &alias_bombs_and_deep_nesting, &stalled_connections];
    for trial in trials {
        trial(&node);
        traffic.expect(&["published", "queued"]);
        let status = std::fs::read_to_string(format!("/proc/{}/status", node.pid())).unwrap_or_default();
        status.lines().filter(|line| line.starts_with("VmHWM")).for_each(|peak| println!("{peak}"));
    }
    let _held = traffic.settle();
    let ledger = traffic.books.ledger.lock();
    assert_eq!((ledger.breaches(), ledger.refused), (Breaches::default(), 0));
}

#[test]
fn a_connection_past_the_limit_gets_503_until_another_one_closes() {
    let mut node = Node::new("[limits]\nconnections = 20\nrequest_time = \"10m\"");
    node.start();
    let health = || status_on(&connect(&node, "GET /healthz HTTP/1.1\r\nhost: test\r\n\r\n"));
    let held: Vec<_> = (0..20).map(|_| connect(&node, "")).collect();
    assert_eq!(status_on(&connect(&node, "")), Some(503));
    drop(held);
    until("a free place", || health() == Some(200));
}
