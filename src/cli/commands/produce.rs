use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::value::RawValue;

use crate::cli::{
    CliError, Context, Outcome,
    client::{Call, segment},
    input::Payload,
    output,
};

#[derive(clap::Args)]
pub struct Args {
    topic: String,
    #[command(flatten)]
    payload: Payload,
    /// The key, for a topic that does not take it from the payload
    #[arg(short, long)]
    key: Option<String>,
}

#[derive(Serialize)]
struct Record<'a> {
    key: Option<&'a str>,
    headers: &'a BTreeMap<&'a str, Vec<&'a str>>,
    value: Box<RawValue>,
}

/// Each JSON value in the input is one record.
pub fn run(context: &Context, args: Args) -> Outcome {
    let mut headers = BTreeMap::<_, Vec<_>>::new();
    args.payload
        .headers
        .iter()
        .for_each(|(name, value)| headers.entry(name.as_str()).or_default().push(value.as_str()));
    let records: Vec<_> = args
        .payload
        .values()?
        .into_iter()
        .map(|value| Record { key: args.key.as_deref(), headers: &headers, value })
        .collect();
    let request = context.client()?.post(&format!("topics/{}/records", segment(&args.topic)));
    output::exact(match &records[..] {
        [] => return Err(CliError::Failed("there is no JSON to write".into())),
        [only] => request.json(only).text()?,
        several => request.json(&BTreeMap::from([("records", several)])).text()?,
    })
}
