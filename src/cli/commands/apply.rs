use std::path::PathBuf;

use crate::{
    catalog::spec::CatalogFile,
    cli::{Context, Outcome, offline, plans},
    governance::{Plan, load::Secrets},
};

#[derive(clap::Args)]
pub struct Args {
    /// Catalog files, or folders of them
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    options: plans::Options,
}

/// Schema files and secrets are read here, where the files are.
pub fn run(context: &Context, args: Args, is_dry_run: bool) -> Outcome {
    let draft = offline::read(&context.settings()?, &args.paths, Secrets::Read);
    let file: CatalogFile = draft.resources.iter().map(|(resource, _)| resource.clone()).collect();
    // With mistakes in the files, the server is still asked about the rest, so that one run reports everything.
    let planned = context.client().and_then(|client| {
        args.options.ask(client.post("apply").json(&file), is_dry_run || !draft.problems.is_empty())
    });
    let mut plan = if draft.problems.is_empty() { planned? } else { planned.unwrap_or_else(|_| Plan::default()) };
    for problems in [&mut plan.problems, &mut plan.warnings] {
        problems.retain(|problem| !draft.explains(problem));
        problems.iter_mut().for_each(|problem| problem.line = None);
    }
    plan.problems.extend(draft.problems.iter().cloned());
    [&mut plan.problems, &mut plan.warnings].into_iter().for_each(|problems| draft.locate(problems));
    args.options.show(context, &plan)
}
