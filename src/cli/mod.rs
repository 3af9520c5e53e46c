//! The command line. Exit codes: 0 fine, 1 refused or failed, 2 wrong usage.

mod client;
mod commands;
mod input;
mod offline;
mod output;
mod plans;

use std::{io, path::PathBuf, process::ExitCode};

use clap::{Parser, Subcommand};

use crate::{
    app::AppError,
    catalog::BadPattern,
    config::{Config, ConfigError, TextError},
    lineage::LineageError,
    store::StoreError,
};
use commands::*;

/// A governed event router
#[derive(Parser)]
#[command(
    name = "waybill",
    version,
    after_help = "Commands find the server and token through the settings, or WAYBILL_URL and WAYBILL_TOKEN."
)]
struct Cli {
    #[command(flatten)]
    context: Context,
    #[command(subcommand)]
    command: Option<Command>,
}

/// What every command takes.
#[derive(clap::Args)]
struct Context {
    /// The settings [default: ./config.toml, when it is there]
    #[arg(long, global = true, value_name = "FILE", env = "WAYBILL_CONFIG", help_heading = "Global options")]
    config: Option<PathBuf>,
    /// Print JSON
    #[arg(long, global = true, help_heading = "Global options")]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Run the server (the default)
    Serve,
    /// Run a throw-away server with a shop, a plant and generated traffic
    Demo(demo::Args),
    /// Create or change resources, all or nothing
    Apply(apply::Args),
    /// Show what `apply` would change, and who is affected
    Plan(apply::Args),
    /// Validate catalog files and run the gate, without a server or secrets
    Check(check::Args),
    /// Apply the catalog files that the settings name
    Reload(reload::Args),
    /// List resources, or show one
    Get(get::Args),
    /// Delete a resource
    Delete(delete::Args),
    /// Show a resource's versions, or the newest revisions
    History(history::Args),
    /// Make the catalog what a revision left it
    Rollback(rollback::Args),
    /// Show which route and filters a sample matches, and why the others do not
    Explain(explain::Args),
    /// Send an event as a caller would
    Send(send::Args),
    /// Print a topic's records
    Tail(tail::Args),
    /// Write to a topic, under its contract
    Produce(produce::Args),
    /// Show how the server is doing
    Status,
    /// List the outbox's entries
    Outbox(outbox::Args),
    /// List, replay or discard dead letters
    #[command(subcommand)]
    Dead(dead::Args),
    /// Say where a stored event or delivery stands
    Trace(trace::Args),
    /// Pause, resume or test a subscription
    #[command(subcommand)]
    Subscription(subscription::Args),
    /// Show who reads a field or a topic
    Impact(impact::Args),
    /// Show what a consumer reads, and who else does
    Fields(fields::Args),
    /// Compare what consumers declare with what they were seen to read
    #[command(subcommand)]
    Lineage(lineage::Args),
    /// Feed a consumer messages that have only its declared fields
    ContractTest(contract_test::Args),
    /// Create, list or revoke tokens
    #[command(subcommand)]
    Token(token::Args),
    /// Print the catalog or its lineage in another format
    Export(export::Args),
    /// Take topics from another format
    #[command(subcommand)]
    Import(import::Args),
    /// Copy the running server's store to one file, without its key
    Backup(backup::Args),
    /// Fill a data_dir that has the key and no store
    Restore(restore::Args),
    /// Verify or compact the store, with the server stopped
    #[command(subcommand)]
    Store(store::Args),
    /// Replace the master key, with the server stopped
    #[command(subcommand)]
    Key(key::Args),
    /// Print completions for a shell
    Completions(completions::Args),
}

#[derive(Debug, thiserror::Error)]
enum CliError {
    /// What went wrong has been printed.
    #[error("")]
    Reported,
    #[error("{0}")]
    Failed(String),
    /// The server's problem document.
    #[error("{}", .0["detail"].as_str().unwrap_or_default())]
    Refused(serde_json::Value),
    #[error(transparent)]
    App(#[from] AppError),
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    Naming(#[from] BadPattern),
    #[error(transparent)]
    Text(#[from] TextError),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Lineage(#[from] LineageError),
    #[error("{0}")]
    Json(#[from] serde_json::Error),
    #[error("{0}")]
    Io(#[from] io::Error),
}

type Outcome<T = ()> = Result<T, CliError>;

impl Context {
    fn settings(&self) -> Outcome<Config> {
        Ok(Config::load(self.config.as_deref())?)
    }
}

pub fn main() -> ExitCode {
    let Cli { context, command } = Cli::parse();
    match run(&context, command.unwrap_or(Command::Serve)) {
        Ok(()) => return ExitCode::SUCCESS,
        // Whoever was reading, such as `head`, has seen enough.
        Err(CliError::Io(error)) if error.kind() == io::ErrorKind::BrokenPipe => return ExitCode::SUCCESS,
        Err(CliError::Reported) => {}
        Err(CliError::Refused(problem)) if context.json => drop(output::json(&problem)),
        Err(error) => output::note(format!("error: {error}")),
    }
    ExitCode::FAILURE
}

fn run(context: &Context, command: Command) -> Outcome {
    match command {
        Command::Serve => serve::run(context),
        Command::Demo(args) => demo::run(args),
        Command::Apply(args) => apply::run(context, args, false),
        Command::Plan(args) => apply::run(context, args, true),
        Command::Check(args) => check::run(context, args),
        Command::Reload(args) => reload::run(context, args),
        Command::Get(args) => get::run(context, args),
        Command::Delete(args) => delete::run(context, args),
        Command::History(args) => history::run(context, args),
        Command::Rollback(args) => rollback::run(context, args),
        Command::Explain(args) => explain::run(context, args),
        Command::Send(args) => send::run(context, args),
        Command::Tail(args) => tail::run(context, args),
        Command::Produce(args) => produce::run(context, args),
        Command::Status => status::run(context),
        Command::Outbox(args) => outbox::run(context, args),
        Command::Dead(args) => dead::run(context, args),
        Command::Trace(args) => trace::run(context, args),
        Command::Subscription(args) => subscription::run(context, args),
        Command::Impact(args) => impact::run(context, args),
        Command::Fields(args) => fields::run(context, args),
        Command::Lineage(args) => lineage::run(context, args),
        Command::ContractTest(args) => contract_test::run(context, args),
        Command::Token(args) => token::run(context, args),
        Command::Export(args) => export::run(context, args),
        Command::Import(args) => import::run(context, args),
        Command::Backup(args) => backup::run(context, args),
        Command::Restore(args) => restore::run(context, args),
        Command::Store(args) => store::run(context, args),
        Command::Key(args) => key::run(context, args),
        Command::Completions(args) => completions::run(args),
    }
}
