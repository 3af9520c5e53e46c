use reqwest::Method;

use crate::{
    catalog::Kind,
    cli::{
        Context, Outcome,
        client::{collection, segment},
        plans,
    },
};

#[derive(clap::Args)]
pub struct Args {
    /// topic, route, subscription, consumer or event
    #[arg(value_parser = plans::word::<Kind>)]
    kind: Kind,
    name: String,
    #[command(flatten)]
    change: plans::Change,
}

pub fn run(context: &Context, args: Args) -> Outcome {
    args.change.make(
        context,
        context.client()?.api(Method::DELETE, &format!("{}/{}", collection(args.kind), segment(&args.name))),
    )
}
