//! Strings, numbers and booleans within a shape's limits.

use rand::{RngExt, rngs::StdRng, seq::IndexedRandom};
use serde_json::Value;

use super::{ATTEMPTS, pattern};
use crate::catalog::schema::{Bound, Document, End, Shape, Types};

const MAX_LENGTH: u64 = 10_000;
/// The width of the range that numbers come from, where the schema leaves an end open.
const SPAN: f64 = 1_000.0;

pub fn scalar<'a>(document: &Document<'a>, shape: &Shape<'a>, kind: Types, name: &str, rng: &mut StdRng) -> Value {
    // The author's own values are the most lifelike. A default is only one value, so it does not always win.
    let mut given: Vec<_> = shape.all("examples").filter_map(Value::as_array).flatten().collect();
    given.extend(shape.all("default").filter(|_| rng.random_bool(0.5)));
    given.retain(|value| !value.is_null() && shape.types.overlaps(Types::of(value)));
    match (given.choose(rng), kind) {
        (Some(value), _) => (*value).clone(),
        (None, Types::STRING) => string(document, shape, name, rng).into(),
        (None, Types::BOOLEAN) => rng.random_bool(0.5).into(),
        (None, _) => number(shape, rng),
    }
}

fn number(shape: &Shape, rng: &mut StdRng) -> Value {
    let integer = !shape.types.overlaps(Types::FRACTION);
    let given = shape.all("multipleOf").filter_map(Value::as_f64).filter(|step| *step > 0.0).reduce(f64::max);
    // Quarters are exact in binary, so they survive any reader's arithmetic.
    let step = given.filter(|step| !integer || step.fract() == 0.0).unwrap_or(if integer { 1.0 } else { 0.25 });
    let limit = |end| shape.bound(end).and_then(|Bound { limit, exclusive }| Some((limit.as_f64()?, exclusive)));
    let (lower, upper) = (limit(End::Lower), limit(End::Upper));
    let first = lower.map(|(at, exclusive)| if exclusive { (at / step).floor() + 1.0 } else { (at / step).ceil() });
    let last = upper.map(|(at, exclusive)| if exclusive { (at / step).ceil() - 1.0 } else { (at / step).floor() });
    let (first, last) = (first.unwrap_or(f64::MIN), last.unwrap_or(f64::MAX));
    let number = match lower.zip(upper) {
        Some((lower, upper)) if first > last => f64::midpoint(lower.0, upper.0),
        _ => {
            let from = first.max(if last >= 1.0 { 1.0 } else { last - SPAN }).min(last);
            let number = (from + (rng.random::<f64>() * ((last - from).min(SPAN) + 1.0)).floor()) * step;
            // Three times 0.1 should read 0.3.
            format!("{number:.14e}").parse().ok().filter(|_| step.fract() != 0.0).unwrap_or(number)
        }
    };
    if number.fract() == 0.0 && number.abs() < i64::MAX as f64 { (number as i64).into() } else { number.into() }
}

fn string<'a>(document: &Document<'a>, shape: &Shape<'a>, name: &str, rng: &mut StdRng) -> String {
    let least = shape.count("minLength", End::Lower).unwrap_or(0).min(MAX_LENGTH) as usize;
    let most = shape.count("maxLength", End::Upper).unwrap_or(MAX_LENGTH).min(MAX_LENGTH) as usize;
    let patterns: Vec<_> = shape.all("pattern").filter_map(Value::as_str).collect();
    let fits = |text: &String| {
        (least..=most).contains(&text.chars().count())
            && patterns.iter().all(|pattern| document.text_meets("pattern", pattern, text))
    };
    let formatted = shape.all("format").filter_map(Value::as_str).find_map(|format| formatted(format, rng));
    let plain = formatted.unwrap_or_else(|| {
        let text = format!("{}-{name}", rng.random_range(100..1_000));
        format!("{text:x<least$}").chars().take(most).collect()
    });
    if fits(&plain) {
        return plain;
    }
    let attempt = |number| pattern::matching(patterns.choose(rng)?, if number % 2 == 0 { least } else { 0 }, rng);
    (0..ATTEMPTS).filter_map(attempt).find(fits).unwrap_or(plain)
}

/// Hosts and addresses come from the ranges reserved for documentation, in case a consumer acts on them.
fn formatted(format: &str, rng: &mut StdRng) -> Option<String> {
    let number = rng.random_range(1..255);
    let date = format!("2026-{:02}-{:02}", rng.random_range(1..=12), rng.random_range(1..=28));
    let time = format!("{:02}:{:02}:00Z", rng.random_range(0..24), rng.random_range(0..60));
    Some(match format {
        "date-time" => format!("{date}T{time}"),
        "date" => date,
        "time" => time,
        "duration" => format!("PT{number}M"),
        "email" | "idn-email" => format!("user{number}@example.com"),
        "hostname" | "idn-hostname" => format!("host{number}.example.com"),
        "ipv4" => format!("192.0.2.{number}"),
        "ipv6" => format!("2001:db8::{number:x}"),
        "uri" | "url" | "iri" | "uri-reference" | "iri-reference" | "uri-template" => {
            format!("https://example.com/{number}")
        }
        "uuid" => format!("{:08x}-0000-4000-8000-{:012x}", rng.random::<u32>(), rng.random::<u32>()),
        "json-pointer" => format!("/items/{number}"),
        "relative-json-pointer" => format!("0/items/{number}"),
        _ => return None,
    })
}
