//! Tokens, their roles and limits, TLS, and other sites' pages.

use openssl::{asn1::Asn1Time, hash::MessageDigest, pkey::PKey, rsa::Rsa, x509};
use reqwest::Method;
use serde_json::json;

use crate::{
    ORDERS, SHOP, assert_says,
    support::{Answer, Node},
};

/// What each role may call, written apart from the handlers. A `read` token sees no payload, token or backup.
fn may_call(role: &str, method: &str, path: &str) -> bool {
    let path = path.trim_start_matches("/api/v1");
    let is_under = |starts: &[&str]| starts.iter().any(|start| path.starts_with(start));
    let is_for_all = is_under(&["/explain", "/whoami", "/openapi.json", "/export/schema"]);
    match role {
        "send" => path.starts_with("/in/"),
        "read" => {
            is_for_all
                || (method == "get"
                    && !is_under(&["/tokens", "/backup", "/rooms", "/queues"])
                    && !path.ends_with("/records"))
        }
        _ => {
            is_for_all || is_under(&["/rooms", "/queues", "/subscriptions", "/consumers", "/apply", "/lineage/samples"])
        }
    }
}

#[test]
fn no_path_in_the_openapi_document_is_open_without_a_token_or_to_too_low_a_role() {
    let node = Node::serving("", SHOP);
    let tokens = ["send", "subscribe", "read"].map(|role| (role, node.token(json!({"name": role, "role": role}))));
    let (document, mut count) = (node.get("/api/v1/openapi.json").expect(200), 0);
    let parameter = regex::Regex::new(r"\{.*?\}").unwrap();
    for (path, item) in document["paths"].as_object().unwrap() {
        let url = format!("{}{}", node.url, parameter.replace_all(path, "7"));
        for method in item.as_object().unwrap().keys() {
            let request = || node.http.request(method.to_uppercase().parse().unwrap(), &url);
            for refused in
                [request(), request().bearer_auth("wb_unknown"), request().basic_auth(&node.admin_token, None::<&str>)]
            {
                assert_eq!(refused.send().unwrap().status(), 401, "{method} {path}");
            }
            for (role, token) in tokens.iter().filter(|(role, _)| !may_call(role, method, path)) {
                assert_eq!(request().bearer_auth(token).send().unwrap().status(), 403, "{role}: {method} {path}");
            }
            count += 1;
        }
    }
    assert!(count > 55, "{count}");
    assert_eq!(Answer::to(node.request_as(&tokens[0].1, Method::GET, "/api/v1/absent")).status, 403);
    for path in
        ["/api/v1/status", "/api/v1/topics", "/api/v1/outbox", "/api/v1/lineage/impact?field=amount", "/metrics"]
    {
        Answer::to(node.request_as(&tokens[2].1, Method::GET, path)).expect(200);
    }
}

#[test]
fn a_token_is_printed_once_names_its_caller_and_stops_at_once_when_revoked() {
    let mut node = Node::serving("", SHOP);
    let printed = node.cli(&["token", "create", "web-shop", "--role", "send"]).succeeded().stdout;
    let token = printed.strip_suffix('\n').unwrap();
    let send =
        |node: &Node| Answer::to(node.request_as(token, Method::POST, "/in/orders").body(r#"{"orderId":"a"}"#)).status;
    node.kill();
    node.start();
    assert_eq!((send(&node), node.records(ORDERS)[0]["value"]["consumerId"].as_str()), (202, Some("web-shop")));
    assert_says(&node.cli(&["token", "create", "web-shop", "--role", "read"]).failed().stderr, &["already"]);
    let with_prefix = node.cli(&["token", "create", "press", "--role", "send", "--context", "/in/orders"]);
    assert_says(&with_prefix.failed().stderr, &["without `/in`"]);
    let listed = node.cli(&["token", "list", "--json"]).succeeded().stdout;
    assert!(listed.contains("web-shop") && !listed.contains(token) && !node.log().contains(token));
    node.cli(&["token", "revoke", "web-shop"]).succeeded();
    assert_eq!(send(&node), 401);
    node.kill();
    node.start();
    assert_eq!(send(&node), 401);
    node.cli(&["token", "revoke", "admin"]).failed();
}

#[test]
fn a_limited_token_reaches_only_its_contexts_topics_or_rooms() {
    let more = "  - {name: more, owner: o, context: /orders2, topic: callback.out}";
    let node = Node::serving("", &format!("{SHOP}{more}"));
    let create =
        |arguments: &[&str]| node.cli(&[&["token", "create"], arguments].concat()).succeeded().stdout.trim().to_owned();
    let call = |token: &str, method, path: &str, body: &str| {
        Answer::to(node.request_as(token, method, path).body(body.to_owned()))
    };

    let till = create(&["till", "--role", "send", "--context", "/orders"]);
    let sent = ["/in/orders", "/in/orders2", "/in/absent"]
        .map(|path| call(&till, Method::POST, path, r#"{"orderId":"a"}"#).status);
    assert_eq!(sent, [202, 403, 403]);

    let auditor = create(&["auditor", "--role", "read", "--topic", "shop.*"]);
    let get = |path| call(&auditor, Method::GET, path, "");
    assert_eq!([get("/api/v1/topics").json["total"].take(), get("/api/v1/routes").json["total"].take()], [1, 1]);
    for path in
        ["/api/v1/topics/callback.out", "/api/v1/routes/more", "/api/v1/routes/more/history", "/api/v1/export/catalog"]
    {
        get(path).expect(403);
    }

    let app = create(&["app", "--role", "subscribe", "--topic", ORDERS, "--room", "mine"]);
    let subscribe = |token: &str, topic: &str, channel: &str| {
        call(
            token,
            Method::PUT,
            "/api/v1/subscriptions/s",
            &format!("{{owner: o, topic: {topic}, channels: [{channel}]}}"),
        )
        .status
    };
    assert_eq!(subscribe(&app, "callback.out", "room: mine"), 403);
    assert_eq!(subscribe(&app, ORDERS, "room: theirs"), 403);
    assert_eq!(subscribe(&app, ORDERS, "webhook: {url: 'https://example.com'}"), 403);
    assert_eq!(subscribe(&app, ORDERS, "room: mine"), 200);
    assert_eq!(subscribe(&create(&["rival", "--role", "subscribe"]), ORDERS, "room: mine"), 403);
    call(&app, Method::GET, "/rooms/theirs", "").expect(403);
    call(&app, Method::POST, "/api/v1/apply", SHOP).expect(403);
}

#[test]
fn only_the_listed_origins_may_call_from_a_page() {
    let node = Node::serving("cors_origins = [\"https://shop.example\"]", SHOP);
    let allowed = |origin: &str| {
        let preflight = node.http.request(Method::OPTIONS, format!("{}/in/orders", node.url)).header("origin", origin);
        let preflight = preflight.header("access-control-request-method", "POST");
        [preflight, node.request(Method::POST, "/in/orders").header("origin", origin)].map(|request| {
            Answer::to(request).headers.get("access-control-allow-origin").is_some_and(|found| found == origin)
        })
    };
    assert_eq!((allowed("https://shop.example"), allowed("https://other.example")), ([true; 2], [false; 2]));
}

#[test]
fn with_a_certificate_it_serves_https_only_and_the_commands_follow() {
    let (key, mut certificate) =
        (PKey::from_rsa(Rsa::generate(2048).unwrap()).unwrap(), x509::X509::builder().unwrap());
    let mut name = x509::X509Name::builder().unwrap();
    name.append_entry_by_text("CN", "waybill test").unwrap();
    let name = name.build();
    certificate
        .set_version(2)
        .and(certificate.set_subject_name(&name))
        .and(certificate.set_issuer_name(&name))
        .unwrap();
    let address =
        x509::extension::SubjectAlternativeName::new().ip("127.0.0.1").build(&certificate.x509v3_context(None, None));
    certificate.append_extension(address.unwrap()).and(certificate.set_pubkey(&key)).unwrap();
    certificate
        .set_not_before(&Asn1Time::from_unix(0).unwrap())
        .and(certificate.set_not_after(&Asn1Time::days_from_now(2).unwrap()))
        .unwrap();
    certificate.sign(&key, MessageDigest::sha256()).unwrap();
    let certificate = certificate.build().to_pem().unwrap();

    let mut node = Node::new("[tls]\ncert = \"cert.pem\"\nkey = \"key.pem\"");
    assert_says(&node.cli(&["serve"]).failed().stderr, &[".pem"]);
    std::fs::write(node.path("cert.pem"), &certificate).unwrap();
    // The older of the two forms that keys come in.
    std::fs::write(node.path("key.pem"), key.rsa().unwrap().private_key_to_pem().unwrap()).unwrap();
    node.start();
    assert!(!Answer::try_to(node.request(Method::GET, "/api/v1/status")).is_ok_and(|answer| answer.status == 200));
    let trusted = [reqwest::Certificate::from_pem(&certificate).unwrap()];
    node.http = reqwest::blocking::Client::builder().no_proxy().tls_certs_only(trusted).build().unwrap();
    node.url = node.url.replace("http:", "https:");
    node.apply(SHOP).expect(200);
    node.cli(&["send", "/orders", r#"{"orderId":"a"}"#]).succeeded();
}
