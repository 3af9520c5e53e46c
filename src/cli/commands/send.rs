use reqwest::Method;

use crate::cli::{Context, Outcome, client::Call, input::Payload, output};

#[derive(clap::Args)]
pub struct Args {
    /// The path under /in, such as /orders/v1/eu
    context: String,
    #[command(flatten)]
    payload: Payload,
    #[arg(short = 'X', long, default_value = "POST", value_parser = |text: &str| text.to_uppercase().parse::<Method>())]
    method: Method,
}

/// Several JSON values, one a line, go as a batch.
pub fn run(context: &Context, args: Args) -> Outcome {
    let text = args.payload.text()?;
    let is_batch = serde_json::Deserializer::from_str(&text)
        .into_iter::<serde::de::IgnoredAny>()
        .take_while(Result::is_ok)
        .nth(1)
        .is_some();
    let mut request = context.client()?.request(args.method, &format!("/in/{}", args.context.trim_start_matches('/')));
    if !args.payload.headers.iter().any(|(name, _)| name.eq_ignore_ascii_case("content-type")) {
        request = request.header("content-type", if is_batch { "application/x-ndjson" } else { "application/json" });
    }
    output::exact(
        args.payload
            .headers
            .iter()
            .fold(request, |request, (name, value)| request.header(name, value))
            .body(text)
            .text()?,
    )
}
