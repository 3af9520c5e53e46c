use serde_json::Value;

use crate::{
    cli::{CliError, Context, Outcome, client::Call, input::Payload, output},
    governance::Sample,
};

#[derive(clap::Args)]
pub struct Args {
    /// The path under /in, such as /orders/v1/eu
    context: String,
    #[command(flatten)]
    payload: Payload,
    /// CONTEXT is a topic's name, and only its subscriptions are tried
    #[arg(long)]
    topic: bool,
    #[arg(short = 'X', long)]
    method: Option<String>,
    /// The caller's id
    #[arg(long, value_name = "ID")]
    consumer: Option<String>,
}

/// Fails when the sample would be refused.
pub fn run(context: &Context, args: Args) -> Outcome {
    let sample = Sample {
        topic: args.topic.then(|| args.context.clone()),
        context: (!args.topic).then_some(args.context),
        method: args.method,
        consumer_id: args.consumer,
        payload: args.payload.values()?.into_iter().next(),
        headers: args.payload.headers.into_iter().collect(),
    };
    let answer: Value = context.client()?.post("explain").json(&sample).parsed()?;
    context.show(&answer, |answer| {
        output::line(match (answer["error"].as_str(), answer["key"].as_str()) {
            (Some(error), _) => format!("Refused: {error}\n"),
            (None, key) => format!(
                "Accepted for {}{}\n",
                output::cell(&answer["topic"]),
                key.map(|key| format!(", with key {key}")).unwrap_or_default()
            ),
        })?;
        if !args.topic {
            output::table(
                &answer["routes"],
                &[("Route", "/name"), ("Priority", "/priority"), ("Wins", "/wins"), ("Why", "/reason")],
                "No route has this context and method.",
            )?;
            output::line("")?;
        }
        output::table(
            &answer["subscriptions"],
            &[("Subscription", "/name"), ("Matches", "/matches"), ("Why", "/reasons")],
            "No subscription would see it.",
        )
    })?;
    if answer["accepted"] == true { Ok(()) } else { Err(CliError::Reported) }
}
