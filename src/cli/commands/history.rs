use serde_json::Value;

use crate::{
    catalog::Kind,
    cli::{
        Context, Outcome,
        client::{Call, collection, segment},
        output, plans,
    },
};

#[derive(clap::Args)]
pub struct Args {
    /// topic, route, subscription, consumer or event
    #[arg(value_parser = plans::word::<Kind>, requires = "name")]
    kind: Option<Kind>,
    name: Option<String>,
}

pub fn run(context: &Context, args: Args) -> Outcome {
    let (path, list, last) = match args.kind.zip(args.name) {
        Some((kind, name)) => {
            (format!("{}/{}/history", collection(kind), segment(&name)), "history", ("Action", "/action"))
        }
        None => ("revisions".into(), "revisions", ("Changed", "/changes")),
    };
    let answer: Value = context.client()?.get(&path).parsed()?;
    context.show(&answer, |answer| {
        let mut rows = answer[list].clone();
        for changes in rows
            .as_array_mut()
            .into_iter()
            .flatten()
            .filter_map(|row| row["changes"].as_array_mut())
            .filter(|changes| changes.len() > 5)
        {
            let more = changes.split_off(4).len();
            changes.push(format!("{more} more").into());
        }
        output::table(
            &rows,
            &[("Revision", "/revision"), ("Time", "/at"), ("Author", "/author"), last],
            "There are no revisions yet.",
        )
    })
}
