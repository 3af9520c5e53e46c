use serde_json::json;

use crate::{
    cli::{Context, Outcome, client::Call, output},
    governance::LineageReport,
    lineage::Freshness,
};

#[derive(clap::Subcommand)]
pub enum Args {
    /// Run the weekly check now
    Check,
}

pub fn run(context: &Context, Args::Check: Args) -> Outcome {
    let report: LineageReport = context.client()?.post("lineage/check").parsed()?;
    context.show(&report, |report| {
        let columns = [
            ("Consumer", "/consumer"),
            ("Owner", "/owner"),
            ("State", "/state"),
            ("Read, not declared", "/undeclared"),
            ("Declared, not read", "/unused"),
        ];
        output::table(&json!(report.consumers), &columns, "There are no consumers.")?;
        for mark in report.consumers.iter().filter(|mark| mark.state == Freshness::Stale) {
            output::line(format!("\n{} should declare:", mark.consumer))?;
            output::yaml(&std::collections::BTreeMap::from([("subscriptions", &mark.corrected)]))?;
        }
        report.unknown_fields.iter().try_for_each(|(topic, fields)| {
            output::line(format!("\nSent on {topic}, and not in its schema: {}", output::cell(&json!(fields))))
        })
    })
}
