use reqwest::Method;
use serde_json::Value;

use crate::{
    auth::{Grant, Role},
    cli::{
        Context, Outcome,
        client::{Call, segment},
        output, plans,
    },
};

#[derive(clap::Subcommand)]
pub enum Args {
    /// Make a token, and print it once
    Create {
        /// It becomes the `consumerId` of the events that it sends
        name: String,
        /// send, subscribe, read or admin
        #[arg(long, value_parser = plans::word::<Role>)]
        role: Role,
        /// Limit a send token to these paths under /in
        #[arg(long = "context", alias = "contexts", value_delimiter = ',', value_name = "PATH")]
        contexts: Vec<String>,
        /// Limit it to these topics; a final * covers any ending
        #[arg(long = "topic", alias = "topics", value_delimiter = ',', value_name = "NAME")]
        topics: Vec<String>,
        /// Limit it to these rooms and queues; a final * covers any ending
        #[arg(long = "room", alias = "rooms", value_delimiter = ',', value_name = "NAME")]
        rooms: Vec<String>,
        /// For a gateway: the header that names its caller
        #[arg(long, value_name = "HEADER")]
        consumer_from: Option<String>,
        /// For a gateway: the claim of its verified X-JWT-Assertion that names its caller
        #[arg(long, value_name = "CLAIM")]
        consumer_claim: Option<String>,
    },
    /// List tokens
    List,
    /// Revoke a token, at once
    Revoke { name: String },
}

pub fn run(context: &Context, args: Args) -> Outcome {
    let client = context.client()?;
    match args {
        Args::Create { name, role, contexts, topics, rooms, consumer_from, consumer_claim } => {
            let made: Value = client
                .post("tokens")
                .json(&Grant { name, role, contexts, topics, rooms, consumer_from, consumer_claim })
                .parsed()?;
            context.show(&made, |made| output::line(output::cell(&made["token"])))
        }
        Args::List => {
            let columns = [
                ("Name", "/name"),
                ("Role", "/role"),
                ("Contexts", "/contexts"),
                ("Topics", "/topics"),
                ("Rooms", "/rooms"),
                ("Created", "/created_at"),
            ];
            context.show(&client.get("tokens").parsed::<Value>()?, |list| output::table(&list["tokens"], &columns, ""))
        }
        Args::Revoke { name } => {
            let revoked: Value = client.api(Method::DELETE, &format!("tokens/{}", segment(&name))).parsed()?;
            context.show(&revoked, |_| output::line(format!("Revoked {name}.")))
        }
    }
}
