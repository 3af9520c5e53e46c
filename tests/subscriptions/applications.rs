//! What a `subscribe` token may do.

use reqwest::Method;

use super::{
    support::{Answer, Receiver},
    *,
};

fn call(node: &Node, token: &str, method: Method, path: &str, body: &Value) -> Answer {
    Answer::to(node.request_as(token, method, &format!("/api/v1/{path}")).json(body))
}

fn spec(channel: Value) -> Value {
    json!({"owner": "app", "topic": TOPIC, "channels": [channel]})
}

#[test]
fn an_application_makes_changes_and_removes_its_own_subscription_and_no_others() {
    let node = plant("", PLAIN);
    let [own, other] = ["own", "other"].map(|name| node.token(json!({"name": name, "role": "subscribe"})));
    let mut mine = spec(json!({"queue": "mine"}));
    call(&node, &own, Method::PUT, "subscriptions/mine", &mine).expect(200);
    mine["filters"] = json!([{"property_filter": {"n": 1}}]);
    call(&node, &own, Method::PUT, "subscriptions/mine", &mine).expect(200);
    write(&node, numbered(0..3));
    assert_eq!(each(&told(&node, "mine"), "/payload/n"), json!([1]));

    let calls = [
        (Method::GET, ""),
        (Method::GET, "/history"),
        (Method::PUT, ""),
        (Method::POST, "/pause"),
        (Method::POST, "/resume"),
        (Method::DELETE, ""),
    ];
    call(&node, &other, Method::POST, "subscriptions/mine/test", &mine).expect(403);
    assert_eq!(call(&node, &other, Method::GET, "subscriptions", &mine).expect(200)["total"], 0);
    for (method, action) in calls {
        let path = format!("subscriptions/mine{action}");
        call(&node, &other, method.clone(), &path, &mine).expect(403);
        call(&node, &own, method, &path, &mine).expect(200);
    }
    node.get("/api/v1/subscriptions/mine").expect(404);
}

#[test]
fn an_application_keeps_to_its_topics_and_queues_and_to_the_allowed_channels() {
    let receiver = Receiver::started();
    let node = plant(&format!("[channels]\nallow = [\"{}/apps/\"]", receiver.url), PLAIN);
    let token = node.token(json!({"name": "app", "role": "subscribe", "topics": [TOPIC], "rooms": ["app-*"]}));
    let put = |spec: Value| call(&node, &token, Method::PUT, "subscriptions/mine", &spec).status;
    let hook = |path: &str| spec(json!({"webhook": {"url": format!("{}{path}", receiver.url)}}));
    assert_eq!(
        [
            put(hook("/admin")),
            put(spec(json!({"queue": "theirs"}))),
            put(spec(json!({"email": {"to": "a@plant.example"}})))
        ],
        [403; 3]
    );
    assert_eq!(put(json!({"owner": "app", "channels": [{"room": "app-1"}]})), 403);
    assert_eq!([put(spec(json!({"queue": "app-1"}))), put(hook("/apps/1"))], [200; 2]);
    call(&node, &token, Method::POST, "queues/theirs/pull", &json!({})).expect(403);
    call(&node, &token, Method::POST, "queues/app-1/pull", &json!({})).expect(200);
}
