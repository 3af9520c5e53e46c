use serde_json::Value;

use crate::{
    cli::{Context, Outcome, client::Call, output, plans},
    publish::EntryStatus,
};

#[derive(clap::Args, serde::Serialize)]
pub struct Args {
    #[arg(long)]
    topic: Option<String>,
    /// NOT_PROCESSING, RETRYING, DELETE or DEAD
    #[arg(long, value_parser = plans::word::<EntryStatus>)]
    status: Option<EntryStatus>,
    #[arg(short = 'n', long, default_value_t = 100)]
    limit: usize,
}

pub(super) const COLUMNS: [output::Column<'_>; 8] = [
    ("Id", "/id"),
    ("Topic", "/topic"),
    ("Status", "/status"),
    ("Retry_count", "/retry_count"),
    ("Max_retries", "/max_retries"),
    ("Last_attempt_at", "/last_attempt_at"),
    ("Next_retry_at", "/next_retry_at"),
    ("Error", "/error"),
];

pub fn run(context: &Context, args: Args) -> Outcome {
    let outbox: Value = context.client()?.get("outbox").query(&args).parsed()?;
    context.show(&outbox, |outbox| output::table(&outbox["entries"], &COLUMNS, "There are no entries."))
}
