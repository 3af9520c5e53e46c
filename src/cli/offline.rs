//! Catalogs that are read from files, for commands that need no server.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{CliError, Context, Outcome, output};
use crate::{
    catalog::{Catalog, Rules, spec::Allow},
    config::Config,
    governance::{
        self, GovernanceError, NoBacklog, Plan, Proposal,
        load::{Draft, Secrets},
    },
    lineage::Lineage,
};

#[derive(clap::Args)]
pub(super) struct CatalogPaths {
    /// Answer from these catalog files, and not from a server
    #[arg(long = "catalog", value_name = "PATH")]
    paths: Vec<PathBuf>,
}

impl CatalogPaths {
    pub fn load(&self, context: &Context) -> Outcome<Option<Arc<Catalog>>> {
        (!self.paths.is_empty()).then(|| load(&context.settings()?, &self.paths).map(Arc::new)).transpose()
    }
}

pub(super) fn read(settings: &Config, paths: &[PathBuf], secrets: Secrets) -> Draft {
    Draft::from_paths(paths, Path::new(""), settings.limits.catalog_size.0, secrets)
}

/// The files as a catalog. If they have problems, it prints them and fails.
pub(super) fn load(settings: &Config, paths: &[PathBuf]) -> Outcome<Catalog> {
    // Topics are on Kafka here whatever this machine's settings say, since that is where the stricter rules are.
    let empty = Catalog::empty(Arc::new(Rules { has_kafka: true, ..Rules::new(settings)? }));
    let (plan, catalog) = replace(settings, &empty, paths, BTreeSet::new());
    plan.problems.iter().for_each(|problem| output::note(format!("error: {problem}")));
    catalog.ok_or(CliError::Reported)
}

/// What a reload of these files would do to a catalog that came from files. There is no catalog if it is refused.
pub(super) fn replace(
    settings: &Config,
    current: &Catalog,
    paths: &[PathBuf],
    allow: BTreeSet<Allow>,
) -> (Plan, Option<Catalog>) {
    let proposal = Proposal { allow, is_reload: true, ..Proposal::new(read(settings, paths, Secrets::Leave), "check") };
    match Lineage::default().read(current, |graph| governance::plan(graph, &proposal, 1, settings, &NoBacklog)) {
        Ok((plan, _, update)) => (plan, Some(update.catalog)),
        Err(GovernanceError::Refused(_, plan)) => (*plan, None),
        Err(other) => (
            Plan { problems: vec![crate::catalog::Problem::general(other, "Check the files")], ..Plan::default() },
            None,
        ),
    }
}
