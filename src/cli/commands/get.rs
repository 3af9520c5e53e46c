use serde_json::Value;

use crate::{
    catalog::Kind,
    cli::{
        Context, Outcome,
        client::{Call, collection, segment},
        output, plans,
    },
};

#[derive(clap::Args)]
pub struct Args {
    /// topics, routes, subscriptions, consumers or events
    #[arg(value_parser = plans::word::<Kind>)]
    kind: Kind,
    name: Option<String>,
}

pub fn run(context: &Context, Args { kind, name }: Args) -> Outcome {
    let client = context.client()?;
    if let Some(name) = name {
        return context
            .show(&client.get(&format!("{}/{}", collection(kind), segment(&name))).parsed::<Value>()?, output::yaml);
    }
    let own: &[output::Column<'_>] = match kind {
        Kind::Topic => &[
            ("State", "/status/state"),
            ("Storage", "/status/storage"),
            ("Partitions", "/status/partitions"),
            ("Retention", "/retention"),
            ("Waiting", "/status/waiting"),
        ],
        Kind::Route => &[
            ("Method", "/method"),
            ("Context", "/context"),
            ("Priority", "/priority"),
            ("Topic", "/topic"),
            ("Hits", "/status/hits"),
        ],
        Kind::Subscription => &[
            ("State", "/status/state"),
            ("Topic", "/topic"),
            ("Channels", "/channels"),
            ("Lag", "/status/lag"),
            ("Notified", "/status/notified"),
            ("Waiting", "/status/waiting"),
        ],
        Kind::Consumer => &[("State", "/status/state"), ("Reads", "/subscriptions")],
        Kind::Event => &[("Topic", "/topic"), ("Fields", "/fields")],
    };
    let columns =
        [&[("Name", "/name"), if kind == Kind::Event { ("Producer", "/producer") } else { ("Owner", "/owner") }], own]
            .concat();
    let list: Value = client.get(collection(kind)).parsed()?;
    context.show(&list, |list| {
        let mut rows = list[kind.plural()].clone();
        for route in
            rows.as_array_mut().filter(|_| kind == Kind::Route).into_iter().flatten().filter_map(Value::as_object_mut)
        {
            route.entry("method").or_insert("POST".into());
            route.entry("priority").or_insert(0.into());
        }
        output::table(&rows, &columns, &format!("There are no {}.", kind.plural()))
    })
}
