//! The graph for other programs: as JSON, as OpenLineage, and as a Mermaid chart.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::Write,
    sync::Arc,
};

use serde::Serialize;
use serde_json::{Value, json};

use super::{Edge, Graph, Reader, ReaderKind};
use crate::catalog::{CALLBACK_TOPIC, CATALOG_TOPIC, schema};

const PRODUCER: &str = concat!("urn:waybill:", env!("CARGO_PKG_VERSION"));
const JOB_EVENT: &str = "https://openlineage.io/spec/2-0-2/OpenLineage.json#/$defs/JobEvent";
const COLUMN_LINEAGE: &str =
    "https://openlineage.io/spec/facets/1-2-0/ColumnLineageDatasetFacet.json#/$defs/ColumnLineageDatasetFacet";
const DATASET_SCHEMA: &str =
    "https://openlineage.io/spec/facets/1-2-0/SchemaDatasetFacet.json#/$defs/SchemaDatasetFacet";

#[derive(Serialize)]
pub struct Node {
    pub name: Arc<str>,
    pub owner: Option<String>,
    pub producers: BTreeSet<String>,
    pub fields: Vec<schema::Field>,
}

#[derive(Serialize)]
pub struct Drawing {
    pub topics: Vec<Node>,
    pub edges: Vec<Edge>,
    /// How many topics there are, drawn or not.
    pub total_topics: usize,
}

impl Graph<'_> {
    /// The topics whose names hold `text`, and those downstream of them, up to `topics_max`.
    pub fn draw(self, text: &str, topics_max: usize) -> Drawing {
        let mut names = self.topic_names();
        names.retain(|name| {
            ![CALLBACK_TOPIC, CATALOG_TOPIC].contains(&&**name) || !self.edges(name, |_| true).is_empty()
        });
        let (total_topics, mut drawn) = (names.len(), BTreeSet::new());
        let mut waiting: Vec<_> = names.into_iter().filter(|name| name.contains(text)).rev().collect();
        let mut drawing = Drawing { topics: Vec::new(), edges: Vec::new(), total_topics };
        while let Some(name) = waiting.pop().filter(|_| drawn.len() < topics_max) {
            if !drawn.insert(name.clone()) {
                continue;
            }
            let (topic, edges) = (self.catalog.topic(&name), self.edges(&name, |_| true));
            waiting.extend(edges.iter().flat_map(|edge| &edge.feeds).map(|feed| feed.topic.clone()));
            drawing.edges.extend(edges);
            drawing.topics.push(Node {
                owner: topic.and_then(|topic| topic.spec.owner.clone()),
                producers: self.producers(&name),
                fields: topic.and_then(|topic| topic.spec.schema.as_deref()).map(schema::fields).unwrap_or_default(),
                name,
            });
        }
        drawing
    }
}

impl Drawing {
    fn by_reader(&self) -> BTreeMap<&Reader, Vec<&Edge>> {
        let mut by_reader = BTreeMap::<_, Vec<_>>::new();
        self.edges
            .iter()
            .filter(|edge| edge.reader.kind != ReaderKind::Topic)
            .for_each(|edge| by_reader.entry(&edge.reader).or_default().push(edge));
        by_reader
    }

    /// One job event for each reader and producer.
    ///
    /// The column-lineage facet lives on outputs, so each reader also gets a stand-in output that holds what it reads.
    pub fn open_lineage(&self, kafka: Option<&crate::config::Kafka>) -> Vec<Value> {
        let first_broker = kafka.and_then(|kafka| kafka.brokers.first()?.split(',').next());
        let namespace = &first_broker.map_or("waybill://local".into(), |broker| format!("kafka://{}", broker.trim()));
        let nodes: BTreeMap<_, _> = self.topics.iter().map(|node| (&node.name, node)).collect();
        let facet = |url: &str, fields: Value| json!({"_producer": PRODUCER, "_schemaURL": url, "fields": fields});
        let dataset = |name: &Arc<str>| {
            let fields = nodes.get(name).into_iter().flat_map(|node| &node.fields);
            let fields = fields.map(|field| json!({"name": field.path, "type": field.types.join("|")})).collect();
            json!({"namespace": namespace, "name": name, "facets": {"schema": facet(DATASET_SCHEMA, fields)}})
        };
        let event = |job: String, inputs: Vec<Value>, outputs: Vec<Value>| {
            json!({"eventTime": jiff::Timestamp::now(), "producer": PRODUCER, "schemaURL": JOB_EVENT,
                "job": {"namespace": "waybill", "name": job}, "inputs": inputs, "outputs": outputs})
        };
        let mut events = Vec::new();
        for (reader, edges) in self.by_reader() {
            let job = format!("{}.{}", json!(reader.kind).as_str().unwrap_or_default(), reader.name);
            let mut columns = BTreeMap::<Option<&Arc<str>>, BTreeMap<String, Vec<Value>>>::new();
            for edge in &edges {
                let input = |kind: &str, subtype: &str| json!({"namespace": namespace, "name": edge.topic, "field": edge.field, "transformations": [{"type": kind, "subtype": subtype}]});
                let read = if ["filter", "when"].contains(&edge.through) {
                    input("INDIRECT", "FILTER")
                } else {
                    input("DIRECT", "IDENTITY")
                };
                let feeds = edge.feeds.iter().map(|feed| {
                    (
                        Some(&feed.topic),
                        feed.field.to_string(),
                        input("DIRECT", if feed.is_copy { "IDENTITY" } else { "TRANSFORMATION" }),
                    )
                });
                for (output, column, input) in feeds.chain([(None, format!("{}.{}", edge.topic, edge.field), read)]) {
                    let inputs = columns.entry(output).or_default().entry(column).or_default();
                    inputs.extend(Some(input).filter(|input| !inputs.contains(input)));
                }
            }
            let output = |(topic, columns): (Option<&Arc<str>>, BTreeMap<String, Vec<Value>>)| {
                let mut output = topic.map_or_else(|| json!({"namespace": "waybill", "name": job}), dataset);
                output["facets"]["columnLineage"] = facet(
                    COLUMN_LINEAGE,
                    columns.into_iter().map(|(name, inputs)| (name, json!({"inputFields": inputs}))).collect(),
                );
                output
            };
            let inputs =
                edges.iter().map(|edge| &edge.topic).collect::<BTreeSet<_>>().into_iter().map(dataset).collect();
            events.push(event(job.clone(), inputs, columns.into_iter().map(output).collect()));
        }
        events.extend(self.sources().into_iter().map(|(producer, topics)| {
            event(format!("producer.{producer}"), Vec::new(), topics.into_iter().map(dataset).collect())
        }));
        events
    }

    /// The producers that read nothing here, with their topics.
    fn sources(&self) -> BTreeMap<&String, Vec<&Arc<str>>> {
        let feeding: BTreeSet<_> =
            self.edges.iter().filter(|edge| !edge.feeds.is_empty()).map(|edge| &*edge.reader.name).collect();
        let mut sources = BTreeMap::<_, Vec<_>>::new();
        for (node, producer) in
            self.topics.iter().flat_map(|node| node.producers.iter().map(move |producer| (node, producer)))
        {
            if !feeding.contains(producer.as_str()) {
                sources.entry(producer).or_default().push(&node.name);
            }
        }
        sources
    }

    pub fn mermaid(&self) -> String {
        // Anything but the plainest characters is written as a code, so that no name is read as Mermaid or HTML.
        let quoted = |text: &str| {
            let safe = |character: char| {
                if character.is_alphanumeric() || " .,_-*[]".contains(character) {
                    character.into()
                } else {
                    format!("#{};", u32::from(character))
                }
            };
            format!("\"{}\"", text.chars().map(safe).collect::<String>())
        };
        let mut chart = String::from("flowchart LR\n");
        let ids: BTreeMap<_, _> =
            self.topics.iter().enumerate().map(|(number, node)| (&node.name, format!("t{number}"))).collect();
        ids.iter().for_each(|(name, id)| _ = writeln!(chart, "  {id}[({})]", quoted(name)));
        for (number, (producer, topics)) in self.sources().into_iter().enumerate() {
            topics
                .iter()
                .filter_map(|topic| ids.get(topic))
                .for_each(|id| _ = writeln!(chart, "  p{number}[{}] --> {id}", quoted(producer)));
        }
        for (number, (reader, edges)) in self.by_reader().into_iter().enumerate() {
            let _ = writeln!(chart, "  r{number}({})", quoted(&reader.name));
            let mut fields = BTreeMap::<_, BTreeSet<_>>::new();
            edges
                .iter()
                .for_each(|edge| _ = fields.entry(ids.get(&edge.topic)).or_default().insert(edge.field.to_string()));
            for (id, fields) in fields.into_iter().filter_map(|(id, fields)| Some((id?, Vec::from_iter(fields)))) {
                let _ = writeln!(chart, "  {id} -->|{}| r{number}", quoted(&fields.join(", ")));
            }
            let fed: BTreeSet<_> =
                edges.iter().flat_map(|edge| &edge.feeds).filter_map(|feed| ids.get(&feed.topic)).collect();
            fed.into_iter().for_each(|id| _ = writeln!(chart, "  r{number} --> {id}"));
        }
        chart
    }
}
