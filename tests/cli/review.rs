//! `plan review`.

use std::io::Write;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::served::{TASKS, delta, finish, sandbox, scripted, usage};
use crate::support::{Sandbox, figure};

/// Two models that agree on task `a` and differ on task `b`, each asked twice.
fn reviewed() -> Sandbox {
    let server = scripted(|request, reply| {
        let odd = request.body["model"] == "other" && request.body["messages"][0]["content"] == "B?";
        reply.begin_stream();
        reply.event(delta("content", if odd { "odd\u{1b}[2J" } else { "usual" }));
        finish(reply, "stop", usage(5, 1));
    });
    let sandbox = sandbox(&server, &format!("{TASKS}; model \"m\" \"hidden-name\"; repetitions 2"));
    sandbox.edit("p.kdl", "defaults", "model \"hidden-name\" served-as=\"other\"\ndefaults");
    sandbox.write("t.jsonl", json!([{"id": "a", "prompt": "A?"}, {"id": "b", "prompt": "B?"}]).to_string());
    sandbox.run(0);
    sandbox
}

fn walk(sandbox: &Sandbox, typed: &str) -> String {
    let mut review = sandbox.command("review out").stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    review.stdin.take().unwrap().write_all(typed.as_bytes()).unwrap();
    let output = review.wait_with_output().unwrap();
    assert!(output.status.success());
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn a_person_sees_each_distinct_answer_once_without_its_model_and_can_stop_and_go_on() {
    let sandbox = reviewed();
    let sealed = sandbox.read("out/records.jsonl");
    let shown = walk(&sandbox, "tester\nmaybe\ny\nq\n") + &walk(&sandbox, "tester\nn\nn\n");
    insta::assert_snapshot!(shown);
    assert!(!shown.contains("hidden-name") && !shown.contains('\u{1b}'));
    for case in sandbox.cases("out") {
        assert_eq!((figure(&case, "label.correct", "mean"), figure(&case, "label.correct", "n")), (0.5, 4.0));
        assert_eq!(case["labelled_by"], json!({"correct": ["tester"]}));
    }
    assert_eq!(sandbox.read("out/records.jsonl"), sealed);
    sandbox.edit("out/reviews/0001.jsonl", "\"value\":1.0", "\"value\":0.0");
    sandbox.plan("verify out").exits(1).says("line 2 of the review");
}

#[test]
fn one_answer_to_two_suites_questions_is_two_answers() {
    let server = scripted(|_, reply| {
        reply.begin_stream();
        reply.event(delta("content", "yes"));
        finish(reply, "stop", usage(5, 1));
    });
    let sandbox = sandbox(&server, &format!("{TASKS} \"u.jsonl\""));
    sandbox.write("u.jsonl", r#"{"id":"a","prompt":"Is 3 even?"}"#);
    sandbox.run(0);
    walk(&sandbox, "tester\ny\nn\n");
    assert_eq!(sandbox.cases("out").iter().map(|case| figure(case, "label.correct", "mean")).sum::<f64>(), 1.0);
}

#[test]
fn labels_from_a_file_must_each_find_their_answer_and_name_their_source() {
    let sandbox = reviewed();
    let exported: Vec<Value> = sandbox
        .plan("review out --export")
        .exits(0)
        .stdout
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    let odd = exported.iter().find(|answer| answer["text"] != "usual").unwrap();
    let lines = [
        json!({"task": "b", "answer": odd["answer"], "labels": {"errors": 3, "correct": false}, "by": "model: grader"}),
        json!({"task": "a", "name": "errors", "value": 1}),
    ];
    sandbox.write(
        "l.jsonl",
        format!("{}\n{}\n{}", lines[0], lines[1], json!({"task": "b", "name": "x", "value": 1, "by": "x"})),
    );
    sandbox
        .plan("review out --from l.jsonl")
        .exits(2)
        .says("line 2: it does not say who or what")
        .says("line 3: task `b` has 2 different answers");
    assert!(!sandbox.path("out/reviews").exists());

    sandbox.write("l.jsonl", format!("{}\n{}", lines[0], lines[1]));
    sandbox.plan("review out --from l.jsonl --by script").exits(0).says("added 3 labels");
    sandbox.write("l.csv", "Task;Case;Name;Value\r\nb;p/model=m;errors;0\r\n");
    sandbox.plan("review out --from l.csv --by script").exits(0);
    assert_eq!(
        sandbox.cases("out").iter().map(|case| figure(case, "label.errors", "mean")).collect::<Vec<_>>(),
        [0.5, 2.0]
    );
    sandbox.plan("report out").says("label.errors by: model: grader, script");
}
