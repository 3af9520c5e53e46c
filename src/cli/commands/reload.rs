use crate::cli::{Context, Outcome, plans};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    change: plans::Change,
}

pub fn run(context: &Context, args: Args) -> Outcome {
    args.change.make(context, context.client()?.post("reload"))
}
