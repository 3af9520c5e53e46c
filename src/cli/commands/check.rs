use std::{path::PathBuf, time::Instant};

use serde_json::json;

use crate::{
    cli::{CliError, Context, Outcome, offline, output, plans},
    governance::{Action, load::Secrets},
};

#[derive(clap::Args)]
pub struct Args {
    /// Catalog files, or folders of them
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The catalog as it is today, to run the gate against
    #[arg(long, value_name = "PATH")]
    against: Vec<PathBuf>,
    /// Only read the files, and say how long that took
    #[arg(long, conflicts_with = "against")]
    parse_only: bool,
    #[command(flatten)]
    options: plans::Options,
}

pub fn run(context: &Context, args: Args) -> Outcome {
    let (settings, started) = (context.settings()?, Instant::now());
    if args.parse_only {
        let draft = offline::read(&settings, &args.paths, Secrets::Leave);
        let report = json!({"seconds": started.elapsed().as_secs_f64(), "resources": draft.resources.len()});
        draft.problems.iter().for_each(|problem| output::note(format!("error: {problem}")));
        context.show(&report, |report| {
            output::line(format!("Read {} resources in {:.3?}.", report["resources"], started.elapsed()))
        })?;
        return if draft.problems.is_empty() { Ok(()) } else { Err(CliError::Reported) };
    }
    let current = offline::load(&settings, &args.against)?;
    let (mut plan, _) =
        offline::replace(&settings, &current, &args.paths, args.options.allow.iter().copied().collect());
    // Two checkouts are in different folders, which is no change.
    let count = plan.changes.len();
    plan.changes.iter_mut().for_each(|change| change.members.retain(|member| member != "file"));
    plan.changes.retain(|change| change.action != Action::Update || !change.members.is_empty());
    plan.unchanged += count - plan.changes.len();
    if args.against.is_empty() && plan.problems.is_empty() && !context.json {
        plan.warnings.iter().for_each(|warning| output::note(format!("warning: {warning}")));
        return output::line(match plan.warnings.len() {
            0 => format!("{} resources, and no problems.", plan.changes.len()),
            count => format!("{} resources, and no errors. Warnings: {count}.", plan.changes.len()),
        });
    }
    args.options.show(context, &plan)
}
