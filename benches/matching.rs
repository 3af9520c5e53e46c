//! Times matching alone: reading each event's JSON, and finding every filter that holds for it.
//!
//! `cargo bench --bench matching -- SUBSCRIPTIONS EVENTS`, where each file has one JSON value a line. `benches/run`
//! calls it beside Event Ruler. Alarm state and delivery are left out, as the peer has neither.

use std::{
    error::Error,
    fs,
    time::{Duration, Instant},
};

use waybill::{
    catalog::{Catalog, Rules},
    config::Config,
    event::{Record, json},
    governance::{NoBacklog, Proposal, load::Draft, plan},
    lineage::Lineage,
    subscriptions::EventFacts,
};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const TOPIC: &str = "bench.event.orders.placed";

fn main() -> Result<(), Box<dyn Error>> {
    let files: Vec<_> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    let [subscriptions, events] = &files[..] else { return Err("usage: matching SUBSCRIPTIONS EVENTS".into()) };
    let (subscriptions, events) = (fs::read_to_string(subscriptions)?, fs::read_to_string(events)?);
    let (config, started) = (Config::default(), Instant::now());
    let topics = serde_json::json!([{"name": TOPIC, "owner": "bench", "retention": "1h", "schema": {}}]);
    let text = format!(
        r#"{{"topics": {topics}, "subscriptions": [{}]}}"#,
        subscriptions.lines().collect::<Vec<_>>().join(",")
    );
    let (empty, proposal) =
        (Catalog::empty(Rules::new(&config)?.into()), Proposal::new(Draft::from_text(text, true), "bench"));
    let catalog = Lineage::default().read(&empty, |graph| plan(graph, &proposal, 1, &config, &NoBacklog))?.2.catalog;
    let load_seconds = started.elapsed().as_secs_f64();

    let (topic, record) =
        (catalog.topic(TOPIC).ok_or("the topic was not made")?, Record::builder(None, None, 0).value(|_| {}));
    let (events, started): (Vec<_>, _) = (events.lines().collect(), Instant::now());
    let (mut best, mut matches) = (Duration::MAX, 0);
    while started.elapsed() < Duration::from_secs(3) {
        let pass = Instant::now();
        matches = 0;
        for event in &events {
            let document = json::parse(event.as_bytes(), json::DEPTH_ANY)?;
            let facts = EventFacts { topic, record: &record, payload: document.root() };
            catalog.filters_on(topic).for_each(|index| index.matches(&facts, |_| matches += 1));
        }
        best = best.min(pass.elapsed());
    }
    let micros = best.as_secs_f64() * 1e6 / events.len() as f64;
    println!("{}", serde_json::json!({"load_s": load_seconds, "us_per_event": micros, "matches": matches}));
    Ok(())
}
