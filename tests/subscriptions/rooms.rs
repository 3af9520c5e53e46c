use std::{
    io::{BufRead, BufReader},
    net::TcpStream,
    time::Duration,
};

use reqwest::{Method, blocking::Response};
use tungstenite::{Message, WebSocket, client::IntoClientRequest};

use super::{support::Answer, *};

/// A client of server-sent events, which keeps the last id as a browser does.
pub struct Events {
    stream: BufReader<Response>,
    last_id: String,
}

impl Events {
    pub fn join(node: &Node, room: &str, last_id: Option<&str>) -> Self {
        let request = node.request(Method::GET, &format!("/rooms/{room}"));
        Self::of(last_id.into_iter().fold(request, |request, id| request.header("last-event-id", id)).send().unwrap())
    }

    fn of(response: Response) -> Self {
        assert_eq!(
            (response.status().as_u16(), &response.headers()["content-type"]),
            (200, &"text/event-stream".parse().unwrap())
        );
        let mut events = Self { stream: BufReader::new(response), last_id: String::new() };
        assert_eq!(events.block(), Some(Value::Null), "the first block only gives the client its place");
        events
    }

    /// A block's data, or `None` at the end of the stream.
    fn block(&mut self) -> Option<Value> {
        let mut data = Value::Null;
        for line in (&mut self.stream).lines() {
            match line.ok()?.split_once(':') {
                None => return Some(data),
                Some(("id", id)) => self.last_id = id.trim().into(),
                Some(("data", text)) => data = serde_json::from_str(text).unwrap(),
                Some(_) => {}
            }
        }
        None
    }

    pub fn next(&mut self) -> Value {
        eventually("a message", || Some(self.block().expect("the stream ended")).filter(|data| !data.is_null()))
    }
}

struct Socket(WebSocket<TcpStream>);

impl Socket {
    fn join(node: &Node, path: &str) -> Self {
        let mut request = format!("ws://127.0.0.1:{}{path}", node.port()).into_client_request().unwrap();
        if !path.contains("ticket=") {
            request.headers_mut().insert("authorization", format!("Bearer {}", node.admin_token).parse().unwrap());
        }
        let stream = TcpStream::connect(("127.0.0.1", node.port())).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(90))).unwrap();
        Self(tungstenite::client(request, stream).unwrap().0)
    }

    fn next(&mut self) -> Value {
        let text = eventually("a message", || Some(self.0.read().unwrap()).filter(Message::is_text));
        serde_json::from_slice(&text.into_data()).unwrap()
    }
}

fn room(settings: &str) -> Node {
    let node = plant(settings, PLAIN);
    subscribe_with(&node, "live", "room: ops", "");
    node
}

fn number(notification: Value) -> u64 {
    notification["events"][0]["payload"]["n"].as_u64().unwrap_or_else(|| panic!("{notification}"))
}

#[test]
fn clients_that_keep_reconnecting_under_traffic_and_across_a_crash_miss_and_repeat_nothing() {
    let mut node = room("");
    let mut last_id = Events::join(&node, "ops", None).last_id;
    let mut cursor = last_id.clone();
    for first in [0, 200] {
        std::thread::scope(|scope| {
            scope.spawn(|| (first..first + 200).step_by(5).for_each(|from| write(&node, numbered(from..from + 5))));
            for from in (first..first + 200).step_by(8) {
                let mut events = Events::join(&node, "ops", Some(&last_id));
                let mut socket = Socket::join(&node, &format!("/rooms/ops?after={cursor}"));
                for expected in from..from + 8 {
                    let message = socket.next();
                    cursor = message["cursor"].as_str().unwrap().into();
                    assert_eq!((number(events.next()), number(message)), (expected, expected));
                }
                last_id = events.last_id;
            }
        });
        node.kill();
        node.start();
    }
}

#[test]
fn a_client_that_was_away_past_the_history_is_told_of_the_gap_also_after_a_restart() {
    let mut node = room("[rooms]\nhistory = 5\n[outbox]\nretry_every = \"1s\"");
    let away = Events::join(&node, "ops", None).last_id;
    // What reaches a room together is trimmed together.
    for number in 0..7 {
        write(&node, numbered(number..number + 1));
        catch_up(&node, "live");
    }
    until("the history to be trimmed", || Events::join(&node, "ops", Some(&away)).next()["gap"].is_object());
    node.stop();
    node.start();
    let (mut events, mut socket) =
        (Events::join(&node, "ops", Some(&away)), Socket::join(&node, &format!("/rooms/ops?after={away}")));
    assert_eq!([&events.next()["gap"], &socket.next()["gap"]], [&json!({"missed": 2}); 2]);
    (2..7).for_each(|expected| assert_eq!((number(events.next()), number(socket.next())), (expected, expected)));

    assert_eq!(Events::join(&node, "ops", Some("another-node-3")).next()["gap"], json!({"missed": null}));
}

#[test]
fn a_client_that_missed_nothing_gets_no_gap_when_the_history_has_aged_out() {
    let mut node = room("[rooms]\nkeep = \"100ms\"\n[outbox]\nretry_every = \"1s\"");
    let start = Events::join(&node, "ops", None).last_id;
    write(&node, numbered(0..1));
    catch_up(&node, "live");
    let last_id = Events::join(&node, "ops", None).last_id;
    until("the history to age out", || Events::join(&node, "ops", Some(&start)).next()["gap"].is_object());
    node.stop();
    node.configure("");
    node.start();
    let mut events = Events::join(&node, "ops", Some(&last_id));
    write(&node, numbered(1..2));
    assert_eq!(number(events.next()), 1);
}

#[test]
fn a_ticket_opens_one_room_from_when_it_was_made_until_its_token_is_revoked() {
    let mut node = room("");
    let token = node.token(json!({"name": "wall", "role": "subscribe", "rooms": ["ops"]}));
    let ticket_to =
        |node: &Node, room| Answer::to(node.request_as(&token, Method::POST, &format!("/api/v1/rooms/{room}/tickets")));
    ticket_to(&node, "board").expect(403);
    let path = ticket_to(&node, "ops").expect(200)["url"].as_str().unwrap().to_owned();
    write(&node, numbered(0..1));
    node.stop();
    node.start();
    let open = |path: &str| node.http.get(format!("{}{path}", node.url)).send().unwrap();
    let (mut events, mut socket) = (Events::of(open(&path)), Socket::join(&node, &path));
    assert_eq!((number(events.next()), number(socket.next())), (0, 0));
    assert_eq!([open(&path.replace("/ops?", "/board?")).status(), open("/rooms/ops").status()], [401, 401]);

    node.cli(&["token", "revoke", "wall"]).succeeded();
    write(&node, numbered(1..2));
    assert_eq!(std::iter::from_fn(|| events.block()).find(|data| !data.is_null()), None);
    assert_eq!(open(&path).status(), 401);
}

#[test]
fn a_client_that_stops_reading_slows_nobody_and_is_dropped() {
    let node = room("[limits]\nrequest_time = \"3s\"");
    let (_stuck, mut reading) = (Socket::join(&node, "/rooms/ops"), Socket::join(&node, "/rooms/ops"));
    for expected in 0..24 {
        write(&node, [json!({"n": expected, "padding": "x".repeat(300_000)})]);
        assert_eq!(number(reading.next()), expected);
    }
    until("the stuck client to be dropped", || node.status()["rooms"]["listeners"] == 1);
}

#[test]
fn a_socket_answers_pings_and_the_close_and_a_payloads_text_is_kept() {
    let node = room("");
    let (mut events, mut socket) = (Events::join(&node, "ops", None), Socket::join(&node, "/rooms/ops"));
    node.post(&format!("/api/v1/topics/{TOPIC}/records"), "{\"value\": {\"n\":\r\n 1, \"price\": 1.10}}").expect(202);
    assert_eq!(number(events.next()), 1);
    assert!(socket.0.read().unwrap().to_text().unwrap().contains("\"price\": 1.10"));
    socket.0.send(Message::Ping("there?".into())).unwrap();
    until("the pong", || socket.0.read().unwrap() == Message::Pong("there?".into()));
    socket.0.close(None).unwrap();
    until("the close", || socket.0.read().unwrap().is_close());
}
