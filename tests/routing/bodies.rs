//! The forms in which a body may come.

use std::io::Write;

use flate2::{Compression, write::GzEncoder};
use serde_json::json;

use crate::{CATALOG, NDJSON, ORDERS, send, support::Node};

const EVENT: &str = r#"{"orderId":"Zoë"}"#;

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).and_then(|()| encoder.finish()).unwrap()
}

#[test]
fn any_content_type_a_byte_order_mark_a_charset_and_gzip_all_give_the_same_event() {
    let node = Node::serving("", CATALOG);
    let marked = format!("\u{feff}{EVENT}\r\n");
    let forms: [(_, Vec<u8>); 7] = [
        (("content-type", "application/json"), EVENT.into()),
        (("content-type", "application/vnd.kafka.json.v2+json"), EVENT.into()),
        (("content-type", "text/plain"), marked.clone().into()),
        (NDJSON, marked.clone().into()),
        (NDJSON, marked.encode_utf16().flat_map(u16::to_le_bytes).collect()),
        (("content-type", "application/json; charset=ISO-8859-1"), EVENT.chars().map(|letter| letter as u8).collect()),
        (("content-encoding", "gzip"), gzip(EVENT.as_bytes())),
    ];
    for (count, (header, body)) in (1..).zip(forms) {
        send(&node, "/in/orders", &[header], body).expect(202);
        let records = node.records(ORDERS);
        assert_eq!((records.len(), &records[count - 1]["value"]["payload"]), (count, &json!({"orderId": "Zoë"})));
    }
}

#[test]
fn a_body_that_is_not_what_it_claims_is_refused_and_never_guessed_at() {
    let node = Node::serving("[limits]\nevent_size = \"10KB\"\nbatch_size = \"100KB\"", CATALOG);
    let gzipped = ("content-encoding", "gzip");
    let forms: [(_, Vec<u8>, _, _); 6] = [
        (("content-encoding", "br"), EVENT.into(), 415, "unknown_encoding"),
        (("content-type", "application/json; charset=klingon"), EVENT.into(), 415, "unknown_encoding"),
        (gzipped, EVENT.into(), 400, "bad_request"),
        (gzipped, gzip(&[b' '; 200_000]), 413, "too_large"),
        (("content-type", "application/json"), EVENT.chars().map(|letter| letter as u8).collect(), 400, "bad_json"),
        (("content-type", "application/json"), format!("{EVENT}\n{EVENT}").into(), 400, "bad_json"),
    ];
    for (header, body, status, code) in forms {
        assert_eq!(send(&node, "/in/orders", &[header], body).expect(status)["code"], code);
    }
    assert!(node.records(ORDERS).is_empty());
}

#[test]
fn a_repeated_member_cannot_slip_a_value_past_the_contract() {
    let node = Node::serving("", CATALOG);
    // Nearly every JSON reader keeps the last of two, so that is the one to check and to take the key from.
    node.post("/in/orders", r#"{"orderId":"a","n":1,"n":"x"}"#).expect(422);
    node.post("/in/orders", r#"{"orderId":"a","orderId":"b"}"#).expect(202);
    assert_eq!(node.records(ORDERS)[0]["key"], "b");
}
