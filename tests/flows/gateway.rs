use base64::{
    Engine,
    engine::GeneralPurpose,
    prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD},
};
use openssl::{
    hash::MessageDigest,
    pkey::{PKey, Private},
    rsa::Rsa,
    sign::Signer,
};

use super::{support::repository, *};

fn assertion(key: &PKey<Private>, encoding: &GeneralPurpose, claims: &Value) -> String {
    let signed =
        [json!({"typ": "JWT", "alg": "RS256"}), claims.clone()].map(|part| encoding.encode(part.to_string())).join(".");
    let signature = Signer::new(MessageDigest::sha256(), key).unwrap().sign_oneshot_to_vec(signed.as_bytes()).unwrap();
    format!("{signed}.{}", encoding.encode(signature))
}

#[test]
fn the_wso2_example_takes_the_caller_from_a_verified_assertion_and_from_no_other() {
    let example = |name| std::fs::read_to_string(repository().join("examples/wso2").join(name)).unwrap();
    let [key, other_key] = [(); 2].map(|()| PKey::from_rsa(Rsa::generate(2048).unwrap()).unwrap());
    let mut node = Node::new(&example("config.toml"));
    node.write("catalog.yaml", &example("catalog.yaml"));
    node.write("gateway.pem", str::from_utf8(&key.public_key_to_pem().unwrap()).unwrap());
    node.start();
    let token = node
        .cli(&["token", "create", "wso2", "--role", "send", "--consumer-claim", "applicationname"])
        .succeeded()
        .stdout;
    let send = |assertions: &[&str]| {
        let request = node.request_as(token.trim(), Method::POST, "/in/invoices/v1").header("activityid", "call-1");
        let request =
            assertions.iter().fold(request, |request, assertion| request.header("x-jwt-assertion", *assertion));
        Answer::to(request.json(&json!({"invoiceId": "i1", "amount": 5}))).status
    };
    let soon = jiff::Timestamp::now().as_second() + 900;
    let claims = |expires: Value| json!({"iss": "wso2.org/products/am", "exp": expires, "http://wso2.org/claims/applicationname": "Acme?>~"});
    for (encoding, expires) in [
        (BASE64_URL_SAFE_NO_PAD, json!(soon)),
        (BASE64_STANDARD_NO_PAD, json!(soon * 1000)),
        (BASE64_STANDARD, json!(soon.to_string())),
    ] {
        assert_eq!(send(&[&assertion(&key, &encoding, &claims(expires))]), 202);
    }

    let signed = |key, claims: Value| assertion(key, &BASE64_URL_SAFE_NO_PAD, &claims);
    let (good, mut foreign) = (signed(&key, claims(json!(soon))), claims(json!(soon)));
    foreign["iss"] = "another".into();
    for bad in [
        signed(&other_key, claims(json!(soon))),
        signed(&key, claims(json!(soon - 3600))),
        signed(&key, claims(Value::Null)),
        signed(&key, foreign),
        signed(&key, json!({"iss": "wso2.org/products/am", "exp": soon})),
        format!("{}.{}.", BASE64_URL_SAFE_NO_PAD.encode(r#"{"alg":"none"}"#), good.split('.').nth(1).unwrap()),
    ] {
        assert_eq!(send(&[&bad]), 401, "{bad}");
    }
    assert_eq!([send(&[]), send(&[&good, &good])], [401; 2]);
    let seen =
        |record: &Value| json!([record["key"], record["value"]["consumerId"], record["value"]["externalRequestId"]]);
    assert_eq!(
        Vec::from_iter(node.records("erp.in.invoices.received").iter().map(seen)),
        vec![json!(["Acme?>~", "Acme?>~", "call-1"]); 3]
    );
}

#[test]
fn only_a_gateways_token_may_name_the_caller_and_each_caller_has_its_own_keys() {
    let node = Node::serving("", &catalog("", ""));
    let gateway =
        node.cli(&["token", "create", "gateway", "--role", "send", "--consumer-from", "X-Caller"]).succeeded().stdout;
    let plain = node.token(json!({"name": "plain", "role": "send"}));
    for (token, caller) in
        [(gateway.trim(), "acme"), (gateway.trim(), "zenith"), (gateway.trim(), "acme"), (&plain, "acme")]
    {
        post_with(&node, token, &[("x-caller", caller), ("idempotency-key", "k")], "{}").expect(202);
    }
    post_with(&node, gateway.trim(), &[], "{}").expect(401);
    let callers = Value::from_iter(node.records(TOPIC).iter().map(|record| record["value"]["consumerId"].clone()));
    assert_eq!(callers, json!(["acme", "zenith", "plain"]));
}
