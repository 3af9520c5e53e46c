//! The catalog in the store: each resource as it is, its earlier versions, and the list of revisions.

use std::{collections::BTreeSet, sync::Arc};

use jiff::Timestamp;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Change, GovernanceError};
use crate::{
    auth::Token,
    catalog::{Catalog, Edit, Entry, Resource, ResourceId, Rules},
    config::DEPTH_MAX,
    store::{self, Batch, Store, StoreError},
};

const ENTRIES: &str = "catalog";
const HEAD: &str = "head";
const REVISIONS: &str = "revisions";

/// One change to the catalog or the tokens.
#[derive(Clone, Serialize, Deserialize)]
pub struct Amendment {
    pub id: Uuid,
    pub parent: Uuid,
    /// A change of tokens makes no revision, and repeats the last one's number.
    pub revision: u64,
    pub author: String,
    pub at: Timestamp,
    pub edits: Vec<Edit>,
    pub tokens: Vec<(String, Option<Token>)>,
}

impl Amendment {
    pub fn after(head: &Head, author: &str, edits: Vec<Edit>, tokens: Vec<(String, Option<Token>)>) -> Self {
        let revision = head.revision + u64::from(!edits.is_empty());
        Self {
            id: crate::event::random_id(),
            parent: head.amendment,
            revision,
            author: author.into(),
            at: Timestamp::now(),
            edits,
            tokens,
        }
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Head {
    pub revision: u64,
    /// The last amendment that came through the cluster's topic, and the offset after it.
    pub amendment: Uuid,
    pub cluster_offset: u64,
    cluster: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Revision {
    pub revision: u64,
    pub author: String,
    pub at: Timestamp,
    pub changes: Vec<Change>,
}

/// A resource as one revision left it.
#[derive(Serialize, Deserialize)]
pub struct Version {
    pub revision: u64,
    pub author: String,
    pub at: Timestamp,
    /// `None` when that revision deleted it.
    pub resource: Option<Resource>,
}

impl From<&Entry> for Version {
    fn from(entry: &Entry) -> Self {
        Self {
            revision: entry.revision,
            author: entry.changed_by.clone(),
            at: entry.changed_at,
            resource: Some(entry.resource.clone()),
        }
    }
}

pub struct Ledger {
    store: Store,
    head: Mutex<Head>,
}

fn to_json(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).unwrap_or_default()
}

fn history_lane(id: &ResourceId) -> String {
    format!("history/{}/{}", id.kind, id.name)
}

impl Ledger {
    /// Loads the stored catalog. It was sound when it was stored, so it runs even if the settings have become stricter.
    pub fn load(store: &Store, rules: Arc<Rules>, cluster: Option<&str>) -> Result<(Self, Catalog), StoreError> {
        let mut head = store.get(HEAD, store.key(&[]))?.map_or(Ok(Head::default()), |bytes| store::decode(&bytes))?;
        // A place in one cluster's topic means nothing in another's, or after changes that were made alone.
        if head.cluster.as_deref() != cluster {
            head = Head { revision: head.revision, cluster: cluster.map(String::from), ..Head::default() };
        }
        let mut edits = Vec::new();
        store.scan(ENTRIES, |_, _, bytes| match serde_json::from_slice::<Entry>(&bytes) {
            Ok(entry) => edits.push(Edit { id: entry.resource.id(), entry: Some(entry.into()) }),
            Err(_) => tracing::error!("a stored resource cannot be read"),
        })?;
        edits.sort_by(|a, b| a.id.cmp(&b.id));
        let mut lenient = Rules::clone(&rules);
        lenient.limits.rule_depth = DEPTH_MAX;
        let mut update = Catalog::empty(lenient.into()).update(&edits);
        update.catalog.rules = rules;
        update.problems.iter().take(20).for_each(|problem| tracing::warn!(%problem, "in the stored catalog"));
        Ok((Self { store: store.clone(), head: head.into() }, update.catalog))
    }

    pub fn head(&self) -> Head {
        self.head.lock().clone()
    }

    /// Commits an amendment, with whatever else is in `batch`.
    pub(super) async fn write(
        &self,
        amendment: &Amendment,
        before: &Catalog,
        cluster_offset: Option<u64>,
        mut batch: Batch,
    ) -> Result<(), StoreError> {
        let Amendment { revision, author, at, edits, .. } = amendment;
        let mut changes = Vec::with_capacity(edits.len());
        for Edit { id, entry } in edits {
            let (key, old) = (
                self.store.key(&[id.kind.plural().as_bytes(), id.name.as_bytes()]),
                before.entry(id).map(|old| &**old),
            );
            let superseded =
                old.filter(|old| entry.as_ref().is_none_or(|new| new.revision != old.revision)).map(Version::from);
            let deletion = entry.is_none().then(|| Version {
                revision: *revision,
                author: author.clone(),
                at: *at,
                resource: None,
            });
            superseded.iter().chain(&deletion).for_each(|version| batch.enqueue(history_lane(id), 0, to_json(version)));
            match entry {
                Some(entry) => batch.put(ENTRIES, key, to_json(entry)),
                None => batch.delete(ENTRIES, key),
            }
            changes.push(Change::between(id, old, entry.as_deref()));
        }
        if !changes.is_empty() {
            batch.append(
                REVISIONS,
                vec![to_json(&Revision { revision: *revision, author: author.clone(), at: *at, changes }).into()],
            );
        }
        let head = match cluster_offset {
            Some(cluster_offset) => {
                Head { revision: *revision, amendment: amendment.id, cluster_offset, ..self.head() }
            }
            None => Head { revision: *revision, ..self.head() },
        };
        batch.put(HEAD, self.store.key(&[]), store::encode(&head));
        self.store.commit(batch).await?;
        *self.head.lock() = head;
        Ok(())
    }

    /// Oldest first. Blocks.
    pub fn history(&self, catalog: &Catalog, id: &ResourceId) -> Result<Vec<Version>, StoreError> {
        let mut versions = Vec::new();
        self.store.scan_lane(&history_lane(id), 0, |item| {
            versions.extend(item.value.and_then(|bytes| serde_json::from_slice(&bytes).ok()));
            true
        })?;
        versions.extend(catalog.entry(id).map(|entry| Version::from(&**entry)));
        Ok(versions)
    }

    /// The newest `count` revisions, oldest first. Blocks.
    pub fn revisions(&self, count: u64) -> Result<Vec<Revision>, StoreError> {
        let end = self.store.extent(REVISIONS).next;
        let entries = self.store.read_log(REVISIONS, end.saturating_sub(count), usize::MAX)?.entries();
        Ok(entries.filter_map(|(_, _, entry)| serde_json::from_slice(&entry).ok()).collect())
    }

    /// What to apply and what to delete, to have the catalog as a revision left it. Blocks.
    pub(super) fn changes_back_to(
        &self,
        catalog: &Catalog,
        revision: u64,
    ) -> Result<(Vec<Resource>, Vec<ResourceId>), GovernanceError> {
        let since = self.head().revision.checked_sub(revision).filter(|_| revision > 0);
        let later = self.revisions(since.ok_or_else(|| GovernanceError::NotFound(format!("revision {revision}")))?)?;
        let touched: BTreeSet<_> = later.into_iter().flat_map(|later| later.changes).map(|change| change.id).collect();
        let (mut resources, mut removals) = (Vec::new(), Vec::new());
        for id in touched {
            match self
                .history(catalog, &id)?
                .into_iter()
                .rfind(|version| version.revision <= revision)
                .and_then(|version| version.resource)
            {
                Some(resource) => resources.push(resource),
                None => removals.extend(catalog.entry(&id).map(|_| id.clone())),
            }
        }
        Ok((resources, removals))
    }
}
