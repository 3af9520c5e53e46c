//! Load generators and stand-ins for `benches/run`. Each is confined to one thread of its own work, so that it takes
//! as little as it can from the server under test. Results go to standard output as one line of JSON.

mod delay;
mod fanout;
mod floor;
mod receiver;
mod reply;
mod topic;

use std::{error::Error, process::ExitCode, time::Duration};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;

const USAGE: &str = "usage: bench-tools COMMAND
  floor PORT BROKERS TOPIC LINGER_MS
  receiver PORT
  delay PORT UPSTREAM_PORT ROUND_TRIP_MS
  fanout ws|sse PORT ROOM_PATH PUBLISH_PATH TOKEN SOCKETS EVENTS INTERVAL_MS TEMPLATE
  respond BROKERS TOPIC REPLY_TOPIC
  round-trip BROKERS TOPIC REPLY_TOPIC SECONDS PAYLOAD
  create|delete|offsets BROKERS TOPIC
  committed BROKERS TOPIC OFFSET...";

async fn run(arguments: &[&str]) -> Result {
    match *arguments {
        ["floor", port, brokers, topic, linger] => floor::serve(port.parse()?, brokers, topic, linger).await,
        ["receiver", port] => receiver::serve(port.parse()?).await,
        ["delay", port, upstream, round_trip] => {
            delay::serve(port.parse()?, upstream.parse()?, Duration::from_millis(round_trip.parse()?) / 2).await
        }
        ["fanout", protocol @ ("ws" | "sse"), port, room, publish, token, sockets, events, interval, template] => {
            let plan = fanout::Plan {
                websocket: protocol == "ws",
                port: port.parse()?,
                room: room.into(),
                publish: publish.into(),
                token: token.into(),
                sockets: sockets.parse()?,
                events: events.parse()?,
                interval: Duration::from_millis(interval.parse()?),
                template: template.into(),
            };
            tokio::task::LocalSet::new().run_until(fanout::run(plan)).await
        }
        ["respond", brokers, topic, replies] => reply::respond(brokers, topic, replies),
        ["round-trip", brokers, topic, replies, seconds, payload] => {
            reply::round_trips(brokers, topic, replies, Duration::from_secs(seconds.parse()?), payload)
        }
        ["create", brokers, name] => topic::create(brokers, name).await,
        ["delete", brokers, name] => topic::delete(brokers, name).await,
        ["offsets", brokers, name] => topic::print_offsets(brokers, name),
        ["committed", brokers, name, ref from @ ..] => {
            let from: Vec<i64> = from.iter().map(|offset| offset.parse()).collect::<std::result::Result<_, _>>()?;
            topic::print_committed(brokers, name, &from)
        }
        _ => Err(USAGE.into()),
    }
}

/// Prints how many things finished in `elapsed`, with the median and the 99th percentile of their latencies.
fn print_latencies(mut latencies: Vec<Duration>, elapsed: Duration) {
    latencies.sort_unstable();
    let count = latencies.len();
    let ms = |percent: usize| latencies.get(count * percent / 100).map_or(0.0, |latency| latency.as_secs_f64() * 1e3);
    println!(r#"{{"count":{count},"seconds":{},"p50_ms":{},"p99_ms":{}}}"#, elapsed.as_secs_f64(), ms(50), ms(99));
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match run(&arguments.iter().map(String::as_str).collect::<Vec<_>>()).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}
