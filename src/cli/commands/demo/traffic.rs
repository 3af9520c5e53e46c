//! The demo's callers, its responder and its consumers. Callers come over HTTP with tokens of their own, so that the
//! console measures them like real ones.

use std::{collections::HashMap, sync::Arc, time::Duration};

use http::Method;
use rand::{random_bool, random_range};
use serde_json::{Value, json};

use crate::{
    auth::ADMIN, broker::From, event::header, governance::Governance, lineage::Sample, routing::Produced, store::Batch,
};

const STOCK_TOPIC: &str = "shop.command.stock.check";

pub(super) fn start(governance: &Arc<Governance>, url: &str) {
    tokio::spawn(call(governance.clone(), url.into()));
    tokio::spawn(respond(governance.clone()));
    tokio::spawn(consume(governance.clone()));
}

fn one_of<T: Copy>(choices: &[T]) -> T {
    choices[random_range(0..choices.len())]
}

async fn call(governance: Arc<Governance>, url: String) -> Option<()> {
    let (client, mut tokens) = (reqwest::Client::builder().no_proxy().build().ok()?, HashMap::new());
    for caller in ["web-shop", "payment-service", "plant-gateway"] {
        let grant = serde_json::from_value(json!({"name": caller, "role": "send"})).ok()?;
        tokens.insert(caller, governance.create_token(grant, ADMIN).await.ok()?);
    }
    let mut is_online = [true; 12];
    for step in 1_u64.. {
        let (sku, device, server) =
            (format!("SKU-{}", random_range(100..130)), random_range(0..is_online.len()), random_range(1..4));
        let wave = |period: f64| (step as f64 / period).sin();
        let (caller, method, path, payload) = match random_range(0..20) {
            0..9 => {
                let customer = random_range(1..500);
                let order = json!({
                    "orderId": format!("ord-{step:06}"), "amount": f64::from(random_range(500..140_000)) / 100.0, "currency": one_of(&["EUR", "EUR", "USD"]),
                    "status": "placed", "customer": {"id": format!("c-{customer}"), "email": format!("c{customer}@shop.example")},
                    "items": [{"sku": sku, "quantity": random_range(1..5)}], "channel": one_of(&["web", "app"]),
                });
                ("web-shop", Method::POST, format!("/orders/v1/{}", one_of(&["eu", "eu", "us"])), order)
            }
            9..13 => {
                let payment = json!({"orderId": format!("ord-{:06}", step - 1), "paymentId": format!("pay-{step}"), "amount": random_range(5..900), "status": if random_bool(0.05) { "declined" } else { "taken" }, "ipAddress": "192.0.2.7"});
                ("payment-service", Method::POST, "/payments/v1".into(), payment)
            }
            13..15 => ("web-shop", Method::GET, format!("/stock/v1/{sku}"), json!({})),
            15 => {
                is_online[device] = !is_online[device];
                let (status, site) =
                    (if is_online[device] { "online" } else { "offline" }, ["north", "south"][device % 2]);
                let change = json!({"type": "ENTITY_UPDATED", "entity_type": "Device", "entity_id": format!("d{device}"), "entity_properties": {"status": status, "site": site}, "new_values": {"status": status}});
                ("plant-gateway", Method::POST, "/plant/v1/changes".into(), change)
            }
            _ => {
                let cpu = (70.0 + 26.0 * wave(90.0 + 40.0 * f64::from(server))).round();
                let metric = json!({"type": "METRIC_CHANGED", "entity_type": "Server", "entity_id": format!("s{server}"), "metric_name": "cpu", "metric_value": cpu});
                ("plant-gateway", Method::POST, "/plant/v1/changes".into(), metric)
            }
        };
        let request = client.request(method, format!("{url}/in{path}")).bearer_auth(tokens.get(caller)?);
        if let Ok(answer) = request.json(&payload).send().await {
            // An answer that is read to its end leaves the connection for the next call.
            let _ = answer.bytes().await;
        }
        tokio::time::sleep(Duration::from_millis((40.0 + 22.0 * wave(150.0)) as u64)).await;
    }
    None
}

async fn respond(governance: Arc<Governance>) -> Option<()> {
    let (services, catalog) = (&governance.services, governance.catalog());
    let mut from = From::Earliest;
    loop {
        let (broker, topic) = (services.broker.clone(), catalog.topic(STOCK_TOPIC)?.clone());
        let page = tokio::task::spawn_blocking(move || broker.browse(&topic, &from, 100, Duration::from_secs(1)))
            .await
            .ok()?
            .ok()?;
        for request in page.records.iter().map(|consumed| &consumed.record) {
            let Some((reply_to, id)) =
                request.header_text(header::REPLY_TO).zip(request.header(header::CORRELATION_ID))
            else {
                continue;
            };
            let asked: Value =
                serde_json::from_slice(request.header(header::REQUEST).unwrap_or_default()).unwrap_or_default();
            let (topic, payload) = (
                catalog.topic(reply_to)?,
                json!({"sku": asked["params"]["sku"], "inStock": random_range(0..40)}).to_string(),
            );
            let reply = Produced {
                author: "warehouse",
                key: None,
                headers: &[(header::CORRELATION_ID, id)],
                payload: payload.as_bytes(),
            };
            let _ = services
                .publisher
                .publish(
                    topic,
                    vec![reply.record(&catalog, topic, services.store.common_sealer()).ok()?],
                    Batch::default(),
                )
                .await;
        }
        from = From::Offsets(page.next);
    }
}

/// One consumer reads a field that it never declared, so the lineage check has something to find.
async fn consume(governance: Arc<Governance>) -> Option<()> {
    let services = &governance.services;
    let sample = |consumer: &str, fields: &[&str]| Sample {
        consumer: consumer.into(),
        topic: "shop.in.orders.created".into(),
        fields: fields.iter().flat_map(|field| field.parse()).collect(),
        probe: false,
    };
    let samples = [
        sample("OrderAnalytics", &["orderId", "amount", "currency"]),
        sample("OrderNotifier", &["orderId", "status", "customer.email", "currency"]),
    ];
    governance.record_samples(&samples, &services.tokens.named(ADMIN)?.grant).await.ok()?;
    governance.check_lineage().await.ok()?;
    loop {
        let pulled = services
            .deliveries
            .pull("maintenance", 100, Duration::from_secs(30), Duration::from_secs(10))
            .await
            .ok()?;
        services
            .deliveries
            .acknowledge("maintenance", pulled.iter().map(|message| message.receipt).collect())
            .await
            .ok()?;
    }
}
