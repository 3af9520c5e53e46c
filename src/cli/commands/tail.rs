use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use crate::cli::{
    Context, Outcome,
    client::{Call, segment},
    output,
};

const RECENT: usize = 10;
const PAGE: usize = 5000;

#[derive(clap::Args)]
pub struct Args {
    topic: String,
    /// earliest, latest, recent, or PARTITION:OFFSET
    #[arg(long, default_value = "recent")]
    from: String,
    /// How many records [default: 10 recent ones, or else all]
    #[arg(short = 'n', long)]
    limit: Option<usize>,
    /// Keep printing new records
    #[arg(short, long)]
    follow: bool,
    /// Hide sensitive fields
    #[arg(long)]
    mask: bool,
}

#[derive(Deserialize)]
struct Page {
    records: Vec<Box<RawValue>>,
    next: String,
}

#[derive(Deserialize)]
struct Record {
    partition: u32,
    offset: u64,
    key: Value,
    value: Box<RawValue>,
}

/// With `--json`, one record a line.
pub fn run(context: &Context, args: Args) -> Outcome {
    let (client, path, is_recent) =
        (context.client()?, format!("topics/{}/records", segment(&args.topic)), args.from == "recent");
    let is_following = args.follow || args.from == "latest";
    let (mut from, mut left) = (args.from, args.limit.filter(|_| !(is_recent && is_following)).unwrap_or(usize::MAX));
    while left > 0 {
        let (limit, wait) = if from == "recent" {
            (args.limit.unwrap_or(RECENT), "0s")
        } else {
            (left.min(PAGE), if is_following { "20s" } else { "0s" })
        };
        let page: Page = client
            .get(&path)
            .query(&[("from", &*from), ("limit", &limit.to_string()), ("wait", wait), ("mask", &args.mask.to_string())])
            .parsed()?;
        for text in page.records.iter().map(|record| record.get().replace(['\n', '\r'], " ")) {
            let record: Record = serde_json::from_str(&text)?;
            if context.json {
                output::exact(text)
            } else {
                output::line(format!(
                    "{}:{}\t{}\t{}",
                    record.partition,
                    record.offset,
                    output::cell(&record.key),
                    record.value
                ))
            }?;
        }
        if !is_following && (is_recent || page.records.is_empty()) {
            break;
        }
        (from, left) = (page.next, left.saturating_sub(page.records.len()));
    }
    Ok(())
}
