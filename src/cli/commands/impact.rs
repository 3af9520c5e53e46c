use serde_json::json;

use crate::{
    cli::{Context, Outcome, client::Call, offline::CatalogPaths, output, plans::READER_COLUMNS},
    lineage::{Impact, Lineage},
};

#[derive(clap::Args)]
pub struct Args {
    /// A field, such as `amount`, `items[].sku` or `orders.amount`
    #[arg(required_unless_present = "topic")]
    field: Option<String>,
    #[arg(long)]
    topic: Option<String>,
    /// Print Markdown, for a change ticket
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
    #[command(flatten)]
    catalog: CatalogPaths,
}

pub fn run(context: &Context, args: Args) -> Outcome {
    let impact: Impact = match args.catalog.load(context)? {
        Some(catalog) => Lineage::default().impact(&catalog, args.field.as_deref(), args.topic.as_deref())?,
        None => {
            context.client()?.get("lineage/impact").query(&[("field", &args.field), ("topic", &args.topic)]).parsed()?
        }
    };
    context.show(&impact, |impact| {
        let say = |text: String| {
            output::line(if args.markdown { output::markdown(&text) } else { text }).and_then(|()| output::line(""))
        };
        impact.warning.iter().for_each(|warning| output::note(format!("warning: {warning}")));
        let subject = impact.field.as_ref().map(|field| format!("{field} on ")).unwrap_or_default();
        let count =
            impact.readers.iter().map(|affected| &affected.reader).collect::<std::collections::BTreeSet<_>>().len();
        say(format!(
            "{subject}{}: {count} {}",
            if impact.topics.is_empty() { "no topic".into() } else { output::cell(&json!(impact.topics)) },
            if count == 1 { "reader" } else { "readers" }
        ))?;
        output::draw(&json!(impact.readers), &READER_COLUMNS, "Nobody reads it.", args.markdown)?;
        output::line("")?;
        for (heading, names) in
            [("Produced by", json!(impact.producers)), ("Need not be told", json!(impact.unaffected))]
        {
            if !names[0].is_null() {
                say(format!("{heading}: {}", output::cell(&names)))?;
            }
        }
        Ok(())
    })
}
