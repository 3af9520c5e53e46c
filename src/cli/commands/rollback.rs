use crate::cli::{Context, Outcome, plans};

#[derive(clap::Args)]
pub struct Args {
    /// The revision to go back to, from `waybill history`
    revision: u64,
    #[command(flatten)]
    change: plans::Change,
}

pub fn run(context: &Context, args: Args) -> Outcome {
    args.change.make(context, context.client()?.post(&format!("revisions/{}/rollback", args.revision)))
}
