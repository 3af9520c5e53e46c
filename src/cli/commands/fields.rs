use serde_json::{Value, json};

use crate::{
    cli::{
        Context, Outcome,
        client::{Call, segment},
        offline::CatalogPaths,
        output,
    },
    lineage::Lineage,
};

#[derive(clap::Args)]
pub struct Args {
    /// A consumer or a subscription
    consumer: String,
    /// Print Markdown, for a change ticket
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
    #[command(flatten)]
    catalog: CatalogPaths,
}

pub fn run(context: &Context, args: Args) -> Outcome {
    let answer: Value = match args.catalog.load(context)? {
        Some(catalog) => {
            json!({"consumer": args.consumer, "fields": Lineage::default().read(&catalog, |graph| graph.fields_of(&args.consumer))?})
        }
        None => context.client()?.get(&format!("lineage/fields/{}", segment(&args.consumer))).parsed()?,
    };
    context.show(&answer, |answer| {
        let mut rows = answer["fields"].clone();
        for row in rows.as_array_mut().into_iter().flatten().filter(|row| row["also_read_by"][0].is_null()) {
            row["also_read_by"] = "nobody else".into();
        }
        let columns = [
            ("Topic", "/topic"),
            ("Field", "/field"),
            ("Source", "/sources"),
            ("In schema", "/in_schema"),
            ("Also read by", "/also_read_by"),
        ];
        output::draw(&rows, &columns, "It reads nothing.", args.markdown)
    })
}
