use serde_json::Value;

use crate::cli::{
    Context, Outcome,
    client::{Call, segment},
    output,
};

#[derive(clap::Args)]
pub struct Args {
    /// The id of an event, notification or callback
    id: String,
}

pub fn run(context: &Context, args: Args) -> Outcome {
    let trace: Value = context.client()?.get(&format!("events/{}", segment(&args.id))).parsed()?;
    let sections: [(&str, &str, &[output::Column<'_>]); 4] = [
        ("outbox", "In the outbox", &super::outbox::COLUMNS[1..]),
        ("local", "On a local topic", &[("Topic", "/topic"), ("Partition", "/partition"), ("Offset", "/offset")]),
        (
            "deliveries",
            "Waiting for delivery",
            &[
                ("Destination", "/destination"),
                ("Attempts", "/attempts"),
                ("Next try", "/next_retry_at"),
                ("Error", "/error"),
            ],
        ),
        ("dead_letters", "Dead", &super::dead::COLUMNS),
    ];
    context.show(&trace, |trace| {
        for (member, heading, columns) in sections.into_iter().filter(|(member, ..)| !trace[member][0].is_null()) {
            output::line(format!("{heading}:"))?;
            output::table(&trace[member], columns, "")?;
        }
        trace["callback_due"]
            .as_str()
            .map_or(Ok(()), |due| output::line(format!("Its callback waits for a result until {due}.")))
    })
}
