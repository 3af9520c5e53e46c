//! Runs a compiled rule. A wrong type gives a value, as in JavaScript, and never an error.

use std::{borrow::Cow, cell::Cell, cmp::Ordering};

use serde_json::{Value, json};

use super::{Expression, Facts, Number, Operand, Operator, compile};

/// Elements visited plus bytes built, for one rule on one event. Loops can nest, and `reduce` can double a string.
const WORK_MAX: usize = 4_000_000;

pub(super) fn run<'a>(expression: &'a Expression, facts: &'a dyn Facts) -> Option<Operand<'a>> {
    let value = Run { work_left: Cell::new(WORK_MAX) }.value(expression, facts);
    if value.is_none() {
        metrics::counter!("waybill_rule_errors_total").increment(1);
    }
    value
}

/// Every method gives `None` once the work limit is passed.
struct Run {
    work_left: Cell<usize>,
}

impl Run {
    fn spend(&self, work: usize) -> Option<()> {
        self.work_left.get().checked_sub(work).map(|left| self.work_left.set(left))
    }

    /// Charges for a value that is about to be kept in a new one.
    fn keep(&self, operand: Operand<'_>) -> Option<Value> {
        fn size(value: &Value) -> usize {
            match value {
                Value::String(text) => 1 + text.len(),
                Value::Array(items) => 1 + items.iter().map(size).sum::<usize>(),
                Value::Object(members) => 1 + members.values().map(size).sum::<usize>(),
                _ => 1,
            }
        }
        let value = operand.into_value();
        self.spend(size(&value)).map(|()| value)
    }

    fn value<'a>(&self, expression: &'a Expression, facts: &'a dyn Facts) -> Option<Operand<'a>> {
        let (operator, arguments) = match expression {
            Expression::Literal(value) => return Some(value.into()),
            Expression::Read(path) => return Some(facts.get(path).unwrap_or(Operand::Null)),
            Expression::List(items) => {
                let values = items.iter().map(|item| self.keep(self.value(item, facts)?));
                return values.collect::<Option<Value>>().map(Operand::from);
            }
            Expression::Apply(operator, arguments) => (*operator, &**arguments),
        };
        let argument =
            |position: usize| arguments.get(position).map_or(Some(Operand::Null), |at| self.value(at, facts));
        let all = || arguments.iter().map(|argument| self.value(argument, facts)).collect::<Option<Vec<_>>>();
        let flag = |holds: bool| Some(Operand::Bool(holds));
        match operator {
            Operator::Var => facts.get(&compile::path(&argument(0)?)).or_else(|| argument(1)),
            Operator::Missing => {
                let names = all()?;
                let listed = names
                    .first()
                    .and_then(Operand::as_list)
                    .map(|list| list.iter().map(Operand::from).collect::<Vec<_>>());
                Some(Value::from(missing(listed.as_ref().unwrap_or(&names), facts)).into())
            }
            Operator::MissingSome => {
                let (needed, names) = (argument(0)?.to_number().as_f64(), argument(1)?);
                let names: Vec<_> = names.as_list().unwrap_or_default().iter().map(Operand::from).collect();
                let absent = missing(&names, facts);
                Some(
                    Value::from(if (names.len() - absent.len()) as f64 >= needed { Vec::new() } else { absent }).into(),
                )
            }
            Operator::If => {
                let mut position = 0;
                while position + 1 < arguments.len() {
                    if argument(position)?.is_truthy() {
                        return argument(position + 1);
                    }
                    position += 2;
                }
                argument(position)
            }
            Operator::And | Operator::Or => {
                let mut last = Operand::Null;
                for part in arguments {
                    last = self.value(part, facts)?;
                    if last.is_truthy() == (operator == Operator::Or) {
                        break;
                    }
                }
                Some(last)
            }
            Operator::Not => flag(!argument(0)?.is_truthy()),
            Operator::Truthy => flag(argument(0)?.is_truthy()),
            Operator::Equal => flag(argument(0)?.equals(&argument(1)?)),
            Operator::NotEqual => flag(!argument(0)?.equals(&argument(1)?)),
            Operator::Same => flag(argument(0)?.is_same(&argument(1)?)),
            Operator::NotSame => flag(!argument(0)?.is_same(&argument(1)?)),
            Operator::Greater => flag(argument(0)?.compare(&argument(1)?).is_some_and(Ordering::is_gt)),
            Operator::GreaterOrEqual => flag(argument(0)?.compare(&argument(1)?).is_some_and(Ordering::is_ge)),
            Operator::Less | Operator::LessOrEqual => {
                let in_order = if operator == Operator::Less { Ordering::is_lt } else { Ordering::is_le };
                let middle = argument(1)?;
                let holds = argument(0)?.compare(&middle).is_some_and(in_order);
                flag(holds && (arguments.len() < 3 || middle.compare(&argument(2)?).is_some_and(in_order)))
            }
            Operator::Add
            | Operator::Subtract
            | Operator::Multiply
            | Operator::Divide
            | Operator::Remainder
            | Operator::Max
            | Operator::Min => Some(Operand::Number(arithmetic(operator, &all()?))),
            Operator::Merge => {
                let mut merged = Vec::new();
                for operand in all()? {
                    match self.keep(operand)? {
                        Value::Array(items) => merged.extend(items),
                        other => merged.push(other),
                    }
                }
                Some(Value::Array(merged).into())
            }
            Operator::In => match (argument(0)?, argument(1)?) {
                (needle, Operand::Text(text)) => flag(!text.is_empty() && text.contains(&*needle.to_text())),
                (needle, list) => {
                    flag(list.as_list().unwrap_or_default().iter().any(|item| needle.is_same(&item.into())))
                }
            },
            Operator::Cat => {
                let text: String =
                    all()?.iter().filter(|part| !matches!(part, Operand::Null)).map(Operand::to_text).collect();
                self.spend(text.len()).map(|()| Operand::Text(text.into()))
            }
            Operator::Substr => {
                let length = if arguments.len() > 2 { Some(argument(2)?.to_number().as_f64()) } else { None };
                Some(Operand::Text(
                    substring(&argument(0)?.to_text(), argument(1)?.to_number().as_f64(), length).into(),
                ))
            }
            Operator::Reduce => {
                let mut accumulator = self.keep(argument(2)?)?;
                for current in argument(0)?.as_list().unwrap_or_default() {
                    let scope = json!({"current": current, "accumulator": accumulator});
                    accumulator = self.keep(self.on_element(arguments, &scope)?)?;
                    // A list put in a list on each round would otherwise outgrow the stack.
                    depth(&accumulator, 128)?;
                }
                Some(accumulator.into())
            }
            Operator::Map | Operator::Filter | Operator::All | Operator::Some | Operator::None => {
                self.iterate(operator, argument(0)?.as_list().unwrap_or_default(), arguments)
            }
        }
    }

    fn on_element<'a>(&self, arguments: &'a [Expression], element: &'a Value) -> Option<Operand<'a>> {
        self.spend(1)?;
        arguments.get(1).map_or(Some(Operand::Null), |body| self.value(body, element))
    }

    fn iterate(&self, operator: Operator, elements: &[Value], arguments: &[Expression]) -> Option<Operand<'static>> {
        let mut kept = Vec::new();
        for element in elements {
            let value = self.on_element(arguments, element)?;
            match (operator, value.is_truthy()) {
                (Operator::Map, _) => kept.push(self.keep(value)?),
                (Operator::Filter, true) => kept.push(element.clone()),
                (Operator::All, false) | (Operator::None, true) => return Some(Operand::Bool(false)),
                (Operator::Some, true) => return Some(Operand::Bool(true)),
                _ => {}
            }
        }
        Some(match operator {
            Operator::All => Operand::Bool(!elements.is_empty()),
            Operator::Some | Operator::None => Operand::Bool(operator == Operator::None),
            _ => Operand::Nested(Cow::Owned(kept.into())),
        })
    }
}

fn depth(value: &Value, levels: usize) -> Option<()> {
    match value {
        Value::Array(items) => items.iter().try_for_each(|item| depth(item, levels.checked_sub(1)?)),
        Value::Object(members) => members.values().try_for_each(|item| depth(item, levels.checked_sub(1)?)),
        _ => Some(()),
    }
}

fn missing(names: &[Operand<'_>], facts: &dyn Facts) -> Vec<Value> {
    let is_missing = |name: &&Operand<'_>| match facts.get(&compile::path(name)) {
        None | Some(Operand::Null) => true,
        Some(Operand::Text(text)) => text.is_empty(),
        Some(_) => false,
    };
    names.iter().filter(is_missing).map(|name| name.clone().into_value()).collect()
}

fn arithmetic(operator: Operator, operands: &[Operand<'_>]) -> Number {
    const NAN: Number = Number::Float(f64::NAN);
    let combine = |left: Number, right: Number, exact: fn(i128, i128) -> Option<i128>, float: fn(f64, f64) -> f64| {
        let exact =
            if let (Number::Integer(left), Number::Integer(right)) = (left, right) { exact(left, right) } else { None };
        exact.map_or_else(|| Number::tidy(float(left.as_f64(), right.as_f64())), Number::Integer)
    };
    let number = |position: usize| operands.get(position).map_or(NAN, Operand::to_number);
    let parsed = operands.iter().map(Operand::parse_float);
    match operator {
        Operator::Add => {
            parsed.fold(Number::Integer(0), |sum, next| combine(sum, next, i128::checked_add, |a, b| a + b))
        }
        Operator::Multiply => {
            parsed.reduce(|product, next| combine(product, next, i128::checked_mul, |a, b| a * b)).unwrap_or(NAN)
        }
        Operator::Subtract if operands.len() == 1 => {
            combine(Number::Integer(0), number(0), i128::checked_sub, |a, b| a - b)
        }
        Operator::Subtract => combine(number(0), number(1), i128::checked_sub, |a, b| a - b),
        Operator::Divide => combine(number(0), number(1), |_, _| None, |a, b| a / b),
        Operator::Remainder => combine(number(0), number(1), i128::checked_rem, |a, b| a % b),
        _ => {
            let better = if operator == Operator::Max { Ordering::Greater } else { Ordering::Less };
            let pick = |best: Number, next: Number| {
                next.compare(best).map_or(NAN, |order| if order == better { next } else { best })
            };
            operands.iter().map(Operand::to_number).reduce(pick).unwrap_or(NAN)
        }
    }
}

/// A negative start counts from the end, and a negative length leaves that many off the end.
fn substring(text: &str, start: f64, length: Option<f64>) -> String {
    let within = |position: f64, count: usize| {
        if position < 0.0 { count.saturating_sub(-position as usize) } else { position as usize }
    };
    let count = text.chars().count();
    let start = within(start.trunc(), count).min(count);
    text.chars().skip(start).take(length.map_or(count, |length| within(length.trunc(), count - start))).collect()
}
