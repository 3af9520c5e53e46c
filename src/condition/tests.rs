use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use serde_json::{Value, json};

use super::*;

fn apply(rule: Value, data: Value) -> Value {
    Condition::compile(&rule, 64).unwrap().value(&data).unwrap().into_value()
}

#[test]
fn an_unknown_operator_log_and_two_operators_in_one_object_are_refused() {
    let refusal = |rule| Condition::compile(&rule, 64).unwrap_err().to_string();
    assert!(refusal(json!({"equals": [1, 2]})).contains("`equals` is not"));
    assert!(refusal(json!({"and": [true, [{"vra": "a"}]]})).contains("`vra` is not"));
    assert!(refusal(json!({"if": [{"log": 1}, 1]})).contains("`log`"));
    assert!(refusal(json!({"==": [1, 1], ">": [1, 2]})).contains("`and`"));
}

#[test]
fn a_rule_past_the_depth_limit_is_refused() {
    let nested = |levels| (0..levels).fold(json!(true), |rule, _| json!({"!": rule}));
    assert!(Condition::compile(&nested(64), 64).is_ok());
    assert!(matches!(Condition::compile(&nested(65), 64), Err(RuleError::TooDeep)));
}

#[test]
fn an_events_data_is_never_run_as_logic() {
    let data = json!({"items": [{"+": [0, 1]}], "fallback": {"+": [0, 1]}});
    for (operator, expected) in [("some", false), ("all", false), ("none", true)] {
        assert_eq!(apply(json!({operator: [{"var": "items"}, {"==": [{"var": ""}, 1]}]}), data.clone()), expected);
    }
    assert_eq!(apply(json!({"var": ["absent", {"var": "fallback"}]}), data), json!({"+": [0, 1]}));
}

#[test]
fn in_finds_a_whole_float_among_integers() {
    assert_eq!(apply(json!({"in": [{"var": "a"}, [1, 2]]}), json!({"a": 1.0})), true);
    assert_eq!(apply(json!({"in": [{"var": "a"}, [1, 2]]}), json!({"a": "1"})), false);
}

#[test]
fn operators_inside_a_list_are_run() {
    assert_eq!(apply(json!([1, {"var": "x"}]), json!({"x": 2})), json!([1, 2]));
}

#[test]
fn null_and_empty_text_are_missing() {
    assert_eq!(apply(json!({"missing": ["a", "b", "c"]}), json!({"a": null, "b": "", "c": 0})), json!(["a", "b"]));
}

#[test]
fn large_integers_compare_exactly() {
    let data = json!({"n": 9_007_199_254_740_993_u64, "text": "9007199254740993"});
    for field in ["n", "text"] {
        assert_eq!(apply(json!({"==": [{"var": field}, 9_007_199_254_740_992_u64]}), data.clone()), false);
        assert_eq!(apply(json!({"==": [{"var": field}, 9_007_199_254_740_993_u64]}), data.clone()), true);
        assert_eq!(apply(json!({">": [{"var": field}, 9_007_199_254_740_992.0]}), data.clone()), true);
    }
    assert_eq!(apply(json!({"%": [{"var": "n"}, 2]}), data), 1);
}

#[test]
fn a_wrong_type_gives_the_value_that_javascript_gives() {
    let data = json!({"n": 12345, "nothing": null});
    assert_eq!(apply(json!({"substr": [{"var": "n"}, 1, 2]}), data.clone()), "23");
    assert_eq!(apply(json!({"substr": [{"var": "nothing"}, -2]}), data.clone()), "ll");
    assert_eq!(apply(json!({"in": [1, {"var": "n"}]}), data.clone()), false);
    assert_eq!(apply(json!({"in": [{"var": "n"}, "x12345"]}), data.clone()), true);
    assert_eq!(apply(json!({"some": [{"var": "n"}, true]}), data.clone()), false);
    assert_eq!(apply(json!({"or": [{">=": [{"+": [{"var": "nothing"}, 1]}, 0]}, "next"]}), data), "next");
    assert_eq!(apply(json!({">": [{"var": "a"}, 1]}), json!({"a": "inf"})), false);
}

#[test]
fn a_rule_asks_only_for_the_fields_that_it_names() {
    struct Spy(parking_lot::Mutex<Vec<String>>);
    impl Facts for Spy {
        fn get(&self, path: &[String]) -> Option<Operand<'_>> {
            self.0.lock().push(path.join("/"));
            None
        }
    }
    let spy = Spy(parking_lot::Mutex::default());
    assert!(Condition::compile(&json!({"==": [{"var": "a.b"}, {"var": "c\\.d"}]}), 64).unwrap().holds(&spy));
    assert_eq!(*spy.0.lock(), ["a/b", "c.d"]);
}

#[test]
fn a_rule_that_builds_without_end_does_not_hold() {
    let data = json!({"items": vec![0; 5000]});
    let accumulator = json!({"var": "accumulator"});
    for body in
        [json!({"cat": [accumulator, accumulator]}), json!([accumulator]), json!({"merge": [accumulator, accumulator]})]
    {
        assert!(!Condition::compile(&json!({"reduce": [{"var": "items"}, body, "x"]}), 64).unwrap().holds(&data));
    }
}

#[test]
fn reads_reach_into_loops_and_a_computed_path_reads_everything() {
    let reads =
        |rule| Condition::compile(&rule, 64).unwrap().reads().iter().map(ToString::to_string).collect::<Vec<_>>();
    assert_eq!(reads(json!({"some": [{"var": "p.items"}, {"==": [{"var": "sku"}, 1]}]})), ["p.items[].sku"]);
    assert_eq!(
        reads(json!({"and": [{"missing": ["p.a"]}, {"var": ["p.b.0", {"var": "p.c"}]}]})),
        ["p.a", "p.b[]", "p.c"]
    );
    assert_eq!(reads(json!({"filter": [{"var": "p.items"}, {"var": "sku"}]})), ["p.items"]);
    assert_eq!(reads(json!({"var": {"cat": ["p.", {"var": "q"}]}})), ["*", "q"]);
}

fn any_value(random: &mut StdRng) -> Value {
    let values = json!([
        null,
        true,
        false,
        0,
        -0.0,
        1,
        1.0,
        2.5,
        -3,
        "",
        "0",
        "1",
        " 1 ",
        "1.0",
        "a",
        "b",
        "NaN",
        [],
        [1],
        ["a"],
        {},
        "[object Object]",
        9_007_199_254_740_992_u64,
        9_007_199_254_740_993_u64,
        "9007199254740993"
    ]);
    values.as_array().unwrap().choose(random).unwrap().clone()
}

fn any_rule(random: &mut StdRng, levels: u32) -> Value {
    let field = json!({"var": (["a", "b", "c"].choose(random).unwrap())});
    let operator = *["==", "==", "===", "!=", "<", "<=", ">", ">="].choose(random).unwrap();
    match random.random_range(0..if levels == 0 { 5 } else { 9 }) {
        0 | 1 => json!({operator: [field, any_value(random)]}),
        2 => json!({operator: [any_value(random), field]}),
        3 => json!({"in": [field, [any_value(random), any_value(random), any_value(random)]]}),
        4 => json!({"<=": [any_value(random), field, any_value(random)]}),
        5 => json!({"or": [any_rule(random, levels - 1), any_rule(random, levels - 1)]}),
        _ => json!({"and": [any_rule(random, levels - 1), any_rule(random, levels - 1)]}),
    }
}

#[test]
fn the_index_finds_what_a_plain_scan_finds_and_a_clone_is_untouched_by_changes() {
    let random = &mut StdRng::seed_from_u64(7);
    let rules: Vec<_> = (0..600).map(|_| Condition::compile(&any_rule(random, 2), 64).unwrap()).collect();
    let mut whole = Index::default();
    rules.iter().enumerate().for_each(|(number, rule)| whole.insert(rule, number));
    let mut half = whole.clone();
    rules[300..].iter().for_each(|rule| half.remove(rule));
    let mut found_in_all = 0;
    for _ in 0..400 {
        let event = json!({"a": any_value(random), "b": any_value(random), "c": any_value(random)});
        for (index, count) in [(&whole, 600), (&half, 300)] {
            let mut found = Vec::new();
            index.matches(&event, |number| found.push(*number));
            found.sort_unstable();
            assert_eq!(found, (0..count).filter(|number| rules[*number].holds(&event)).collect::<Vec<_>>(), "{event}");
            found_in_all += found.len();
        }
    }
    assert!(found_in_all > 10_000);
    rules[..300].iter().for_each(|rule| half.remove(rule));
    assert!(half.is_empty());
}

/// Any operator, with any number of arguments of any kind.
fn any_nonsense(random: &mut StdRng, levels: u32) -> Value {
    const OPERATORS: &str = "var var missing missing_some if ?: and or ! !! == != === !== < <= > >= + - * / % max min \
        merge in cat substr map filter reduce all some none";
    let extremes =
        json!([i64::MIN, i64::MAX, u64::MAX, -1, 1e308, -1e308, 5e-324, "é😀", "a.0", "b..", "\\", "-1e999"]);
    let operator = *OPERATORS.split_whitespace().collect::<Vec<_>>().choose(random).unwrap();
    let arguments = |random: &mut StdRng| {
        (0..random.random_range(0..4)).map(|_| any_nonsense(random, levels - 1)).collect::<Value>()
    };
    match random.random_range(0..if levels == 0 { 3 } else { 12 }) {
        0 => any_value(random),
        1 => extremes.as_array().unwrap().choose(random).unwrap().clone(),
        2 => json!({"var": (["", "a", "b", "a.1", "current", "accumulator"].choose(random).unwrap())}),
        3 => arguments(random),
        4 => json!({operator: any_nonsense(random, levels - 1)}),
        _ => json!({operator: arguments(random)}),
    }
}

#[test]
fn any_rule_is_refused_or_runs_on_any_event_and_the_index_agrees() {
    let (random, mut held) = (&mut StdRng::seed_from_u64(11), [0, 0]);
    for _ in 0..40_000 {
        let levels = random.random_range(1..4);
        let rule = any_nonsense(random, levels);
        let Ok(condition) = Condition::compile(&rule, 64) else { continue };
        let event = json!({"a": [any_nonsense(random, 0), any_nonsense(random, 1)], "b": any_nonsense(random, 0)});
        let (holds, mut index, mut is_found) = (condition.holds(&event), Index::default(), false);
        index.insert(&condition, ());
        index.matches(&event, |()| is_found = true);
        assert_eq!((is_found, condition.failing_parts(&event).is_empty()), (holds, holds), "{rule} on {event}");
        // A rule that reads nothing gives the same answer for every event.
        assert!(!condition.reads().is_empty() || condition.holds(&json!({})) == holds, "{rule} on {event}");
        held[usize::from(holds)] += 1;
    }
    assert!(held.iter().all(|count| *count > 5000), "{held:?}");
}

#[test]
fn comparisons_agree_with_jsonlogic_rs_on_ordinary_values() {
    let values = json!([true, false, 0, 1, 2.5, -3, "", "0", "1", "1.0", "a", "b", [1]]);
    let values = values.as_array().unwrap();
    for operator in ["==", "!=", "===", "!==", "<", ">"] {
        for (left, right) in values.iter().flat_map(|left| values.iter().map(move |right| (left, right))) {
            let rule = json!({operator: [left, right]});
            assert_eq!(apply(rule.clone(), Value::Null), jsonlogic_rs::apply(&rule, &Value::Null).unwrap(), "{rule}");
        }
    }
}

#[test]
#[ignore = "reads the public test sets"]
fn the_classic_json_logic_suite_passes() {
    let text = std::fs::read(crate::public_sets().join("jsonlogic-classic/tests.json")).unwrap();
    let cases: Vec<Value> = serde_json::from_slice(&text).unwrap();
    let cases: Vec<_> = cases.iter().filter(|case| case.is_array()).collect();
    assert_eq!(cases.len(), 277);
    for case in cases {
        match Condition::compile(&case[0], 64) {
            Ok(rule) => {
                assert!(jsonschema::json::cmp::equal(&rule.value(&case[1]).unwrap().into_value(), &case[2]), "{case}")
            }
            Err(error) => assert!(matches!(error, RuleError::Log), "{case}"),
        }
    }
}
