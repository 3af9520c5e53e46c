//! Changing the catalog and looking at it: loading, plan, gate, apply, history, provisioning, import and export.

pub mod asyncapi;
mod dead_letters;
mod effects;
mod explain;
pub mod export;
mod gate;
mod ledger;
mod lineage_check;
pub mod load;
mod permissions;
mod plan;
mod provision;
mod status;
mod tokens;
mod views;
mod warnings;

use std::{
    collections::BTreeSet,
    sync::{Arc, OnceLock},
};

use futures_util::future::BoxFuture;
use parking_lot::Mutex;

pub use dead_letters::{DeadSelection, Handled};
pub use explain::Sample;
pub use ledger::{Amendment, Head, Ledger};
pub use lineage_check::LineageReport;
pub use plan::{Action, Change, NoBacklog, Plan, Proposal, Refusal, plan};
pub use views::Listing;

use crate::{
    auth::{Grant, Tokens},
    broker::{Broker, BrokerError},
    catalog::{Catalog, Edit, Entry, Kind, Live, ResourceId, spec::Allow},
    config::Config,
    delivery::Deliveries,
    lineage::Lineage,
    publish::Publisher,
    rooms::Rooms,
    routing::Router,
    store::{Store, StoreError},
    subscriptions::Subscriptions,
};
use load::{Draft, Secrets};

/// How often a change is planned again after another node got in first with an unrelated one.
const ATTEMPTS_MAX: usize = 5;

#[derive(Debug, thiserror::Error)]
pub enum GovernanceError {
    #[error("{}", .1.problems.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n"))]
    Refused(Refusal, Box<Plan>),
    #[error("there is no {0}")]
    NotFound(String),
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    Exists(String),
    #[error("another node changed the catalog first; look at it, and try again")]
    Lost,
    #[error("the catalog cannot be changed now: {0}")]
    CutOff(String),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Broker(#[from] BrokerError),
}

/// Has the nodes of a cluster agree on an amendment. It returns once this node has adopted it.
pub trait Carrier: Send + Sync {
    fn propose(&self, amendment: Amendment) -> BoxFuture<'_, Result<(), GovernanceError>>;
    /// Why this node takes no part in its cluster, if it does not.
    fn trouble(&self) -> Option<String>;
}

/// The running parts that governance steers and reports on.
pub struct Services {
    pub config: Config,
    pub catalog: Live,
    pub store: Store,
    pub broker: Broker,
    pub tokens: Tokens,
    pub publisher: Publisher,
    pub deliveries: Deliveries,
    pub rooms: Rooms,
    pub router: Router,
    pub subscriptions: Subscriptions,
    pub lineage: Lineage,
}

pub struct Governance {
    pub services: Services,
    pub ledger: Ledger,
    provisioner: provision::Provisioner,
    carrier: OnceLock<Box<dyn Carrier>>,
    /// One change is planned and made at a time.
    changing: tokio::sync::Mutex<()>,
    /// Dead letters are handled by one request at a time. That can take long, so no change waits for it.
    handling_letters: tokio::sync::Mutex<()>,
    /// Why the catalog's files are not in force, if they are not.
    file_error: Mutex<Option<String>>,
    started_at: jiff::Timestamp,
}

impl Governance {
    pub fn start(services: Services, ledger: Ledger) -> Arc<Self> {
        Arc::new(Self {
            provisioner: provision::Provisioner::start(&services),
            carrier: OnceLock::new(),
            changing: Default::default(),
            handling_letters: Default::default(),
            file_error: Mutex::default(),
            started_at: jiff::Timestamp::now(),
            services,
            ledger,
        })
    }

    pub fn join(&self, carrier: Box<dyn Carrier>) {
        let _ = self.carrier.set(carrier);
    }

    pub fn catalog(&self) -> Arc<Catalog> {
        self.services.catalog.load_full()
    }

    /// Plans a change and, unless it is a dry run, makes it: all of it or nothing. Once begun, it runs to its end.
    pub async fn change(self: &Arc<Self>, proposal: Proposal, is_dry_run: bool) -> Result<Plan, GovernanceError> {
        self.exclusively(move |this| async move {
            let mut attempts = 1..ATTEMPTS_MAX;
            loop {
                let (head, before, services) = (this.ledger.head(), this.catalog(), &this.services);
                let (mut plan, edits, update) = tokio::task::block_in_place(|| {
                    services
                        .lineage
                        .read(&before, |graph| plan(graph, &proposal, head.revision + 1, &services.config, services))
                })?;
                if is_dry_run || edits.is_empty() {
                    return Ok(plan);
                }
                let amendment = Amendment::after(&head, &proposal.author, edits.clone(), Vec::new());
                match this.enact(amendment, Some(update)).await {
                    Ok(()) => {
                        plan.revision = Some(head.revision + 1);
                        this.announce_schema_changes(&plan, &proposal.author).await;
                        return Ok(plan);
                    }
                    Err(GovernanceError::Lost)
                        if attempts.next().is_some()
                            && this
                                .catalog()
                                .differences(&before)
                                .all(|id| edits.iter().all(|edit| edit.id != *id)) => {}
                    Err(error) => return Err(error),
                }
            }
        })
        .await
    }

    /// Applies the files that the settings name. A bad file leaves the catalog as it is.
    pub async fn reload(
        self: &Arc<Self>,
        author: &str,
        allow: BTreeSet<Allow>,
        is_dry_run: bool,
    ) -> Result<Plan, GovernanceError> {
        let config = &self.services.config;
        if config.catalog.is_empty() {
            return self.release_files().await.map(|()| Plan::default());
        }
        let draft = tokio::task::block_in_place(|| {
            Draft::from_paths(&config.catalog, &config.folder, config.limits.catalog_size.0, Secrets::Read)
        });
        let outcome =
            self.change(Proposal { allow, is_reload: true, ..Proposal::new(draft, author) }, is_dry_run).await;
        if !is_dry_run {
            *self.file_error.lock() = outcome.as_ref().err().map(ToString::to_string);
        }
        outcome
    }

    /// With no files in the settings, what came from files stays, and belongs to the API.
    /// In a cluster it may be another node that has the files.
    async fn release_files(self: &Arc<Self>) -> Result<(), GovernanceError> {
        let is_alone = self.services.config.cluster.is_none();
        self.amend_entries("waybill", move |catalog| {
            let owned = catalog.entries().filter(|(_, entry)| is_alone && entry.file.is_some());
            Ok(owned.map(|(id, entry)| (id.clone(), Entry { file: None, ..Entry::clone(entry) })).collect())
        })
        .await
    }

    /// A paused subscription keeps its place in its topics. Pausing is no edit, so a file may own the subscription.
    pub async fn pause(self: &Arc<Self>, name: &str, is_paused: bool, grant: &Grant) -> Result<(), GovernanceError> {
        let (id, grant) = (ResourceId::new(Kind::Subscription, name), grant.clone());
        self.amend_entries(&grant.name.clone(), move |catalog| {
            let entry = permissions::visible(catalog, &id, &grant)?;
            Ok(Vec::from_iter((entry.is_paused != is_paused).then(|| (id, Entry { is_paused, ..Entry::clone(entry) }))))
        })
        .await
    }

    async fn amend_entries(
        self: &Arc<Self>,
        author: &str,
        amended: impl FnOnce(&Catalog) -> Result<Vec<(ResourceId, Entry)>, GovernanceError> + Send + 'static,
    ) -> Result<(), GovernanceError> {
        let author = author.to_owned();
        self.exclusively(move |this| async move {
            let head = this.ledger.head();
            let edits: Vec<_> = amended(&this.catalog())?
                .into_iter()
                .map(|(id, entry)| Edit { id, entry: Some(entry.into()) })
                .collect();
            if edits.is_empty() {
                Ok(())
            } else {
                this.enact(Amendment::after(&head, &author, edits, Vec::new()), None).await
            }
        })
        .await
    }

    /// Makes the catalog what it was just after a revision, as a new revision.
    pub async fn roll_back(
        self: &Arc<Self>,
        revision: u64,
        author: &str,
        allow: BTreeSet<Allow>,
        is_dry_run: bool,
    ) -> Result<Plan, GovernanceError> {
        let (resources, removals) =
            tokio::task::block_in_place(|| self.ledger.changes_back_to(&self.catalog(), revision))?;
        self.change(Proposal { allow, removals, ..Proposal::new(Draft::from_resources(resources), author) }, is_dry_run)
            .await
    }

    async fn enact(
        &self,
        amendment: Amendment,
        compiled: Option<crate::catalog::Update>,
    ) -> Result<(), GovernanceError> {
        match self.carrier.get() {
            Some(carrier) => carrier.propose(amendment).await,
            None => Ok(self.adopt(amendment, compiled, None).await?),
        }
    }

    async fn exclusively<T: Send + 'static, F: Future<Output = Result<T, GovernanceError>> + Send>(
        self: &Arc<Self>,
        work: impl FnOnce(Arc<Self>) -> F + Send + 'static,
    ) -> Result<T, GovernanceError> {
        let this = self.clone();
        to_its_end(async move {
            let _turn = this.changing.lock().await;
            work(this.clone()).await
        })
        .await
    }
}

/// Runs on a task of its own, so that a caller who hangs up cannot leave the work half done.
async fn to_its_end<T: Send + 'static>(
    work: impl Future<Output = Result<T, GovernanceError>> + Send + 'static,
) -> Result<T, GovernanceError> {
    tokio::spawn(work).await.unwrap_or(Err(StoreError::Closed.into()))
}
