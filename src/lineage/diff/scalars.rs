//! Limits on strings and numbers, and on counts of any kind.

use serde_json::{Number, Value};

use super::{
    ChangeKind,
    alternatives::Case,
    comparison::{Finding, View},
};
use crate::catalog::schema::{Bound, Document, End, Shape, Types, whole};

/// A limit of the base that the candidate does not keep.
pub fn loosened(view: View, keyword: &str, base: impl ToString, candidate: Option<impl ToString>) -> Finding {
    let candidate =
        candidate.map_or_else(|| format!("no {keyword}"), |limit| format!("{keyword} {}", limit.to_string()));
    view.finding(ChangeKind::Widened, format!("{keyword} {}", base.to_string()), candidate)
}

/// Compares `min<unit>` and `max<unit>`. `exactly` is the count when the candidate is one known value.
pub fn compare_counts(view: View, unit: &str, base: &Shape, candidate: &Shape, exactly: Option<u64>) -> Vec<Finding> {
    let compare = |(prefix, end)| {
        let keyword = format!("{prefix}{unit}");
        let (limit, given) = (base.count(&keyword, end)?, candidate.count(&keyword, end));
        let within = |count| if end == End::Lower { count >= limit } else { count <= limit };
        let kept = given.is_some_and(within) || exactly.is_some_and(within) || (end == End::Lower && limit == 0);
        (!kept).then(|| loosened(view, &keyword, limit, given))
    };
    [("min", End::Lower), ("max", End::Upper)].into_iter().filter_map(compare).collect()
}

pub fn compare_strings<'a>(view: View, document: &Document<'a>, base: &Shape<'a>, case: Case) -> Vec<Finding> {
    let text = case.literal.and_then(Value::as_str);
    let mut findings = compare_counts(view, "Length", base, case.shape, text.map(|text| text.chars().count() as u64));
    for keyword in ["pattern", "format", "contentEncoding", "contentMediaType"] {
        for rule in base.all(keyword).filter(|rule| !case.shape.all(keyword).any(|kept| kept == *rule)) {
            let checked = text.zip(rule.as_str()).filter(|_| !keyword.starts_with("content"));
            if checked.is_some_and(|(text, rule)| document.text_meets(keyword, rule, text)) {
                continue;
            }
            let other = case.shape.all(keyword).next();
            let finding = loosened(view, keyword, rule, other);
            // Whether one pattern implies another is not worked out.
            let undecided = keyword == "pattern" && other.is_some();
            findings.push(if undecided { Finding::undecided(finding.detail) } else { finding });
        }
    }
    findings
}

pub fn compare_numbers(view: View, base: &Shape, case: Case) -> Vec<Finding> {
    let mut findings = Vec::new();
    let exactly = case.literal.and_then(Value::as_number);
    for (keyword, end) in [("minimum", End::Lower), ("maximum", End::Upper)] {
        let Some(bound) = base.bound(end) else { continue };
        let given = case.shape.bound(end);
        let covered = |other: Bound| bound.covers(&other, end) || covers_integers(case.kind, bound, other, end);
        if !given.is_some_and(covered) && !exactly.is_some_and(|limit| covered(Bound { limit, exclusive: false })) {
            let words = |bound: Bound| format!("{}{}", bound.limit, if bound.exclusive { " (exclusive)" } else { "" });
            findings.push(loosened(view, keyword, words(bound), given.map(words)));
        }
    }
    let one = Number::from(1);
    for step in base.all("multipleOf").filter_map(Value::as_number) {
        let steps = case.shape.all("multipleOf").filter_map(Value::as_number);
        let mut factors = steps.chain(exactly).chain((case.kind == Types::INTEGER).then_some(&one));
        if !factors.any(|factor| is_multiple(factor, step)) {
            findings.push(loosened(view, "multipleOf", step, case.shape.all("multipleOf").next()));
        }
    }
    findings
}

/// Among integers, "above 0" and "at least 1" are the same bound.
fn covers_integers(kind: Types, bound: Bound, other: Bound, end: End) -> bool {
    let inward = if end == End::Lower { 1 } else { -1 };
    let first = |bound: Bound| Some(whole(bound.limit)? * inward + i128::from(bound.exclusive));
    kind == Types::INTEGER && first(bound).zip(first(other)).is_some_and(|(bound, other)| bound <= other)
}

/// Works on the decimal digits, because in floats 0.3 is no multiple of 0.1.
fn is_multiple(number: &Number, step: &Number) -> bool {
    let exact = || {
        let ((number, number_places), (step, step_places)) = (decimal(number)?, decimal(step)?);
        let scaled = |digits: i128, places| digits.checked_mul(10_i128.checked_pow(places)?);
        scaled(number, step_places)?.checked_rem(scaled(step, number_places)?)
    };
    number == step || exact() == Some(0)
}

/// The digits, and how many of them come after the point.
fn decimal(number: &Number) -> Option<(i128, u32)> {
    if let Some(whole) = whole(number) {
        return Some((whole, 0));
    }
    let text = number.as_f64()?.to_string();
    let (before, after) = text.split_once('.')?;
    Some((format!("{before}{after}").parse().ok()?, after.len().try_into().ok()?))
}
