use crate::{
    catalog::{Catalog, spec::CatalogFile},
    cli::{Context, Outcome, client::Call, offline::CatalogPaths, output},
    governance,
    lineage::Lineage,
};

#[derive(clap::Args)]
pub struct Args {
    format: Format,
    #[command(flatten)]
    catalog: CatalogPaths,
}

#[derive(Clone, Copy, clap::ValueEnum, serde::Serialize)]
#[serde(rename_all = "lowercase")]
enum Format {
    /// The catalog as one file, with its secrets hidden
    Catalog,
    /// The topics as AsyncAPI 3
    Asyncapi,
    /// Lineage as OpenLineage job events
    Openlineage,
    /// Lineage as a Mermaid chart
    Mermaid,
    /// A JSON Schema of catalog files, for editors
    Schema,
}

pub fn run(context: &Context, args: Args) -> Outcome {
    let draw = |catalog: &Catalog| Lineage::default().read(catalog, |graph| graph.draw("", usize::MAX));
    match (args.format, args.catalog.load(context)?) {
        (Format::Schema, _) => output::json(&schemars::schema_for!(CatalogFile)),
        (format, None) => {
            let path = format!("export/{}", output::cell(&serde_json::json!(format)));
            output::exact(context.client()?.get(&path).query(&[("yaml", !context.json)]).text()?)
        }
        (Format::Catalog, Some(catalog)) => context.show(&governance::export::catalog(&catalog), output::yaml),
        (Format::Asyncapi, Some(catalog)) => {
            context.show(&governance::export::asyncapi(&catalog, context.settings()?.kafka.as_ref()), output::yaml)
        }
        (Format::Openlineage, Some(catalog)) => {
            output::json(&draw(&catalog).open_lineage(context.settings()?.kafka.as_ref()))
        }
        (Format::Mermaid, Some(catalog)) => output::exact(draw(&catalog).mermaid()),
    }
}
