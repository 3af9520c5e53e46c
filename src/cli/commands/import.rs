use std::path::PathBuf;

use serde_json::Value;

use crate::{
    cli::{CliError, Context, Outcome, output, plans},
    config::read_text,
    governance::{asyncapi, load},
};

#[derive(clap::Subcommand)]
pub enum Args {
    /// Print an AsyncAPI 3 document's channels as a catalog file
    Asyncapi {
        file: PathBuf,
        /// Apply it, in place of printing it
        #[arg(long)]
        apply: bool,
        #[command(flatten)]
        change: plans::Change,
    },
}

pub fn run(context: &Context, Args::Asyncapi { file, apply, change }: Args) -> Outcome {
    let failed = |message: String| CliError::Failed(format!("{}: {message}", file.display()));
    let text = read_text(&file, context.settings()?.limits.catalog_size.0)?;
    let document =
        load::parse::<Value>(&text).map_err(|problem| failed(problem.message))?.into_iter().next().unwrap_or_default();
    let imported = asyncapi::import(&document).map_err(|error| failed(error.to_string()))?;
    imported.notes.iter().for_each(|note| output::note(format!("note: {note}")));
    if apply {
        change.make(context, context.client()?.post("apply").json(&imported.catalog))
    } else {
        context.show(&imported.catalog, output::yaml)
    }
}
