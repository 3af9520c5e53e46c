//! Resources as users write them.

mod channel;
mod consumer;
mod route;
mod subscription;
mod topic;

use std::{fmt, sync::Arc};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use channel::*;
pub use consumer::*;
pub use route::*;
pub use subscription::*;
pub use topic::*;

use super::ResourceId;
use crate::config::Secret;

/// A catalog file.
#[derive(Default, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(title = "Waybill catalog", extend("patternProperties" = {r"^(x-|\$schema$)": {}}))]
pub struct CatalogFile {
    pub topics: Vec<Arc<TopicSpec>>,
    pub routes: Vec<Arc<RouteSpec>>,
    pub subscriptions: Vec<Arc<SubscriptionSpec>>,
    pub consumers: Vec<Arc<ConsumerSpec>>,
    pub events: Vec<Arc<EventSpec>>,
}

impl FromIterator<Resource> for CatalogFile {
    fn from_iter<I: IntoIterator<Item = Resource>>(resources: I) -> Self {
        let mut file = Self::default();
        for resource in resources {
            match resource {
                Resource::Topic(spec) => file.topics.push(spec),
                Resource::Route(spec) => file.routes.push(spec),
                Resource::Subscription(spec) => file.subscriptions.push(spec),
                Resource::Consumer(spec) => file.consumers.push(spec),
                Resource::Event(spec) => file.events.push(spec),
            }
        }
        file
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    #[serde(alias = "topics")]
    Topic,
    #[serde(alias = "routes")]
    Route,
    #[serde(alias = "subscriptions")]
    Subscription,
    #[serde(alias = "consumers")]
    Consumer,
    #[serde(alias = "events")]
    Event,
}

impl Kind {
    pub const ALL: [Self; 5] = [Self::Topic, Self::Route, Self::Subscription, Self::Consumer, Self::Event];

    /// The name of its list in a catalog file.
    pub fn plural(self) -> &'static str {
        match self {
            Self::Topic => "topics",
            Self::Route => "routes",
            Self::Subscription => "subscriptions",
            Self::Consumer => "consumers",
            Self::Event => "events",
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.plural().trim_end_matches('s'))
    }
}

/// A dangerous kind of change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Allow {
    Breaking,
    Repartition,
    Backlog,
}

impl fmt::Display for Allow {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(out)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Resource {
    Topic(Arc<TopicSpec>),
    Route(Arc<RouteSpec>),
    Subscription(Arc<SubscriptionSpec>),
    Consumer(Arc<ConsumerSpec>),
    Event(Arc<EventSpec>),
}

impl Resource {
    pub fn read<'de, D: serde::Deserializer<'de>>(kind: Kind, from: D) -> Result<Self, D::Error> {
        match kind {
            Kind::Topic => Deserialize::deserialize(from).map(Self::Topic),
            Kind::Route => Deserialize::deserialize(from).map(Self::Route),
            Kind::Subscription => Deserialize::deserialize(from).map(Self::Subscription),
            Kind::Consumer => Deserialize::deserialize(from).map(Self::Consumer),
            Kind::Event => Deserialize::deserialize(from).map(Self::Event),
        }
    }

    pub fn id(&self) -> ResourceId {
        match self {
            Self::Topic(spec) => ResourceId::new(Kind::Topic, &spec.name),
            Self::Route(spec) => ResourceId::new(Kind::Route, &spec.name),
            Self::Subscription(spec) => ResourceId::new(Kind::Subscription, &spec.name),
            Self::Consumer(spec) => ResourceId::new(Kind::Consumer, &spec.name),
            Self::Event(spec) => ResourceId::new(Kind::Event, &spec.name),
        }
    }

    pub fn owner(&self) -> Option<&str> {
        match self {
            Self::Topic(spec) => spec.owner.as_deref(),
            Self::Route(spec) => spec.owner.as_deref(),
            Self::Subscription(spec) => spec.owner.as_deref(),
            Self::Consumer(spec) => spec.owner.as_deref(),
            Self::Event(spec) => spec.producer.as_deref(),
        }
    }

    pub fn allow(&self) -> &[Allow] {
        match self {
            Self::Topic(spec) => &spec.allow,
            Self::Route(spec) => &spec.allow,
            Self::Subscription(spec) => &spec.allow,
            Self::Consumer(_) => &[],
            Self::Event(spec) => &spec.allow,
        }
    }

    /// The other topics that it names.
    pub fn topics(&self) -> Vec<&str> {
        let names: Vec<&String> = match self {
            Self::Topic(spec) => spec.retry_topic.iter().chain(&spec.dlt_topic).collect(),
            Self::Route(spec) => [&spec.topic].into_iter().chain(&spec.reply_topic).collect(),
            Self::Subscription(spec) => spec.topic.iter().chain(spec.forwards_to()).collect(),
            Self::Consumer(spec) => spec
                .subscriptions
                .iter()
                .map(|reading| &reading.topic)
                .chain(spec.produces.iter().map(|output| &output.topic))
                .collect(),
            Self::Event(spec) => vec![&spec.topic],
        };
        names.into_iter().map(String::as_str).collect()
    }

    pub fn secrets_mut(&mut self) -> Vec<&mut Secret> {
        match self {
            Self::Route(spec) if spec.callback.is_some() => {
                Arc::make_mut(spec).callback.iter_mut().flat_map(|callback| &mut callback.secret).collect()
            }
            Self::Subscription(spec) => {
                Arc::make_mut(spec).channels.iter_mut().flat_map(Channel::secrets_mut).collect()
            }
            _ => Vec::new(),
        }
    }

    /// A copy that is safe to show.
    pub fn redacted(&self) -> Self {
        let mut copy = self.clone();
        copy.secrets_mut().into_iter().for_each(|secret| *secret = Secret::hidden());
        copy
    }

    /// Its members as a catalog file has them, secrets included.
    pub fn to_value(&self) -> serde_json::Value {
        let tagged = serde_json::to_value(self).unwrap_or_default();
        let serde_json::Value::Object(tagged) = tagged else { return tagged };
        tagged.into_iter().next().map(|(_, members)| members).unwrap_or_default()
    }
}

/// Tells a null from an absent member. `to: null` asks for a change to null, and a `when:` with nothing after it is a
/// mistake to report: read as absent, it would match everything.
fn even_if_null<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Option<serde_json::Value>, D::Error> {
    serde_json::Value::deserialize(from).map(Some)
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Text that YAML users write without quotes, even when it looks like a number or a boolean.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(transparent)]
pub struct Scalar(#[schemars(with = "serde_json::Value")] pub String);

impl<'de> Deserialize<'de> for Scalar {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match serde_json::Value::deserialize(deserializer)? {
            serde_json::Value::String(text) => Ok(Self(text)),
            other if other.is_number() || other.is_boolean() => Ok(Self(other.to_string())),
            _ => Err(serde::de::Error::custom("expected text or a number")),
        }
    }
}
