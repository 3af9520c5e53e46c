//! PagerDuty, DingTalk and Slack, on mocks that hold Waybill to each service's documented limits.

use std::{
    collections::{HashMap, VecDeque},
    time::{Duration, Instant},
};

use base64::{Engine, prelude::BASE64_STANDARD};

use super::{
    support::{Received, Receiver, Reply, hex_hmac},
    *,
};

const ROUTING_KEY: &str = "0123456789abcdef0123456789abcdef";
const ROBOT_SECRET: &str = "SECexample";

/// Tells whether a request is one too many for a sliding period.
fn limit(count: usize, period: Duration) -> impl FnMut(&Received) -> bool {
    let mut arrivals = VecDeque::<Instant>::new();
    move |request| {
        arrivals.retain(|at| request.at - *at < period);
        arrivals.push_back(request.at);
        arrivals.len() > count
    }
}

fn characters(value: &Value) -> usize {
    value.as_str().map_or(0, |text| text.chars().count())
}

pub fn pagerduty() -> (Receiver, String) {
    let mut is_too_fast = limit(120, Duration::from_secs(60));
    let mock = Receiver::answering(move |request| {
        let (event, payload) = (&request.json, &request.json["payload"]);
        let is_trigger = event["event_action"] == "trigger"
            && (1..=1024).contains(&characters(&payload["summary"]))
            && characters(&payload["source"]) > 0
            && ["critical", "error", "warning", "info"].iter().any(|severity| payload["severity"] == *severity);
        let is_valid = event["routing_key"] == ROUTING_KEY
            && (1..=255).contains(&characters(&event["dedup_key"]))
            && request.text.len() <= 512_000
            && (is_trigger || event["event_action"] == "resolve");
        Reply::Status(if is_too_fast(request) {
            429
        } else if is_valid {
            202
        } else {
            400
        })
    });
    let channel = format!("pagerduty: {{service_key: {ROUTING_KEY}, url: '{}/v2/enqueue'}}", mock.url);
    (mock, channel)
}

fn errcode(code: i64) -> Reply {
    Reply::Full(200, Vec::new(), json!({"errcode": code, "errmsg": ""}).to_string())
}

pub fn dingtalk() -> (Receiver, String) {
    let mut is_too_fast = limit(20, Duration::from_secs(60));
    let mock = Receiver::answering(move |request| {
        let query: HashMap<_, _> = form_urlencoded::parse(request.path.split_once('?').unwrap().1.as_bytes()).collect();
        let sign = hex::decode(hex_hmac(ROBOT_SECRET, &format!("{}\n{ROBOT_SECRET}", query["timestamp"]))).unwrap();
        let age_ms = jiff::Timestamp::now().as_millisecond() - query["timestamp"].parse::<i64>().unwrap();
        errcode(match () {
            () if query["access_token"] != "robot" => 300_005,
            () if query["sign"] != BASE64_STANDARD.encode(sign) || age_ms.abs() > 3_600_000 => 310_000,
            () if is_too_fast(request) => 410_100,
            () if request.text.len() > 20_000 => 460_101,
            () if request.json["msgtype"] != "text" || characters(&request.json["text"]["content"]) == 0 => 400_105,
            () => 0,
        })
    });
    let channel =
        format!("dingtalk: {{robot_url: '{}/robot/send?access_token=robot', secret: {ROBOT_SECRET}}}", mock.url);
    (mock, channel)
}

pub fn slack() -> (Receiver, String) {
    // One a second, with short bursts tolerated.
    let mut is_too_fast = limit(4, Duration::from_secs(2));
    let mock = Receiver::answering(move |request| {
        let is_valid = (1..=40_000).contains(&characters(&request.json["text"]))
            && list(&request.json["blocks"])
                .iter()
                .all(|block| (1..=3000).contains(&characters(&block["text"]["text"])));
        match (is_too_fast(request), is_valid) {
            (true, _) => Reply::Full(429, vec![("retry-after", "1".into())], "rate_limited".into()),
            (_, true) => Reply::Full(200, Vec::new(), "ok".into()),
            (_, false) => Reply::Full(400, Vec::new(), "invalid_payload".into()),
        }
    });
    let channel = format!("slack: {{url: '{}/services/T/B/X'}}", mock.url);
    (mock, channel)
}

/// All that a mock got, which must be only requests that it accepted.
#[track_caller]
fn bodies(node: &Node, mock: &Receiver) -> Vec<Value> {
    dead_letters(node, 0);
    assert_eq!(mock.requests().len(), mock.accepted().len());
    mock.requests().into_iter().map(|request| request.json).collect()
}

fn lines(bodies: &[Value], pointer: &str) -> Vec<String> {
    list(&each(bodies, pointer)).iter().flat_map(|text| text.as_str().unwrap().lines().map(String::from)).collect()
}

#[test]
fn a_cpu_over_90_pages_once_in_a_15_minute_cooldown_and_resolves() {
    let (node, (pager, channel)) = (plant("", CHANGES), pagerduty());
    let filter =
        "{event_type: METRIC_THRESHOLD, entity_type: Server, metric_name: cpu, threshold: {operator: '>', value: 90}}";
    let options = format!("filters: [{filter}], cooldown_minutes: 15, message: '{{entity_id}} is at {{metric_value}}'");
    subscribe_with(&node, "hot", &channel, &options);
    for value in [50, 95, 97, 99, 60, 93, 40] {
        write(&node, [cpu("s1", value)]);
    }
    settle(&node, "hot");
    let events = bodies(&node, &pager);
    assert_eq!(each(&events, "/event_action"), json!(["trigger", "resolve"]));
    assert_eq!(
        (&events[0]["dedup_key"], &events[0]["payload"]["summary"]),
        (&events[1]["dedup_key"], &json!("s1 is at 95"))
    );
}

#[test]
fn pagerduty_gets_events_within_its_sizes_and_no_more_than_120_a_minute() {
    let (node, (pager, channel)) = (plant("", PLAIN), pagerduty());
    subscribe_with(&node, "page", &channel, "message: '{text}'");
    write(&node, [json!({"text": "é".repeat(300_000)})]);
    settle(&node, "page");
    write(&node, [json!({"text": ""})]);
    settle(&node, "page");
    write(&node, (0..130).map(|number| json!({"text": number})));
    catch_up(&node, "page");
    until("a minute's worth", || status_of(&node, "page")["waiting"].as_u64() <= Some(12));
    assert!(bodies(&node, &pager).len() >= 120);
}

#[test]
fn twenty_five_alerts_from_two_subscriptions_reach_one_robot_within_its_rate() {
    let (node, (robot, channel)) = (plant("", PLAIN), dingtalk());
    for name in ["a", "b"] {
        subscribe_with(&node, name, &channel, &format!("message: '{name}{{n}}'"));
    }
    (0..25).for_each(|number| write(&node, numbered(number..number + 1)));
    ["a", "b"].iter().for_each(|name| settle(&node, name));
    let mut lines = lines(&bodies(&node, &robot), "/text/content");
    lines.sort_by_key(|line| line.starts_with('b'));
    assert_eq!(lines, Vec::from_iter(["a", "b"].iter().flat_map(|name| (0..25).map(move |n| format!("{name}{n}")))));
}

#[test]
fn dingtalk_text_is_trimmed_by_bytes() {
    let (node, (robot, channel)) = (plant("", PLAIN), dingtalk());
    subscribe_with(&node, "robot", &channel, "message: '{text}'");
    write(&node, [json!({"text": "告警\"".repeat(5000)})]);
    settle(&node, "robot");
    assert!(lines(&bodies(&node, &robot), "/text/content")[0].ends_with('…'));
}

#[test]
fn dingtalks_errcode_decides_though_the_status_is_200() {
    let node = plant("", PLAIN);
    let _robots = [("busy", -1), ("blocked", 410_100), ("misconfigured", 310_000)].map(|(name, code)| {
        let (robot, channel) = dingtalk();
        let mut codes = [code].into_iter();
        robot.answer(move |_| errcode(codes.next().unwrap_or(0)));
        subscribe_with(&node, name, &channel, "");
        robot
    });
    write(&node, numbered(0..1));
    settle(&node, "busy");
    let letters = dead_letters(&node, 1);
    assert_eq!(
        (&letters[0]["source"], &letters[0]["reason"]),
        (&json!("misconfigured"), &json!("DingTalk answered errcode 310000"))
    );
    let retry_at = eventually("the block", || {
        status_of(&node, "blocked")["deliveries"][0]["next_retry_at"].as_str()?.parse::<jiff::Timestamp>().ok()
    });
    assert!(retry_at.duration_since(jiff::Timestamp::now()).as_secs() > 300);
}

#[test]
fn a_digest_too_long_for_one_chat_message_loses_no_line() {
    let (node, (chat, channel)) = (plant("", PLAIN), slack());
    subscribe_with(
        &node,
        "chat",
        &channel,
        "debounce: 100ms, message: 'Sensor {n} in the north hall has stopped reporting'",
    );
    write(&node, numbered(0..100));
    until("the last line", || chat.requests().iter().any(|request| request.text.contains("Sensor 99 ")));
    let expected = Vec::from_iter((0..100).map(|n| format!("Sensor {n} in the north hall has stopped reporting")));
    assert_eq!(lines(&bodies(&node, &chat), "/blocks/0/text/text"), expected);
}

#[test]
fn slack_is_paced_cannot_be_made_to_ping_and_its_refusals_are_dead_letters() {
    let (node, (chat, channel)) = (plant("", PLAIN), slack());
    subscribe_with(&node, "chat", &channel, "message: '{text}'");
    (0..20).for_each(|_| write(&node, [json!({"text": "<!channel> & co"})]));
    write(&node, [json!({"text": "x".repeat(50_000)})]);
    settle(&node, "chat");
    let lines = lines(&bodies(&node, &chat), "/text");
    assert_eq!((&lines[..20], lines.len()), (&vec!["&lt;!channel&gt; &amp; co".to_owned(); 20][..], 21));

    chat.answer(|_| Reply::Full(410, Vec::new(), "channel_is_archived".into()));
    write(&node, [json!({"text": "anyone?"})]);
    assert!(dead_letters(&node, 1)[0]["reason"].as_str().unwrap().contains("410"));
}
