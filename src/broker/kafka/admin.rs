//! Topics and consumer groups, as Kafka has them. Nothing here deletes.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use rdkafka::{
    admin::{
        AdminOptions, AlterConfig, ConfigSource, NewPartitions, NewTopic, OwnedResourceSpecifier, ResourceSpecifier,
        TopicReplication,
    },
    types::RDKafkaErrorCode as Code,
};
use serde::{Deserialize, Serialize};

use super::{ASK_TIME, Kafka};
use crate::broker::BrokerError;

/// A topic as the catalog declares it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Wanted {
    pub partitions: Option<u32>,
    pub replication: Option<u16>,
    pub config: BTreeMap<String, String>,
}

/// A topic as Kafka has it.
#[derive(Default)]
pub struct Actual {
    pub partitions: u32,
    pub replication: u16,
    pub config: BTreeMap<String, String>,
    /// The names in `config` that were set on the topic itself.
    overridden: BTreeSet<String>,
}

fn options() -> AdminOptions {
    AdminOptions::new().request_timeout(Some(Duration::from_secs(15))).operation_timeout(Some(Duration::from_secs(10)))
}

impl Kafka {
    /// Those of the topics that Kafka has.
    pub async fn describe(self: &Arc<Self>, names: &[&str]) -> Result<HashMap<String, Actual>, BrokerError> {
        let kafka = self.clone();
        let listing = tokio::task::spawn_blocking(move || {
            let metadata = kafka.admin.inner().fetch_metadata(None, ASK_TIME)?;
            let each = metadata.topics().iter().filter_map(|topic| {
                let (partitions, replication) =
                    (topic.partitions().len() as u32, topic.partitions().first()?.replicas().len() as u16);
                Some((topic.name().to_owned(), Actual { partitions, replication, ..Actual::default() }))
            });
            Ok::<HashMap<_, _>, BrokerError>(each.collect())
        });
        let mut all = listing.await.map_err(|_| BrokerError::Unreachable)??;
        let mut found: HashMap<_, _> = names.iter().filter_map(|name| all.remove_entry(*name)).collect();
        let present: Vec<_> =
            names.iter().filter(|name| found.contains_key(**name)).map(|name| ResourceSpecifier::Topic(name)).collect();
        for some in present.chunks(200) {
            // A principal that may only write cannot read settings, and the topic is there all the same.
            for resource in self.admin.describe_configs(some, &options()).await.into_iter().flatten().flatten() {
                let OwnedResourceSpecifier::Topic(name) = &resource.specifier else { continue };
                let Some(actual) = found.get_mut(name) else { continue };
                for entry in resource.entries {
                    actual.overridden.extend((entry.source == ConfigSource::DynamicTopic).then(|| entry.name.clone()));
                    actual.config.insert(entry.name, entry.value.unwrap_or_default());
                }
            }
        }
        Ok(found)
    }

    /// Gives each topic's result, in order. One that already exists is fine.
    pub async fn create(&self, topics: &[(&str, &Wanted)]) -> Result<Vec<Result<(), BrokerError>>, BrokerError> {
        let new_topics: Vec<_> = topics
            .iter()
            .map(|(name, wanted)| NewTopic {
                name,
                num_partitions: wanted.partitions.unwrap_or(1) as i32,
                replication: TopicReplication::Fixed(wanted.replication.map_or(-1, i32::from)),
                config: wanted.config.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect(),
            })
            .collect();
        let results = self.admin.create_topics(&new_topics, &options()).await?;
        let refusals: HashMap<_, _> =
            results.into_iter().filter_map(Result::err).filter(|(_, code)| *code != Code::TopicAlreadyExists).collect();
        Ok(topics
            .iter()
            .map(|(name, _)| refusals.get(*name).map_or(Ok(()), |code| Err(BrokerError::Refused(*code))))
            .collect())
    }

    /// Carries out what differs between two declarations, and leaves the rest of the topic as others set it.
    pub async fn alter(
        &self,
        name: &str,
        before: &Wanted,
        wanted: &Wanted,
        actual: &Actual,
    ) -> Result<(), BrokerError> {
        if let Some(count) =
            wanted.partitions.filter(|count| *count > actual.partitions && wanted.partitions != before.partitions)
        {
            let results = self.admin.create_partitions(&[NewPartitions::new(name, count as usize)], &options()).await?;
            results
                .into_iter()
                .try_for_each(|result| result.map(drop).map_err(|(_, code)| BrokerError::Refused(code)))?;
        }
        if wanted.config == before.config {
            return Ok(());
        }
        if actual.config.is_empty() {
            return Err(BrokerError::Refused(Code::TopicAuthorizationFailed));
        }
        // This call replaces all of a topic's settings, so those to keep are sent again.
        let is_dropped = |name: &String| before.config.contains_key(name) && !wanted.config.contains_key(name);
        let kept = actual.config.iter().filter(|(name, _)| actual.overridden.contains(*name) && !is_dropped(name));
        let changed = wanted.config.iter().filter(|(name, value)| before.config.get(*name) != Some(value));
        let entries = kept.chain(changed).map(|(name, value)| (name.as_str(), value.as_str())).collect();
        let results = self
            .admin
            .alter_configs(&[AlterConfig { specifier: ResourceSpecifier::Topic(name), entries }], &options())
            .await?;
        results.into_iter().try_for_each(|result| result.map(drop).map_err(|(_, code)| BrokerError::Refused(code)))
    }

    /// Each live consumer group, with the topics that its members subscribe to. Blocks.
    pub fn groups(&self) -> Result<BTreeMap<String, BTreeSet<String>>, BrokerError> {
        let list = self.admin.inner().fetch_group_list(None, ASK_TIME)?;
        let consumers =
            list.groups().iter().filter(|group| group.protocol_type() == "consumer" && group.state() != "Empty");
        let topics = |group: &rdkafka::groups::GroupInfo| {
            group.members().iter().filter_map(|member| subscribed_topics(member.metadata()?)).flatten().collect()
        };
        Ok(consumers.map(|group| (group.name().to_owned(), topics(group))).collect())
    }
}

/// A member's subscription starts with a version (i16), a count (i32), and that many names, each with a length (i16).
fn subscribed_topics(metadata: &[u8]) -> Option<Vec<String>> {
    let (count, mut rest) = metadata.get(2..)?.split_first_chunk()?;
    let mut name = || {
        let (length, after) = rest.split_first_chunk()?;
        let (name, after) = after.split_at_checked(u16::from_be_bytes(*length).into())?;
        rest = after;
        String::from_utf8(name.into()).ok()
    };
    (0..u32::from_be_bytes(*count)).map(|_| name()).collect()
}
