use rand::{RngExt, SeedableRng, rngs::StdRng};

use super::*;

const SAMPLES: [(Format, &str); 5] = [
    (
        Format::Change,
        r#"{"type":"ENTITY_UPDATED","entity_type":"T","entity_id":1,"timestamp":1783855800000,
            "old_values":{"a":[1.5e3,{"b":"\u00e9"}]},"new_values":{"a":[2]}}"#,
    ),
    (
        Format::Debezium,
        r#"{"schema":{"fields":[{"field":"a","name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"2"}}]},
            "payload":{"op":"u","before":{"id":1,"a":"z8c="},"after":{"id":1,"a":"MDk="},"source":{"ts_ms":12}}}"#,
    ),
    (Format::Canal, r#"{"type":"UPDATE","pkNames":["id"],"es":1,"data":[{"id":1,"a":2}],"old":[{"a":1}]}"#),
    (Format::Iceberg, r#"{"id":1,"a":2,"_change_type":"UPDATE_AFTER","_commit_snapshot_id":5390529835796506035}"#),
    (Format::Nessie, r#"{"type":"MERGE","eventCreationTimestamp":"2026-07-12T11:30:00Z","targetReference":"main"}"#),
];
const SPLICES: &[&str] =
    &["null", "\"", "[", "{}", "-", "9999999999", "e99999999999999999999", "\\ud800", "é", "\0", "."];

fn mutated(text: &str, random: &mut StdRng) -> Vec<u8> {
    let mut bytes = text.as_bytes().to_vec();
    for _ in 0..random.random_range(0..3) {
        let start = random.random_range(0..bytes.len());
        let end = bytes.len().min(start + random.random_range(0..4));
        bytes.splice(start..end, SPLICES[random.random_range(0..SPLICES.len())].bytes());
    }
    bytes
}

#[test]
fn a_damaged_message_is_refused_or_gives_events_that_can_be_stored() {
    let mut random = StdRng::seed_from_u64(7);
    let edge = EdgeSpec { kind: "E".into(), from: "id".into(), to: "a".into() };
    for (format, sample) in SAMPLES {
        let (mut read, mut refused) = (0, 0);
        for round in 0..3000 {
            let key = mutated(r#"{"schema":{},"payload":{"id":1}}"#, &mut random);
            let origin = Origin { edge: (round % 3 == 0).then_some(&edge), ..keyed(&key) };
            let Ok(events) = decode(format, &mutated(sample, &mut random), &origin) else {
                refused += 1;
                continue;
            };
            for event in events {
                let mut stored: ChangeEvent = serde_json::from_str(&serde_json::to_string(&event).unwrap()).unwrap();
                assert_eq!(stored.subject(), event.subject());
                stored.absorb(event);
                read += 1;
            }
        }
        assert!(read > 500 && refused > 500, "{format:?}: {read} read, {refused} refused");
    }
}
