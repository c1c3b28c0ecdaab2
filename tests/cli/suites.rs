//! Suites as people save them, and what is counted of their answers.

use serde_json::json;

use crate::served::{TASKS, delta, finish, sandbox, scripted, usage};
use crate::support::{Sandbox, figure, warnings};

fn with_suite(name: &str, content: impl AsRef<[u8]>) -> Sandbox {
    let sandbox = sandbox(&scripted(|_, _| {}), &TASKS.replace("t.jsonl", name));
    sandbox.write(name, content);
    sandbox.write("long.txt", "\u{feff}Two\r\nlines, é");
    sandbox
}

fn pin(name: &str, content: impl AsRef<[u8]>) -> serde_json::Value {
    let sandbox = with_suite(name, content);
    sandbox.plan("lock p.kdl").exits(0);
    sandbox.json("p.manifest.json")["suites"][name].take()
}

#[test]
fn a_suite_reads_the_same_however_it_was_saved() {
    let a =
        json!({"id": "1", "prompt": "Two\nlines, é", "checks": [{"name": "sum", "type": "contains", "value": "4"}]});
    let b = json!({"id": "b", "messages": [{"role": "user", "content": "Say \"hi\""}]});
    let clean = pin("t.jsonl", format!("{a}\n{b}\n"));
    assert_eq!(clean["tasks"], 2);
    let csv = "id,prompt,contains:sum\n1,\"Two\nlines, é\",4\nb,\"Say \"\"hi\"\"\",\n";
    let saved: [(&str, Vec<u8>); 8] = [
        ("t.jsonl", format!("\u{feff}\r\n{a}\r\n\r\n  {b}").into()),
        ("t.json", format!("{:#}", json!([a, b])).into()),
        ("t.jsonl", format!("{a:#}\n{b:#}").into()),
        (
            "t.jsonl",
            format!("{}\n{b}", json!({"id": 1, "prompt-file": "long.txt", "facts": {"sum": ["4"]}, "source": "mine"}))
                .into(),
        ),
        ("t.csv", csv.into()),
        ("t.csv", format!("\u{feff}My tasks,,\n\n{csv},,\n").replace('\n', "\r\n").into()),
        ("t.csv", "ID; Prompt; contains:sum\n1; \"Two\nlines, é\"; 4\nb;\"Say \"\"hi\"\"\"\n".into()),
        (
            "t.txt",
            "\u{feff}id\tprompt\tcontains:sum\n1\t\"Two\nlines, é\"\t4\nb\t\"Say \"\"hi\"\"\"\t\n"
                .encode_utf16()
                .flat_map(u16::to_le_bytes)
                .collect(),
        ),
    ];
    for (name, content) in saved {
        assert_eq!(pin(name, &content), clean, "{}", String::from_utf8_lossy(&content));
    }
}

#[test]
fn every_bad_line_is_named() {
    let lines = [
        r#"{"id":"a","prompt":"x"}"#,
        "",
        r#"{"id":"a","prompt":"y"}"#,
        r#"{"id":"b","prompt":"#,
        r#"oops"#,
        r#"{"id":"c"}"#,
        r#"{"id":"d","prompt":"x","check":[]}"#,
        r#"{"id":"e","prompt":"x","checks":[{"type":"equals","value":"1"}]}"#,
        r#"{"id":"f","prompt":"x","checks":[{"type":"exact"}]}"#,
        r#"{"id":"g","prompt-file":"absent.txt"}"#,
    ];
    let errors = with_suite("t.jsonl", lines.join("\n")).plan("run p.kdl").exits(2).stderr;
    insta::assert_snapshot!(errors.lines().filter(|line| line.contains('×')).collect::<Vec<_>>().join("\n"));
    with_suite("t.csv", "id,prompt\na,\"two\nlines\"\n\na,x\n")
        .plan("check p.kdl")
        .exits(2)
        .says("line 5: the id `a` is already used on line 2");
    with_suite("t.csv", "id,prompt\na,\"one\nb,two\n")
        .plan("check p.kdl")
        .exits(2)
        .says("line 2: a quote that opens here is never closed");
    with_suite("t.csv", "id,prompt,contians\na,b,c").plan("check p.kdl").exits(2).says("did you mean `contains`?");
    with_suite("t.csv", "id,prompt\na,one, two\n")
        .plan("check p.kdl")
        .exits(2)
        .says("line 2: it has more cells than the header");
    with_suite("t.json", "[\n{\"id\":\"a\",\"prompt\":\"x\"},\n{\"prompt\":\"x\"}]")
        .plan("check p.kdl")
        .exits(2)
        .says("line 3: the task has no id");
}

#[test]
fn a_changed_suite_needs_a_lock() {
    let sandbox = with_suite("t.jsonl", r#"{"id":"a","prompt-file":"long.txt"}"#);
    sandbox.plan("lock p.kdl").exits(0);
    sandbox.write("long.txt", "Other");
    sandbox.plan("run p.kdl").exits(1).says("suite `t.jsonl` has an outdated pin");
}

#[test]
fn checks_add_up_by_name_and_only_whole_answers_are_usable() {
    // The prompt is the reasoning, the answer and the finish reason.
    let server = scripted(|request, reply| {
        let script: Vec<&str> = request.body["messages"][0]["content"].as_str().unwrap().split('|').collect();
        reply.begin_stream();
        reply.event(delta("reasoning_content", script[0]));
        reply.event(delta("content", script[1]));
        finish(reply, script[2], usage(9, 2));
    });
    let sandbox = sandbox(&server, &format!("{TASKS}; thinking #false"));
    let tasks = [
        json!({"id": "a", "prompt": "|Oslo in May|stop", "facts": {"facts": ["Oslo", "May"], "middle": ["Ada"]}}),
        json!({"id": "b", "prompt": "Ada||length", "facts": {"middle": ["Ada"]}}),
        json!({"id": "c", "prompt": "|Ada and|length", "facts": {"middle": ["Ada"], "facts": ["Bo"]}}),
    ];
    sandbox.write("t.jsonl", json!(tasks).to_string());
    let case = &sandbox.run(1)[0];
    let share = |metric| (figure(case, metric, "mean") * figure(case, metric, "n"), figure(case, metric, "n"));
    assert_eq!([share("check.facts"), share("check.middle"), share("usable")], [(2.0, 3.0), (1.0, 3.0), (1.0, 3.0)]);
    assert_eq!(
        [figure(case, "usable_response_s", "n"), figure(case, "answer_ms", "n"), figure(case, "ttft_ms", "n")],
        [1.0, 2.0, 3.0]
    );
    assert_eq!(case["finish_reasons"], json!({"length": 2, "stop": 1}));
    assert!(warnings(case).contains("mismatch: thinking: asked for off, observed reasoning"));
}

#[test]
fn rounds_take_their_tasks_from_the_suite_in_turn() {
    let server = scripted(|_, reply| {
        reply.begin_stream();
        finish(reply, "stop", usage(9, 0));
    });
    let sandbox = sandbox(&server, &format!("{TASKS}; tasks-per-round 2; repetitions 2; warmup 1"));
    sandbox.write("t.jsonl", json!(["a", "b", "c"].map(|id| json!({"id": id, "prompt": id}))).to_string());
    assert_eq!(sandbox.run(0)[0]["requests"]["ok"], 4);
    assert_eq!(
        sandbox.records("sample").iter().map(|sample| sample["request"]["task"].as_str().unwrap()).collect::<String>(),
        "ababca"
    );
}
