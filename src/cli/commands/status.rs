use bytesize::ByteSize;
use serde_json::Value;

use crate::cli::{Context, Outcome, client::Call, output};

pub fn run(context: &Context) -> Outcome {
    let status: Value = context.client()?.get("status").parsed()?;
    context.show(&status, |status| {
        let at = |pointer| status.pointer(pointer).map(output::cell).unwrap_or_default();
        let size = |pointer| ByteSize(status.pointer(pointer).and_then(Value::as_u64).unwrap_or(0));
        let kafka = if at("/kafka/state") == "none" {
            "none; every topic is local".into()
        } else {
            format!("{} ({})", at("/kafka/state"), at("/kafka/brokers"))
        };
        let oldest =
            status["outbox"]["oldest"].as_str().map(|time| format!(", the oldest from {time}")).unwrap_or_default();
        let lines = [
            ("Waybill", format!("{}, node {}, since {}", at("/version"), at("/node"), at("/started_at"))),
            ("Kafka", kafka),
            (
                "Outbox",
                format!(
                    "{} waiting, {} of {}{oldest}",
                    at("/outbox/waiting"),
                    size("/outbox/waiting_bytes"),
                    size("/outbox/max_size")
                ),
            ),
            (
                "Deliveries",
                format!("{} waiting; {} listening in rooms", at("/deliveries/waiting"), at("/rooms/listeners")),
            ),
            ("Dead letters", at("/dead_letters")),
            (
                "Catalog",
                format!(
                    "revision {}: {} topics, {} routes, {} subscriptions, {} consumers",
                    at("/catalog/revision"),
                    at("/catalog/topics"),
                    at("/catalog/routes"),
                    at("/catalog/subscriptions"),
                    at("/catalog/consumers")
                ),
            ),
            ("Data file", size("/store/file_bytes").to_string()),
        ];
        lines.iter().try_for_each(|(name, text)| output::line(format!("{name:14}{text}")))?;
        output::line("")?;
        output::table(
            &status["attention"],
            &[("Level", "/level"), ("Needs attention", "/message")],
            "Nothing needs attention.",
        )
    })
}
