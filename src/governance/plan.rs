//! What a change would do, and whether it may be made. Nothing here touches the store, so it also runs offline.

use std::{
    collections::{BTreeSet, HashSet},
    sync::Arc,
};

use serde::{Deserialize, Serialize};

use super::{GovernanceError, Services, gate, load::Draft, permissions, warnings};
use crate::{
    auth::Grant,
    catalog::{Edit, Entry, Kind, Problem, Resource, ResourceId, Topic, Update, spec::Allow},
    config::{Config, Secret},
    lineage::{Affected, Graph, diff::FieldChange},
};

pub struct Proposal {
    pub draft: Draft,
    pub removals: Vec<ResourceId>,
    /// The draft is the settings' files: they own what they name, and what they no longer name goes.
    pub is_reload: bool,
    pub allow: BTreeSet<Allow>,
    pub author: String,
    /// Set for a `subscribe` token, which may change only its own.
    pub application: Option<Grant>,
}

impl Proposal {
    pub fn new(draft: Draft, author: &str) -> Self {
        Self {
            draft,
            removals: Vec::new(),
            is_reload: false,
            allow: BTreeSet::new(),
            author: author.into(),
            application: None,
        }
    }
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Plan {
    /// Set once the change is made.
    pub revision: Option<u64>,
    pub changes: Vec<Change>,
    pub unchanged: usize,
    pub schemas: Vec<SchemaChange>,
    pub warnings: Vec<Problem>,
    pub problems: Vec<Problem>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Change {
    #[serde(flatten)]
    pub id: ResourceId,
    pub action: Action,
    /// For an update, the members that differ.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub members: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Create,
    Update,
    Delete,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct SchemaChange {
    pub topic: Arc<str>,
    pub fields: Vec<FieldChange>,
    /// Who must be told.
    pub affected: Vec<Affected>,
}

/// Why a plan is refused. When there are several reasons, the first of these is given.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Refusal {
    Forbidden,
    FileOwned,
    Invalid,
    NeedsAllow,
}

/// What is undelivered.
pub trait Backlogs {
    fn of_topic(&self, topic: &str) -> u64;
    fn of_lane(&self, lane: &str) -> u64;
    /// The records that some subscription has yet to read, where the topic is read from now or on their way there.
    fn unread(&self, topic: &Topic) -> u64;
}

pub struct NoBacklog;

impl Backlogs for NoBacklog {
    fn of_topic(&self, _: &str) -> u64 {
        0
    }

    fn of_lane(&self, _: &str) -> u64 {
        0
    }

    fn unread(&self, _: &Topic) -> u64 {
        0
    }
}

impl Backlogs for Services {
    fn of_topic(&self, topic: &str) -> u64 {
        self.publisher.undelivered(topic)
    }

    fn of_lane(&self, lane: &str) -> u64 {
        self.deliveries.waiting(lane)
    }

    fn unread(&self, topic: &Topic) -> u64 {
        let on_their_way = if topic.is_kept_locally() { 0 } else { self.of_topic(&topic.name) };
        // While Kafka is away, what is on it cannot be counted.
        on_their_way + self.broker.unread(topic).unwrap_or_default()
    }
}

impl Change {
    pub(super) fn between(id: &ResourceId, old: Option<&Entry>, new: Option<&Entry>) -> Self {
        let (action, members) = match (old, new) {
            (Some(old), Some(new)) => {
                let (before, after) = (old.resource.to_value(), new.resource.to_value());
                let names: BTreeSet<_> = [&before, &after]
                    .into_iter()
                    .filter_map(|value| value.as_object())
                    .flat_map(|members| members.keys())
                    .collect();
                let own = [("file", old.file != new.file), ("paused", old.is_paused != new.is_paused)];
                let differing = names.into_iter().filter(|name| before[name] != after[name]).cloned();
                (
                    Action::Update,
                    differing
                        .chain(own.into_iter().filter(|(_, differs)| *differs).map(|(name, _)| name.into()))
                        .collect(),
                )
            }
            (None, _) => (Action::Create, Vec::new()),
            (_, None) => (Action::Delete, Vec::new()),
        };
        Self { id: id.clone(), action, members }
    }
}

/// Gives the plan, its edits, and the catalog that they make.
pub fn plan(
    current: Graph<'_>,
    proposal: &Proposal,
    revision: u64,
    config: &Config,
    backlogs: &dyn Backlogs,
) -> Result<(Plan, Vec<Edit>, Update), GovernanceError> {
    let (catalog, draft, mut plan) = (current.catalog, &proposal.draft, Plan::default());
    let mut refusals: Vec<_> = draft.problems.iter().map(|problem| (Refusal::Invalid, problem.clone())).collect();
    let edits = edits(current, proposal, revision, &mut plan, &mut refusals)?;
    if let Some(grant) = &proposal.application {
        refusals.extend(
            permissions::oversteps(catalog, &edits, grant, &config.channels.allow)
                .into_iter()
                .map(|problem| (Refusal::Forbidden, problem)),
        );
    }
    if refusals.iter().any(|(refusal, _)| *refusal == Refusal::Forbidden) {
        refusals.retain(|(refusal, _)| *refusal == Refusal::Forbidden);
        return Err(refused(plan, refusals, draft));
    }
    let update = catalog.update(&edits);
    refusals.extend(update.problems.iter().map(|problem| (Refusal::Invalid, problem.clone())));
    plan.changes = edits
        .iter()
        .map(|edit| Change::between(&edit.id, catalog.entry(&edit.id).map(|old| &**old), edit.entry.as_deref()))
        .collect();
    let next = Graph { catalog: &update.catalog, ..current };
    let mut gate = gate::Gate { before: catalog, after: next, proposal, plan: &mut plan, refusals: &mut refusals };
    update.topics.iter().for_each(|name| gate.topic(name, backlogs));
    edits.iter().for_each(|edit| gate.channels(&edit.id, backlogs));
    let own: HashSet<_> = draft.problems.iter().collect();
    refusals.retain(|(_, problem)| !draft.explains(problem) || own.contains(problem));
    plan.warnings.extend(warnings::of(next, &edits, config));
    plan.warnings.retain(|warning| !draft.explains(warning));
    // An application is told nothing of other people's resources.
    if proposal.application.is_some() {
        let edited: HashSet<_> = edits.iter().map(|edit| &edit.id).collect();
        plan.warnings.retain(|warning| warning.id().is_some_and(|id| edited.contains(&id)));
    }
    draft.locate(&mut plan.warnings);
    if refusals.is_empty() { Ok((plan, edits, update)) } else { Err(refused(plan, refusals, draft)) }
}

fn refused(mut plan: Plan, refusals: Vec<(Refusal, Problem)>, draft: &Draft) -> GovernanceError {
    let refusal = refusals.iter().map(|(refusal, _)| *refusal).min().unwrap_or(Refusal::Invalid);
    plan.problems = refusals.into_iter().map(|(_, problem)| problem).collect();
    draft.locate(&mut plan.problems);
    plan.problems.dedup();
    GovernanceError::Refused(refusal, plan.into())
}

fn edits(
    current: Graph<'_>,
    proposal: &Proposal,
    revision: u64,
    plan: &mut Plan,
    refusals: &mut Vec<(Refusal, Problem)>,
) -> Result<Vec<Edit>, GovernanceError> {
    let (catalog, now, mut edits) = (current.catalog, jiff::Timestamp::now(), Vec::new());
    let owned = |id: &ResourceId, file: &str| {
        (
            Refusal::FileOwned,
            Problem::new(id, "", format!("it belongs to the file {file}"), "Change it there, and reload"),
        )
    };
    for (resource, file) in &proposal.draft.resources {
        let id = resource.id();
        let old = catalog.entry(&id);
        let resource = with_kept_secrets(resource, old.map(|old| &old.resource)).unwrap_or_else(|| {
            refusals.push((
                Refusal::Invalid,
                Problem::new(
                    &id,
                    "",
                    "a secret is hidden, and there is no stored one like it to keep",
                    "Give the secret itself",
                ),
            ));
            resource.clone()
        });
        let file = if proposal.is_reload { file.clone() } else { old.and_then(|old| old.file.clone()) };
        let is_foreign = proposal
            .application
            .as_ref()
            .is_some_and(|grant| old.is_some_and(|old| old.made_by.as_ref() != Some(&grant.name)));
        if old.is_some_and(|old| old.resource == resource && old.file == file) && !is_foreign {
            plan.unchanged += 1;
            continue;
        }
        refusals.extend(file.as_ref().filter(|_| !proposal.is_reload).map(|file| owned(&id, file)));
        let entry = Entry {
            made_by: old.map_or_else(
                || proposal.application.as_ref().map(|grant| grant.name.clone()),
                |old| old.made_by.clone(),
            ),
            born: old.map_or(revision, |old| old.born),
            is_paused: old.is_some_and(|old| old.is_paused),
            changed_at: now,
            changed_by: proposal.author.clone(),
            resource,
            file,
            revision,
        };
        edits.push(Edit { id, entry: Some(entry.into()) });
    }
    for id in &proposal.removals {
        let entry =
            catalog.entry(id).ok_or_else(|| match catalog.topic(&id.name).filter(|_| id.kind == Kind::Topic) {
                Some(_) if proposal.application.is_none() => GovernanceError::Invalid(format!(
                    "{id} has no declaration of its own: it is built in, or goes with the topic or event that names it"
                )),
                _ => GovernanceError::NotFound(id.to_string()),
            })?;
        refusals.extend(entry.file.as_ref().map(|file| owned(id, file)));
        edits.push(Edit { id: id.clone(), entry: None });
    }
    // A file that could not be read says nothing about what was taken out of it.
    if proposal.is_reload && proposal.draft.problems.iter().all(|problem| problem.kind.is_some()) {
        let dropped = catalog.entries().filter(|(id, entry)| entry.file.is_some() && !proposal.draft.names(id));
        edits.extend(dropped.map(|(id, _)| Edit { id: id.clone(), entry: None }));
        // This is what a volume that failed to mount looks like.
        if !proposal.draft.has_files() && !edits.is_empty() {
            let problem = Problem::general(
                "there is no catalog file at all",
                "Restore the files; to remove everything, leave one with `topics: []`",
            );
            refusals.push((Refusal::Invalid, problem));
        }
    }
    Ok(edits)
}

/// Puts stored secrets in place of hidden ones. A channel keeps its secrets only while the rest of it is unchanged,
/// so they cannot be pointed at another receiver.
fn with_kept_secrets(resource: &Resource, old: Option<&Resource>) -> Option<Resource> {
    let (mut new, hidden) = (resource.clone(), Secret::hidden());
    match (&mut new, old) {
        (Resource::Route(new), Some(Resource::Route(old))) => {
            if let Some(secret) = Arc::make_mut(new)
                .callback
                .iter_mut()
                .flat_map(|callback| &mut callback.secret)
                .find(|secret| **secret == hidden)
            {
                *secret = old.callback.as_ref()?.secret.clone()?;
            }
        }
        (Resource::Subscription(new), Some(before @ Resource::Subscription(old))) => {
            let Resource::Subscription(shown) = before.redacted() else { return None };
            let mut unused: Vec<_> = shown.channels.iter().zip(&old.channels).collect();
            for channel in &mut Arc::make_mut(new).channels {
                if let Some(place) = unused.iter().position(|(shown, _)| *shown == channel) {
                    *channel = unused.remove(place).1.clone();
                }
            }
        }
        _ => {}
    }
    new.secrets_mut().iter().all(|secret| **secret != hidden).then_some(new)
}
