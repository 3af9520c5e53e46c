//! Writing to a topic by its name, under its contract, for operators and for Waybill itself.

use std::sync::Arc;

use serde_json::Value;

use super::{RoutingError, prepare};
use crate::{
    catalog::{Catalog, Incoming, Live, Topic},
    condition::{Facts, Operand},
    delivery::{Forwarder, Outcome},
    event::{
        Record, Traceparent,
        envelope::Provenance,
        header,
        json::{self, Node},
        random_id,
    },
    publish::Publisher,
    store::{Batch, Sealer},
};

pub struct Produced<'a> {
    pub author: &'a str,
    /// Used when the topic does not take its key from the payload.
    pub key: Option<&'a str>,
    /// A `waybill-id` or `traceparent` here takes the place of a new one.
    pub headers: &'a [(&'a str, &'a [u8])],
    pub payload: &'a [u8],
}

impl Produced<'_> {
    pub fn record(&self, catalog: &Catalog, topic: &Topic, signer: &Sealer) -> Result<Record, RoutingError> {
        let limits = &catalog.rules.limits;
        let document = json::parse(self.payload, limits.json_depth)?;
        let named = |wanted: &'static str| {
            self.headers.iter().filter(move |(name, _)| *name == wanted).map(|(_, value)| *value)
        };
        let id = named(header::ID)
            .find_map(|id| String::from_utf8(id.into()).ok())
            .unwrap_or_else(|| random_id().to_string());
        let headers: Vec<_> = self
            .headers
            .iter()
            .copied()
            .filter(|(name, _)| ![header::ID, header::TRACEPARENT].contains(name))
            .collect();
        let provenance = Provenance {
            id: &id,
            consumer_id: self.author,
            request_id: &id,
            idempotency_key: &id,
            occurred_at: &prepare::now(),
            traceparent: &Traceparent::continuing(named(header::TRACEPARENT)),
            cloudevent: None,
        };
        let facts = ProducedFacts(self, document.root());
        Ok(topic.record(
            &Incoming { payload: document.root(), facts: &facts, provenance, headers: &headers, key: self.key },
            signer,
            limits.event_size.0,
        )?)
    }

    /// The `topic` channel: each event goes on under the target's contract.
    pub fn forwarder(catalog: Live, publisher: Publisher, signer: Arc<Sealer>) -> Forwarder {
        Box::new(move |name, parcel| {
            let (catalog, headers) = (catalog.load(), [(header::ID, parcel.id.as_bytes())]);
            let event =
                Produced { author: "waybill", key: parcel.key.as_deref(), headers: &headers, payload: &parcel.body };
            let sending = catalog.topic(name).ok_or(RoutingError::NoRoute).and_then(|topic| {
                Ok(publisher.publish(topic, vec![event.record(&catalog, topic, &signer)?], Batch::default()))
            });
            Box::pin(async {
                match sending {
                    Ok(sending) => sending.await.map_or_else(
                        |error| Outcome::Retry(error.to_string(), Default::default()),
                        |_| Outcome::Delivered,
                    ),
                    Err(error) => Outcome::Refused(format!("the topic's contract refused it: {error}")),
                }
            })
        })
    }
}

struct ProducedFacts<'a>(&'a Produced<'a>, Node<'a>);

impl Facts for ProducedFacts<'_> {
    fn get(&self, path: &[String]) -> Option<Operand<'_>> {
        match (path.first()?.as_str(), &path[1..]) {
            ("payload", rest) => json::descend(self.1, rest).map(Operand::from),
            ("consumerId", []) => Some(self.0.author.into()),
            ("headers", [wanted]) => {
                let (_, value) = self.0.headers.iter().find(|(name, _)| name.eq_ignore_ascii_case(wanted))?;
                Some(Value::from(String::from_utf8_lossy(value)).into())
            }
            _ => None,
        }
    }
}
