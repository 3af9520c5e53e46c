//! What commands that change the catalog share: their options, and how a plan is shown.

use reqwest::blocking::RequestBuilder;
use serde::{Deserialize, de::IntoDeserializer};
use serde_json::json;

use super::{CliError, Context, Outcome, client::Call, output};
use crate::{
    catalog::spec::Allow,
    governance::{Action, Plan},
};

/// A plan's changes are listed up to this many, and counted beyond.
const LISTED_MAX: usize = 200;

pub(super) const READER_COLUMNS: [output::Column<'_>; 7] = [
    ("Reader", "/name"),
    ("Kind", "/kind"),
    ("Owner", "/owner"),
    ("Topic", "/topic"),
    ("Fields", "/fields"),
    ("Source", "/sources"),
    ("Through", "/via"),
];

#[derive(clap::Args)]
pub(super) struct Options {
    /// Dangerous changes to go ahead with: breaking, repartition, backlog
    #[arg(long, value_delimiter = ',', value_name = "KINDS", value_parser = word::<Allow>)]
    pub allow: Vec<Allow>,
    /// Print Markdown, for a change ticket
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
}

/// The options of a change that can also be only planned.
#[derive(clap::Args)]
pub(super) struct Change {
    /// Only show what would change
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    options: Options,
}

impl Change {
    pub fn make(&self, context: &Context, request: RequestBuilder) -> Outcome {
        self.options.show(context, &self.options.ask(request, self.dry_run)?)
    }
}

/// Reads one of an enum's words, in any letter case.
pub(super) fn word<T: for<'de> Deserialize<'de>>(text: &str) -> Result<T, String> {
    let read = |text: String| {
        T::deserialize(text.into_deserializer()).map_err(|error: serde::de::value::Error| error.to_string())
    };
    read(text.to_uppercase()).or_else(|_| read(text.to_lowercase()))
}

impl Options {
    /// The plan that the server answers with, be it made or refused.
    pub fn ask(&self, request: RequestBuilder, is_dry_run: bool) -> Outcome<Plan> {
        let allow = self.allow.iter().map(ToString::to_string).collect::<Vec<_>>().join(",");
        match request.query(&[("allow", allow), ("dry_run", is_dry_run.to_string())]).parsed() {
            Err(CliError::Refused(problem)) if problem["problems"].is_array() => Ok(serde_json::from_value(problem)?),
            other => other,
        }
    }

    /// Fails if the plan is refused.
    pub fn show(&self, context: &Context, plan: &Plan) -> Outcome {
        context.show(plan, |plan| self.print(plan))?;
        if plan.problems.is_empty() { Ok(()) } else { Err(CliError::Reported) }
    }

    fn print(&self, plan: &Plan) -> Outcome {
        let item = |text: String| {
            output::line(if self.markdown { format!("- {}", output::markdown(text.trim())) } else { text })
        };
        for change in
            plan.changes.iter().take(LISTED_MAX).filter(|_| plan.problems.is_empty() || !plan.schemas.is_empty())
        {
            let members =
                if change.members.is_empty() { String::new() } else { format!(" ({})", change.members.join(", ")) };
            item(format!("{} {}{members}", output::cell(&json!(change.action)), change.id))?;
        }
        for schema in &plan.schemas {
            output::line(if self.markdown {
                format!("\n### Schema of {}\n", output::markdown(&schema.topic))
            } else {
                format!("\nSchema of {}:", schema.topic)
            })?;
            schema.fields.iter().try_for_each(|change| item(format!("  {}: {}", change.field, change.detail)))?;
            output::line(if schema.affected.is_empty() { "" } else { "\nWho must be told:\n" })?;
            output::draw(&json!(schema.affected), &READER_COLUMNS, "Nobody need be told.", self.markdown)?;
            output::line("")?;
        }
        let remarks = plan
            .warnings
            .iter()
            .take(LISTED_MAX)
            .map(|warning| format!("warning: {warning}"))
            .chain(plan.problems.iter().map(|problem| format!("error: {problem}")));
        for remark in remarks {
            if self.markdown { item(remark)? } else { output::note(remark) }
        }
        let count = |action| plan.changes.iter().filter(|change| change.action == action).count();
        let counts = format!(
            "{} to create, {} to update, {} to delete, {} unchanged",
            count(Action::Create),
            count(Action::Update),
            count(Action::Delete),
            plan.unchanged
        );
        output::line(match plan.revision {
            _ if !plan.problems.is_empty() => {
                format!("{}Refused; nothing was changed.", if self.markdown { "\n" } else { "" })
            }
            Some(revision) => format!(
                "Applied as revision {revision}: {}.",
                counts
                    .replace(" to create", " created")
                    .replace(" to update", " updated")
                    .replace(" to delete", " deleted")
            ),
            None if plan.changes.is_empty() => format!("No changes; {} unchanged.", plan.unchanged),
            None => format!("{}Plan: {counts}.", if self.markdown { "\n" } else { "" }),
        })
    }
}
