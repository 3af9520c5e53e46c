//! Several nodes, coordinated by Kafka alone: amendments go through a one-partition topic, sealed.
//!
//! Each amendment names its parent. Every node reads the topic in order and adopts the first amendment whose parent
//! is its own head, so all nodes pick the same winner. A node that proposes one learns its fate by reading too.

mod parts;

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::{oneshot, watch};
use uuid::Uuid;

use crate::{
    auth::ADMIN,
    broker::{
        BrokerError, Feed, Home, Membership, Offsets, Origin,
        kafka::{Kafka, Wanted},
    },
    catalog::Edit,
    governance::{Amendment, Carrier, Governance, GovernanceError},
};

const VERDICT_TIME: Duration = Duration::from_secs(15);
/// How long a change waits for a node that has just started to catch up.
const CATCH_UP_TIME: Duration = Duration::from_secs(5);

#[derive(Debug, thiserror::Error)]
#[error("setting `cluster.name`: use up to 128 letters, digits, `.`, `_` and `-`")]
pub struct BadName;

#[derive(Clone)]
pub struct Cluster(Arc<Shared>);

struct Shared {
    topic: Arc<str>,
    kafka: Arc<Kafka>,
    governance: Arc<Governance>,
    /// This node's proposals, each waiting to hear whether it won.
    proposed: Mutex<HashMap<Uuid, oneshot::Sender<bool>>>,
    is_caught_up: watch::Sender<bool>,
    /// Set for good when this node cannot belong to the cluster.
    estrangement: Mutex<Option<String>>,
    is_stopping: AtomicBool,
}

impl Cluster {
    pub fn join(name: &str, kafka: Arc<Kafka>, governance: &Arc<Governance>) -> Result<Self, BadName> {
        let topic =
            crate::catalog::is_plain_name(name).then(|| format!("waybill.cluster.{name}").into()).ok_or(BadName)?;
        let (proposed, is_caught_up, estrangement, is_stopping) = Default::default();
        let cluster = Self(Arc::new(Shared {
            topic,
            kafka,
            governance: governance.clone(),
            proposed,
            is_caught_up,
            estrangement,
            is_stopping,
        }));
        governance.join(Box::new(cluster.clone()));
        let (shared, runtime) = (cluster.0.clone(), tokio::runtime::Handle::current());
        std::thread::spawn(move || {
            while let Err(error) = shared.follow(&runtime) {
                tracing::debug!(%error, "cannot follow the cluster yet");
                std::thread::sleep(Duration::from_millis(250));
            }
        });
        Ok(cluster)
    }

    /// Returns once this node has read all that the topic held when it was found.
    pub async fn caught_up(&self) {
        let _ = self.0.is_caught_up.subscribe().wait_for(|is_caught_up| *is_caught_up).await;
    }

    pub fn stop(&self) {
        self.0.is_stopping.store(true, Ordering::Relaxed);
    }
}

impl Carrier for Cluster {
    fn propose(&self, amendment: Amendment) -> BoxFuture<'_, Result<(), GovernanceError>> {
        Box::pin(async move {
            if self.trouble().is_none() && self.0.kafka.is_up() {
                let _ = tokio::time::timeout(CATCH_UP_TIME, self.caught_up()).await;
            }
            if !self.0.kafka.is_up() || !*self.0.is_caught_up.borrow() {
                return Err(GovernanceError::CutOff(
                    self.trouble().unwrap_or_else(|| "this node is cut off from Kafka, and so from its cluster".into()),
                ));
            }
            let (verdict, heard) = oneshot::channel();
            self.0.proposed.lock().insert(amendment.id, verdict);
            let sent = self.0.send(&amendment).await;
            let outcome = match sent {
                Ok(()) => tokio::time::timeout(VERDICT_TIME, heard).await.ok().and_then(Result::ok),
                Err(_) => None,
            };
            self.0.proposed.lock().remove(&amendment.id);
            match outcome {
                Some(has_won) => has_won.then_some(()).ok_or(GovernanceError::Lost),
                None => Err(GovernanceError::CutOff(format!(
                    "{}; look whether it was made before trying again",
                    sent.err().unwrap_or("Kafka did not confirm the change".into())
                ))),
            }
        })
    }

    fn trouble(&self) -> Option<String> {
        self.0.estrangement.lock().clone()
    }
}

impl Shared {
    async fn send(&self, amendment: &Amendment) -> Result<(), String> {
        let services = &self.governance.services;
        for record in parts::split(
            amendment,
            services.store.common_sealer(),
            &self.topic,
            services.config.limits.event_size.0 as usize / 2,
        ) {
            self.kafka.send_now(&self.topic, &record).await.map_err(|fault| fault.to_string())?;
        }
        Ok(())
    }

    fn follow(&self, runtime: &tokio::runtime::Handle) -> Result<(), BrokerError> {
        let (services, ledger) = (&self.governance.services, &self.governance.ledger);
        if self.is_stopping.load(Ordering::Relaxed) {
            return Ok(());
        }
        let mut end = self.find_end(runtime)?;
        let own = self.own_state().filter(|_| ledger.head().amendment.is_nil());
        if let Some(founding) = own.as_ref().filter(|_| end == 0) {
            runtime.block_on(self.send(founding)).map_err(|_| BrokerError::Unreachable)?;
            end = 1;
        } else if ledger.head().cluster_offset > end {
            return self.estrange("the cluster's topic was deleted or cut short; give one node a new cluster name, and join the others to it with an empty data_dir");
        }
        let bell = services.broker.bell();
        let mut feed = Feed::new(
            &services.broker,
            format!("waybill-{}-cluster", services.store.id()),
            Membership::Alone,
            bell.clone(),
        );
        feed.follow(&self.topic, Home::Kafka, Offsets::from([(0, ledger.head().cluster_offset)]), Origin::Earliest);
        let (mut assembly, mut read) = (parts::Assembly::default(), ledger.head().cluster_offset);
        while !self.is_stopping.load(Ordering::Relaxed) {
            let polled = feed.poll()?;
            for consumed in &polled.records {
                read = consumed.offset + 1;
                let amendment = match assembly.add(&consumed.record, services.store.common_sealer(), &self.topic) {
                    Ok(Some(amendment)) => amendment,
                    Err(_) if consumed.offset == 0 => {
                        return self.estrange("this node's master key is not the cluster's");
                    }
                    _ => continue,
                };
                let (id, has_won) = (amendment.id, amendment.parent == ledger.head().amendment);
                if has_won
                    && amendment.parent.is_nil()
                    && own.as_ref().is_some_and(|own| own.author != amendment.author)
                {
                    return self.estrange("this node has a catalog of its own, and the cluster has another; join with an empty data_dir and the cluster's key");
                }
                if has_won {
                    runtime.block_on(self.governance.adopt(amendment, None, Some(read)))?;
                }
                self.proposed.lock().remove(&id).map(|verdict| verdict.send(has_won));
            }
            self.is_caught_up.send_if_modified(|is_caught_up| read >= end && !std::mem::replace(is_caught_up, true));
            if polled.records.is_empty() {
                bell.wait(Duration::from_millis(100));
            }
        }
        Ok(())
    }

    /// Creates the topic if it is missing.
    fn find_end(&self, runtime: &tokio::runtime::Handle) -> Result<u64, BrokerError> {
        let found = self.kafka.bounds(&self.topic);
        if let Err(BrokerError::NoTopic) = found {
            let config = [("retention.ms", "-1"), ("retention.bytes", "-1"), ("cleanup.policy", "delete")]
                .map(|(name, value)| (name.into(), value.into()));
            let wanted = Wanted { partitions: Some(1), replication: None, config: config.into() };
            runtime.block_on(self.kafka.create(&[(&self.topic, &wanted)]))?;
        }
        Ok(found?.1.get(&0).copied().unwrap_or(0))
    }

    /// What a node that has run alone brings to the cluster that it founds.
    fn own_state(&self) -> Option<Amendment> {
        let (governance, head) = (&self.governance, self.governance.ledger.head());
        let edits: Vec<_> = governance
            .catalog()
            .entries()
            .map(|(id, entry)| Edit { id: id.clone(), entry: Some(entry.clone()) })
            .collect();
        let tokens = governance.services.tokens.all().into_iter().filter(|token| token.grant.name != ADMIN);
        let tokens: Vec<_> = tokens.map(|token| (token.grant.name.clone(), Some((*token).clone()))).collect();
        (!edits.is_empty() || !tokens.is_empty())
            .then(|| Amendment::after(&head, &format!("node {}", governance.services.store.id()), edits, tokens))
    }

    fn estrange(&self, reason: &str) -> Result<(), BrokerError> {
        tracing::error!(reason, "this node takes no part in its cluster");
        *self.estrangement.lock() = Some(reason.into());
        Ok(())
    }
}
