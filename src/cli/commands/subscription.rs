use serde_json::Value;

use crate::cli::{
    Context, Outcome,
    client::{Call, segment},
    output,
};

#[derive(clap::Subcommand)]
pub enum Args {
    /// Stop notifying, and keep its place
    Pause { name: String },
    /// Go on from where it was paused
    Resume { name: String },
    /// Send a test notification through its channels
    Test { name: String },
}

pub fn run(context: &Context, args: Args) -> Outcome {
    let (name, action, done) = match args {
        Args::Pause { name } => (name, "pause", "Paused"),
        Args::Resume { name } => (name, "resume", "Resumed"),
        Args::Test { name } => (name, "test", "Sent a test notification for"),
    };
    let answer: Value = context.client()?.post(&format!("subscriptions/{}/{action}", segment(&name))).parsed()?;
    context.show(&answer, |answer| {
        output::line(format!(
            "{done} {name}{}.",
            answer["id"].as_str().map(|id| format!(", with id {id}")).unwrap_or_default()
        ))
    })
}
