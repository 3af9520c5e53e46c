use serde_json::Value;

use crate::{
    cli::{CliError, Context, Outcome, client::Call, output},
    governance::DeadSelection,
};

#[derive(clap::Subcommand)]
pub enum Args {
    /// List them, oldest first
    List {
        /// Start after this number
        #[arg(long, default_value_t = 0)]
        after: u64,
        #[arg(short = 'n', long, default_value_t = 100)]
        limit: u64,
    },
    /// Send them again
    Replay(Which),
    /// Delete them for good
    Discard(Which),
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
pub struct Which {
    /// Their numbers, or the ids of their events or notifications
    ids: Vec<String>,
    /// All of one topic or subscription
    #[arg(long, value_name = "NAME")]
    source: Option<String>,
    #[arg(long)]
    all: bool,
}

pub(super) const COLUMNS: [output::Column<'_>; 7] = [
    ("Number", "/number"),
    ("Id", "/id"),
    ("Kind", "/kind"),
    ("Source", "/source"),
    ("Attempts", "/attempts"),
    ("Died", "/died_at"),
    ("Reason", "/reason"),
];

pub fn run(context: &Context, args: Args) -> Outcome {
    let client = context.client()?;
    let (action, done, Which { ids, source, all }) = match args {
        Args::List { after, limit } => {
            let list: Value = client.get("dead-letters").query(&[("after", after), ("limit", limit)]).parsed()?;
            return context
                .show(&list, |list| output::table(&list["dead_letters"], &COLUMNS, "There are no dead letters."));
        }
        Args::Replay(which) => ("replay", "Replayed", which),
        Args::Discard(which) => ("discard", "Discarded", which),
    };
    let handled: Value =
        client.post(&format!("dead-letters/{action}")).json(&DeadSelection { ids, source, all }).parsed()?;
    context.show(&handled, |handled| output::line(format!("{done} {}.", handled["done"])))?;
    match (handled["done"].as_u64(), handled["left"].as_u64()) {
        (_, Some(left @ 1..)) => Err(CliError::Failed(format!(
            "{left} stay dead: their topic or channel is gone or full, or they hold nothing to send"
        ))),
        (Some(0), _) if !all => Err(CliError::Failed("there is no such dead letter".into())),
        _ => Ok(()),
    }
}
