//! From a rule's JSON to its tree, and what the tree reads.

use serde_json::{Value, json};

use super::{Expression, Operand, Operator, Path};
use crate::{
    config::did_you_mean,
    event::{FieldPath, Step},
};

const OPERATORS: [(&str, Operator); 34] = [
    ("var", Operator::Var),
    ("missing", Operator::Missing),
    ("missing_some", Operator::MissingSome),
    ("if", Operator::If),
    ("?:", Operator::If),
    ("and", Operator::And),
    ("or", Operator::Or),
    ("!", Operator::Not),
    ("!!", Operator::Truthy),
    ("==", Operator::Equal),
    ("!=", Operator::NotEqual),
    ("===", Operator::Same),
    ("!==", Operator::NotSame),
    ("<", Operator::Less),
    ("<=", Operator::LessOrEqual),
    (">", Operator::Greater),
    (">=", Operator::GreaterOrEqual),
    ("+", Operator::Add),
    ("-", Operator::Subtract),
    ("*", Operator::Multiply),
    ("/", Operator::Divide),
    ("%", Operator::Remainder),
    ("max", Operator::Max),
    ("min", Operator::Min),
    ("merge", Operator::Merge),
    ("in", Operator::In),
    ("cat", Operator::Cat),
    ("substr", Operator::Substr),
    ("map", Operator::Map),
    ("filter", Operator::Filter),
    ("reduce", Operator::Reduce),
    ("all", Operator::All),
    ("some", Operator::Some),
    ("none", Operator::None),
];

#[derive(Debug, thiserror::Error)]
pub enum RuleError {
    #[error("`{0}` is not a JSON Logic operator{hint}", hint = did_you_mean(.0, OPERATORS.map(|(name, _)| name)))]
    UnknownOperator(String),
    #[error("`log` would print events, so it is not allowed; try a rule with `waybill explain`")]
    Log,
    #[error("one object holds `{0}` and `{1}`, and so is no operation; put the conditions in an `and` list")]
    SeveralOperators(String, String),
    #[error("the rule is nested too deeply")]
    TooDeep,
}

pub(super) fn expression(rule: &Value, levels: usize) -> Result<Expression, RuleError> {
    let each = |rules: &[Value]| -> Result<Box<[Expression]>, RuleError> {
        let levels = levels.checked_sub(1).ok_or(RuleError::TooDeep)?;
        rules.iter().map(|rule| expression(rule, levels)).collect()
    };
    let members = match rule {
        Value::Array(items) => {
            let items = each(items)?;
            let is_fixed = items.iter().all(|item| matches!(item, Expression::Literal(_)));
            return Ok(if is_fixed { Expression::Literal(rule.clone()) } else { Expression::List(items) });
        }
        Value::Object(members) => members,
        _ => return Ok(Expression::Literal(rule.clone())),
    };
    let mut members = members.iter();
    let (name, arguments) = match (members.next(), members.next()) {
        (Some(only), None) => only,
        // JSON Logic would read this as a truthy constant, which matches every event.
        (Some((first, _)), Some((second, _))) => {
            return Err(RuleError::SeveralOperators(first.clone(), second.clone()));
        }
        (None, _) => return Ok(Expression::Literal(rule.clone())),
    };
    let operator = match OPERATORS.iter().find(|(known, _)| known == name) {
        Some((_, operator)) => *operator,
        None if name == "log" => return Err(RuleError::Log),
        None => return Err(RuleError::UnknownOperator(name.clone())),
    };
    let arguments = each(arguments.as_array().map_or(std::slice::from_ref(arguments), Vec::as_slice))?;
    Ok(match (operator, &*arguments) {
        (Operator::Var, [Expression::Literal(name)]) => Expression::Read(path(&name.into())),
        _ => Expression::Apply(operator, arguments),
    })
}

/// The steps of a `var`. A backslash keeps a dot inside a name.
pub(super) fn path(name: &Operand<'_>) -> Path {
    let text = if matches!(name, Operand::Null) { "".into() } else { name.to_text() };
    let (mut steps, mut step, mut characters) = (Vec::new(), String::new(), text.chars());
    while let Some(character) = characters.next() {
        match character {
            '.' => steps.push(std::mem::take(&mut step)),
            '\\' => step.extend(characters.next()),
            other => step.push(other),
        }
    }
    steps.extend((!text.is_empty()).then_some(step));
    steps.into()
}

pub(super) fn to_rule(expression: &Expression) -> Value {
    match expression {
        Expression::Literal(value) => value.clone(),
        Expression::List(items) => items.iter().map(to_rule).collect(),
        Expression::Read(path) => {
            json!({"var": path.iter().map(|step| step.replace('.', "\\.")).collect::<Vec<_>>().join(".")})
        }
        Expression::Apply(operator, arguments) => {
            let name = OPERATORS.iter().find(|(_, known)| known == operator).map_or("", |(name, _)| name);
            json!({name: arguments.iter().map(to_rule).collect::<Value>()})
        }
    }
}

/// Where `var` starts from.
pub(super) enum Scope {
    At(FieldPath),
    /// Inside values that were already counted as read whole.
    Counted,
}

pub(super) fn collect_reads(expression: &Expression, scope: &Scope, reads: &mut Vec<FieldPath>) {
    let Scope::At(base) = scope else { return };
    let field = |names: &[String]| {
        FieldPath(base.0.iter().cloned().chain(names.iter().map(|name| Step::named(name))).collect())
    };
    let (operator, arguments) = match expression {
        Expression::Literal(_) => return,
        Expression::Read(steps) => return reads.push(field(steps)),
        Expression::List(items) => (Operator::Merge, items),
        Expression::Apply(operator, arguments) => (*operator, arguments),
    };
    let names = match operator {
        Operator::Var if arguments.is_empty() => return reads.push(base.clone()),
        Operator::Var => arguments.get(..1),
        Operator::Missing => arguments.get(..),
        Operator::MissingSome => arguments.get(1..),
        _ => None,
    };
    for name in names.unwrap_or_default() {
        match name {
            Expression::Literal(Value::Array(names)) => {
                reads.extend(names.iter().map(|name| field(&path(&name.into()))))
            }
            Expression::Literal(name) => reads.push(field(&path(&name.into()))),
            _ => reads.push(base.clone()),
        }
    }
    // These four give no element back, so they read only what their body names.
    if let (Operator::All | Operator::Some | Operator::None | Operator::Map, [Expression::Read(list), body]) =
        (operator, &**arguments)
    {
        let before = reads.len();
        collect_reads(body, &Scope::At(field(list).child(Step::Items)), reads);
        return reads.extend((reads.len() == before).then(|| field(list)));
    }
    for (position, argument) in arguments.iter().enumerate() {
        collect_reads(argument, if operator.iterates() && position == 1 { &Scope::Counted } else { scope }, reads);
    }
}
