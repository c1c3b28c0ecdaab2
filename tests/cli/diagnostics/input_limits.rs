//! The limits on what users' files add up to, and that large files take neither too much memory nor too much time.

use serde_json::json;

use crate::served::{TASKS, delta, finish, sandbox, scripted, usage};
use crate::support::{ONE_GIB, STAND_IN, Sandbox};

/// Joins the lines that `line` makes of the numbers below `count`.
fn lines(count: usize, line: impl Fn(usize) -> String) -> String {
    (0..count).map(|number| line(number) + "\n").collect()
}

/// Makes a sandbox whose plan sends the suite `t.jsonl` to a server that always says yes.
fn with_suite(content: &str) -> Sandbox {
    let server = scripted(|_, reply| {
        reply.begin_stream();
        reply.event(delta("content", "yes"));
        finish(reply, "stop", usage(5, 1));
    });
    let sandbox = sandbox(&server, TASKS);
    sandbox.write("t.jsonl", content);
    sandbox
}

/// Makes a sandbox whose suite has this many tasks, which all name one prompt file of 1 MB.
fn with_long_prompts(tasks: usize) -> Sandbox {
    let sandbox = with_suite(&lines(tasks, |id| json!({"id": id, "prompt-file": "long.txt"}).to_string()));
    sandbox.write("long.txt", "word ".repeat(200_000));
    sandbox
}

#[test]
fn prompt_files_count_towards_a_suites_size() {
    let outcome = with_long_prompts(4000).plan_under(ONE_GIB, "check p.kdl");
    outcome.exits(2).says("t.jsonl, line 269").says("over the limit of 256.0 MiB").says("has 1 error");
}

#[test]
fn the_names_of_facts_count_towards_a_suites_size() {
    let task = json!({"id": "a", "prompt": "a", "facts": {"n".repeat(100_000): vec!["x"; 20_000]}});
    with_suite(&task.to_string()).plan_under(ONE_GIB, "check p.kdl").exits(2).says("over the limit of 256.0 MiB");
}

#[test]
fn a_plans_suites_have_a_limit_together() {
    let sandbox = with_long_prompts(100);
    let spellings: String = (0..20).map(|steps| format!(" \"{}t.jsonl\"", "./".repeat(steps))).collect();
    sandbox.edit("p.kdl", " \"t.jsonl\"", &spellings);
    sandbox.plan_under(ONE_GIB, "check p.kdl").exits(2).says("over their limit of 512.0 MiB in all");
}

#[test]
fn variables_and_the_text_of_cases_have_a_limit_in_all() {
    let long = "x".repeat(60_000);
    let copies = lines(20_000, |number| format!("var \"v{number}\" \"${{long}}\""));
    let sandbox = Sandbox::with_stand_in(&format!("var \"long\" \"{long}\"\n{copies}phase \"p\" {{}}"));
    sandbox.plan_under(ONE_GIB, "check p.kdl").exits(2).says("over their limit of 16.0 MiB in all");

    let values: String = (1..=200).map(|value| format!(" {value}")).collect();
    let sandbox = Sandbox::with_stand_in(&format!("phase \"p\" {{ note \"{long}\"; batch{values}; ubatch{values} }}"));
    sandbox.plan_under(ONE_GIB, "check p.kdl").exits(2).says("40000 cases hold 2.2 GiB").says("256.0 MiB");
}

#[test]
fn labels_have_a_limit_in_all() {
    let sandbox = with_suite(r#"{"id":"a","prompt":"a"}"#);
    sandbox.run(0);
    let labels: serde_json::Map<_, _> = (0..20_000).map(|name| (name.to_string(), json!(1))).collect();
    sandbox.write("l.jsonl", json!({"task": "a", "by": "x".repeat(100_000), "labels": labels}).to_string());
    sandbox.plan_under(ONE_GIB, "review out --from l.jsonl").exits(2).says("over the limit of 256.0 MiB in all");
}

#[test]
fn a_long_plan_is_read_only_up_to_its_first_error_of_syntax() {
    let sandbox = Sandbox::new();
    for garbage in ["b=", ")", "b=b=b\n", "\"b\""] {
        for (opening, closing) in [("", ""), ("phase \"p\" { ", "}")] {
            let line = format!("{opening}a {}{closing}", garbage.repeat(800_000 / garbage.len()));
            sandbox.write("p.kdl", format!("var \"a\" 1\nvar \"b\" 2\n{line}"));
            sandbox.plan_under(ONE_GIB, "check p.kdl").exits(2).says("p.kdl:3:").says("has 1 error");
        }
    }
    sandbox.write("p.kdl", "a true\n".repeat(100_000));
    sandbox.plan("check p.kdl").exits(2).says("the rest was not read, after 1000 errors");
}

#[test]
fn suites_and_labels_are_read_only_up_to_their_fiftieth_bad_line() {
    let unclosed = "{\"a\":[\n".repeat(2000);
    with_suite(&unclosed).plan("check p.kdl").exits(2).says("not read from line 51 on").says("49 other rows");

    let sandbox = with_suite(r#"{"id":"a","prompt":"a"}"#);
    sandbox.run(0);
    sandbox.write("l.jsonl", unclosed);
    sandbox.plan("review out --from l.jsonl").exits(2).says("not read from line 51 on");
}

#[test]
fn many_skip_lines_each_find_their_case() {
    let values: String = (1..=1000).map(|value| format!(" {value}")).collect();
    let skips = lines(999, |number| format!("skip batch={} gen-tokens=10 reason=\"{number}\"", number + 1));
    let sandbox = Sandbox::with_stand_in(&format!("phase \"p\" {{ batch{values}\n{skips}}}"));
    let checked = sandbox.plan("check p.kdl --json").exits(0).json();
    for number in 0..999 {
        assert_eq!(checked["skipped"][number]["reason"], number.to_string());
    }
    assert_eq!(checked["cases"][0]["name"], "p/batch=1000");
}

/// Makes a sandbox whose model `d0` is derived from `m` in this many steps.
fn with_derivations(steps: usize) -> Sandbox {
    let models = lines(steps, |number| {
        let parent = if number + 1 == steps { "m".to_owned() } else { format!("d{}", number + 1) };
        format!("model \"d{number}\" from=\"{parent}\" quantize=\"Q8_0\" with=\"e\"")
    });
    Sandbox::with_stand_in(&format!("{models}phase \"p\" {{ model \"d0\" }}"))
}

#[test]
fn a_long_chain_of_derived_models_is_not_called_a_circle() {
    with_derivations(32).plan("check p.kdl").exits(0);
    let refusal = with_derivations(33).plan("check p.kdl").exits(2).says("more than the limit of 32 steps");
    assert!(!refusal.stderr.contains("circle"));
}

#[test]
fn a_chain_of_variables_is_either_expanded_or_refused_by_name() {
    for steps in [16, 17] {
        // Each variable uses one that sorts after it, which is the slowest order to resolve.
        let chain = lines(steps, |number| format!("var \"v{number:02}\" \"${{v{:02}}}\"", number + 1));
        let sandbox = Sandbox::with_stand_in("");
        sandbox.write("p.kdl", format!("{STAND_IN}{chain}var \"v{steps}\" 7\nphase \"p\" {{ batch \"${{v00}}\" }}"));
        let outcome = sandbox.plan("check p.kdl --json");
        if steps == 16 {
            assert_eq!(outcome.exits(0).json()["cases"][0]["settings"]["batch"], 7);
        } else {
            outcome.exits(2).says("more than the limit of 16 deep");
        }
    }
}

#[test]
fn the_limit_that_a_map_passed_is_named() {
    let sandbox = Sandbox::new();
    sandbox.write("r.json", "{}");
    for (map, limit) in [
        ("(\"x\" * 100000) as $text | repeat({$text})", "64.0 MiB of output"),
        ("\"xxxxxxxx\" * 1000000000", "1.0 GiB of memory"),
    ] {
        sandbox.write("map.jq", map);
        sandbox.import("r.json --map map.jq").exits(2).says(&format!("passed its limit of {limit}"));
    }
}
