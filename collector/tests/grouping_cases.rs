//! Model-labelled examples of grouping, from `tests/data`.

use std::collections::HashSet;

use cmdstat::normalize::{Normalizer, Options};
use cmdstat_protocol::{Dialect, Syntax};
use serde_json::Value;

fn strings<'a>(case: &'a Value, key: &str) -> Vec<&'a str> {
    let items = case[key].as_array().into_iter().flatten();
    items.map(|item| item.as_str().unwrap()).collect()
}

fn syntax_of(case: &Value) -> Syntax {
    let dialect: Dialect = case["dialect"].as_str().unwrap().parse().unwrap();
    let mut syntax = Syntax::from(dialect);
    if let Some(on) = case["backslash_escapes"].as_bool() {
        syntax = syntax.with_backslash_escapes(on);
    }
    if let Some(on) = case["double_quoted_strings"].as_bool() {
        syntax = syntax.with_double_quoted_strings(on);
    }
    syntax
}

/// What is wrong with a case, if anything. A `text` is what its commands must all become.
fn fault(case: &Value) -> Option<String> {
    let fold_suffixes = case["fold_suffixes"] == true;
    let mut normalizer = Normalizer::new(Options { fold_suffixes });
    let (mut texts, mut fingerprints) = (Vec::new(), HashSet::new());
    for command in strings(case, "commands") {
        let group = normalizer.normalize(command.as_bytes(), syntax_of(case));
        fingerprints.insert(group.fingerprint);
        texts.push(group.text().to_owned());
    }
    assert!(!texts.is_empty(), "no commands in {case}");
    let holds = |text: &str, word: &&str| text.to_lowercase().contains(&word.to_lowercase());
    let passes = match case["kind"].as_str().unwrap() {
        "same" => fingerprints.len() == 1 && case["text"].as_str().is_none_or(|t| t == texts[0]),
        "different" => fingerprints.len() == texts.len(),
        "hidden" => texts.iter().all(|text| {
            !strings(case, "secrets").iter().any(|s| holds(text, s))
                && strings(case, "kept").iter().all(|word| holds(text, word))
        }),
        kind => panic!("unknown kind {kind}"),
    };
    (!passes).then(|| format!("{} {}: {texts:#?}", case["kind"], case["why"]))
}

fn check(lines: &str) {
    let cases = lines.lines().map(|l| serde_json::from_str(l).unwrap());
    let faults: Vec<_> = cases.filter_map(|case| fault(&case)).collect();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn sample_commands_group_as_labelled() {
    check(include_str!("data/grouping-cases.jsonl"));
}

/// A client sends such a comment apart once the statement repeats, and the group must stay the same.
#[test]
fn a_statement_has_one_group_with_and_without_a_last_comment() {
    let mut normalizer = Normalizer::new(Options::default());
    let mut compared = 0;
    for line in include_str!("data/grouping-cases.jsonl").lines() {
        let case: Value = serde_json::from_str(line).unwrap();
        if !["postgres", "mysql", "sqlite"].contains(&case["dialect"].as_str().unwrap()) {
            continue;
        }
        for statement in strings(&case, "commands") {
            let [bare, commented, ended] =
                ["", "/*route='%2Fa'*/", "/*route='%2Fa'*/;"].map(|comment| {
                    let text = format!("{statement} {comment}");
                    let found = normalizer.normalize(text.as_bytes(), syntax_of(&case));
                    (found.text().to_owned(), !found.tagged.is_empty())
                });
            let texts = [bare.0, commented.0, ended.0];
            compared += usize::from(commented.1);
            // After a quote that is never closed, it is no comment.
            assert!(
                !commented.1 || texts.iter().all(|text| *text == texts[0]),
                "{statement}: {texts:?}"
            );
        }
    }
    assert!(compared > 100, "{compared}");
}

#[test]
fn each_rule_of_each_dialect_gives_its_text() {
    check(include_str!("data/grouping-rules.jsonl"));
}

#[test]
fn cases_that_version_1_got_wrong_group_as_labelled() {
    check(include_str!("data/grouping-faults.jsonl"));
}

#[test]
fn statements_of_orms_group_by_call_site() {
    check(include_str!("data/grouping-statements.jsonl"));
}

#[test]
fn routes_keep_their_fixed_parts() {
    check(include_str!("data/grouping-routes.jsonl"));
}
