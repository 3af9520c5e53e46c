use crate::cli::{Context, Outcome};

pub fn run(context: &Context) -> Outcome {
    Ok(crate::app::run(context.settings()?, |_, _| {})?)
}
