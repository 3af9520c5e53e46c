use std::{
    io::{Read, Seek, Write},
    os::unix::process::CommandExt,
    process::Command,
    time::{Duration, Instant},
};

use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    catalog::{Topic, schema, spec::ConsumerSpec},
    cli::{
        CliError, Context, Outcome,
        client::{Call, Client, segment, unreached},
        offline::CatalogPaths,
        output,
    },
    config::Span,
    event::FieldPath,
    lineage::{Sample, example},
};

#[derive(clap::Args)]
pub struct Args {
    consumer: String,
    /// A shell command. It gets one payload on standard input and the topic in $TOPIC, and must exit with 0
    #[arg(long, value_name = "CMD", required_unless_present = "url", conflicts_with = "url")]
    run: Option<String>,
    /// A URL. It gets one payload in a POST and the topic in the header Waybill-Topic, and must answer 2xx
    #[arg(long)]
    url: Option<String>,
    /// Drop one field at a time from full messages, and report reads that nobody declared
    #[arg(long)]
    probe: bool,
    /// How many messages for each topic
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u64).range(1..))]
    messages: u64,
    /// How long the consumer may take over one message
    #[arg(long, default_value = "10s")]
    timeout: Span,
    #[command(flatten)]
    catalog: CatalogPaths,
}

#[derive(Default, Serialize)]
struct Finding {
    topic: String,
    passed: bool,
    /// A message that the consumer failed on, and what it said.
    failure: Option<(Value, String)>,
    undeclared: Vec<FieldPath>,
}

/// What the consumer printed or answered: `Ok` if it took the message.
type Reaction = Result<String, String>;

pub fn run(context: &Context, args: Args) -> Outcome {
    let catalog = args.catalog.load(context)?;
    let client = catalog.is_none().then(|| context.client()).transpose()?;
    let fetch = |client: &Client, path: String| client.get(&path).parsed::<Value>();
    let consumer: ConsumerSpec = match (&catalog, &client) {
        (_, Some(client)) => {
            let mut shown = fetch(client, format!("consumers/{}", segment(&args.consumer)))?;
            shown.as_object_mut().map(|members| members.remove("status"));
            serde_json::from_value(shown)?
        }
        (catalog, None) => catalog
            .as_ref()
            .and_then(|catalog| Some((**catalog.consumer(&args.consumer)?).clone()))
            .ok_or_else(|| CliError::Failed(format!("there is no consumer {}", args.consumer)))?,
    };
    let mut findings = Vec::new();
    for name in consumer.subscriptions.iter().map(|reading| &reading.topic).collect::<std::collections::BTreeSet<_>>() {
        let declared: Vec<_> = consumer
            .subscriptions
            .iter()
            .filter(|reading| reading.topic == *name)
            .flat_map(|reading| reading.fields.iter().cloned())
            .collect();
        let schema = match &client {
            Some(client) => fetch(client, format!("topics/{}", segment(name)))?["schema"].take(),
            None => json!(
                catalog
                    .as_ref()
                    .and_then(|catalog| catalog.topic(name))
                    .and_then(|topic: &std::sync::Arc<Topic>| topic.spec.schema.as_ref())
            ),
        };
        if schema.is_null() {
            return Err(CliError::Failed(format!("topic {name} has no schema to make messages from")));
        }
        let finding = args.test(name, &schema, &declared)?;
        if let Some(client) = client.as_ref().filter(|_| !finding.undeclared.is_empty()) {
            let sample = Sample {
                consumer: consumer.name.clone(),
                topic: name.clone(),
                fields: finding.undeclared.clone(),
                probe: true,
            };
            client
                .post("lineage/samples")
                .json(&sample)
                .answer()
                .map(drop)
                .unwrap_or_else(|error| output::note(format!("warning: lineage was not told: {error}")));
        }
        findings.push(finding);
    }
    let passed = findings.iter().all(|finding| finding.passed);
    context.show(&json!({"consumer": consumer.name, "passed": passed, "topics": findings}), |_| {
        findings.iter().try_for_each(Finding::print)
    })?;
    if passed { Ok(()) } else { Err(CliError::Reported) }
}

impl Finding {
    fn print(&self) -> Outcome {
        output::line(match &self.failure {
            _ if !self.undeclared.is_empty() => format!(
                "{}: it reads fields that it does not declare: {}",
                self.topic,
                output::cell(&json!(self.undeclared))
            ),
            Some((message, said)) => format!("{}: it failed on {message}\n{}", self.topic, said.trim_end()),
            None => format!("{}: passed", self.topic),
        })
    }
}

impl Args {
    fn test(&self, topic: &str, schema: &Value, declared: &[FieldPath]) -> Outcome<Finding> {
        let mut finding = Finding { topic: topic.into(), ..Finding::default() };
        for full in (0..self.messages).map(|seed| example::example(schema, seed)) {
            let first = if self.probe { full.clone() } else { example::keep_only(&full, declared) };
            let usual = self.feed(topic, &first)?;
            if let Err(said) = usual {
                finding.failure = Some((first, said));
                break;
            }
            // A consumer that gives the same output for the same message also gives a read away by changing it.
            let is_steady = self.probe && self.feed(topic, &full)? == usual;
            let mut harmless: Vec<FieldPath> = Vec::new();
            for field in schema::fields(schema).into_iter().map(|field| field.path).filter(|_| self.probe) {
                let without = example::without(&full, &field);
                if without == full
                    || declared.iter().any(|own| own.overlaps(&field))
                    || finding.undeclared.contains(&field)
                    || harmless.iter().any(|parent| parent.contains(&field))
                {
                    continue;
                }
                match self.feed(topic, &without)? {
                    reaction if reaction.is_err() || (is_steady && reaction != usual) => finding.undeclared.push(field),
                    _ => harmless.push(field),
                }
            }
        }
        // An object is needed when something in it is, and then only that is the read.
        let all = finding.undeclared.clone();
        finding.undeclared.retain(|field| !all.iter().any(|inner| inner != field && field.contains(inner)));
        finding.passed = finding.failure.is_none() && finding.undeclared.is_empty();
        Ok(finding)
    }

    fn feed(&self, topic: &str, message: &Value) -> Outcome<Reaction> {
        let Some(url) = &self.url else { return self.feed_command(topic, message) };
        let response = reqwest::blocking::Client::new()
            .post(url)
            .timeout(self.timeout.duration())
            .header("waybill-topic", topic)
            .json(message)
            .send()
            .map_err(unreached)?;
        let (status, text) = (response.status(), response.text().map_err(unreached)?);
        Ok(if status.is_success() { Ok(text) } else { Err(format!("{status}: {text}")) })
    }

    /// Files stand in for pipes, so a consumer that reads nothing or prints much cannot block.
    fn feed_command(&self, topic: &str, message: &Value) -> Outcome<Reaction> {
        let (mut input, printed, complained) = (tempfile::tempfile()?, tempfile::tempfile()?, tempfile::tempfile()?);
        writeln!(input, "{message}").and_then(|()| input.rewind())?;
        let mut command = Command::new("sh");
        command.arg("-c").args(&self.run).env("TOPIC", topic).process_group(0);
        let (mut child, started) = (
            command.stdin(input).stdout(printed.try_clone()?).stderr(complained.try_clone()?).spawn()?,
            Instant::now(),
        );
        while child.try_wait()?.is_none() {
            if started.elapsed() > self.timeout.duration() {
                let _ = rustix::process::kill_process_group(
                    rustix::process::Pid::from_child(&child),
                    rustix::process::Signal::KILL,
                );
                return Ok(child.wait().map(|_| Err("it did not finish in time".into()))?);
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        let text = |mut file: std::fs::File| {
            let mut bytes = Vec::new();
            file.rewind()
                .and_then(|()| file.take(1 << 20).read_to_end(&mut bytes))
                .map(|_| String::from_utf8_lossy(&bytes).into_owned())
        };
        Ok(if child.wait()?.success() { Ok(text(printed)?) } else { Err(text(complained)?) })
    }
}
