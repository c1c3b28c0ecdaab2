//! Suites, which are files of tasks: the formats they may be saved in, their errors, and how answers are scored.

use serde_json::json;

use crate::served::{TASKS, delta, finish, sandbox, scripted, usage};
use crate::support::{Sandbox, assert_warns, figure};

/// Makes a sandbox whose plan names this suite. It also holds `long.txt`, which a task may use as its `prompt-file`.
fn with_suite(name: &str, content: impl AsRef<[u8]>) -> Sandbox {
    let sandbox = sandbox(&scripted(|_, _| {}), &TASKS.replace("t.jsonl", name));
    sandbox.write(name, content);
    sandbox.write("long.txt", "\u{feff}Two\r\nlines, é");
    sandbox
}

/// Locks a suite, and returns its pin.
fn pin_of(name: &str, content: impl AsRef<[u8]>) -> serde_json::Value {
    let sandbox = with_suite(name, content);
    sandbox.plan("lock p.kdl").exits(0);
    sandbox.json("p.manifest.json")["suites"][name].take()
}

fn utf16(text: &str) -> Vec<u8> {
    text.encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[test]
fn a_suite_reads_the_same_however_it_was_saved() {
    let a =
        json!({"id": "1", "prompt": "Two\nlines, é", "checks": [{"name": "sum", "type": "contains", "value": "4"}]});
    let b = json!({"id": "b", "messages": [{"role": "user", "content": "Say \"hi\""}]});
    let expected = pin_of("t.jsonl", format!("{a}\n{b}\n"));
    assert_eq!(expected["tasks"], 2);

    let a_spelled_otherwise = json!({"id": 1, "prompt-file": "long.txt", "facts": {"sum": ["4"]}, "source": "mine"});
    let csv = "id,prompt,contains:sum\n1,\"Two\nlines, é\",4\nb,\"Say \"\"hi\"\"\",\n";
    let saved: [(&str, Vec<u8>); 9] = [
        ("t.jsonl", format!("```json\n{a}\n{b}\n```\n").into()),
        // A byte order mark, Windows line ends and stray white space are ignored.
        ("t.jsonl", format!("\u{feff}\r\n{a}\r\n\r\n  {b}").into()),
        // JSON may be pretty-printed, with or without an array around the tasks.
        ("t.json", format!("{:#}", json!([a, b])).into()),
        ("t.jsonl", format!("{a:#}\n{b:#}").into()),
        ("t.jsonl", format!("{a_spelled_otherwise}\n{b}").into()),
        ("t.csv", csv.into()),
        // Spreadsheets add titles and empty rows, and may save with semicolons, or with tabs in UTF-16.
        ("t.csv", format!("\u{feff}My tasks,,\n\n{csv},,\n").replace('\n', "\r\n").into()),
        ("t.csv", "ID; Prompt; contains:sum\n1; \"Two\nlines, é\"; 4\nb;\"Say \"\"hi\"\"\"\n".into()),
        ("t.txt", utf16("\u{feff}id\tprompt\tcontains:sum\n1\t\"Two\nlines, é\"\t4\nb\t\"Say \"\"hi\"\"\"\t\n")),
    ];
    for (name, content) in saved {
        assert_eq!(pin_of(name, &content), expected, "{}", String::from_utf8_lossy(&content));
    }
}

#[test]
fn markdown_and_digits_are_read_as_written() {
    let plain = pin_of("t.jsonl", r#"{"id":"a","prompt":"\"1|2\"\nor?","checks":[{"type":"exact","value":"2.50"}]}"#);
    let messages = r#"[{"role":"user","content":"\"1|2\"\nor?"}]"#;
    let written = format!(r#"{{"id":"a","messages":{messages},"checks":[{{"type":"exact","value":2.50}}]}}"#);
    assert_eq!(pin_of("t.jsonl", &written), plain);

    let markdown = "# Tasks\n\n| id | prompt | exact |\n|---|---|---|\n| a | \"1\\|2\" or? | 2.50 |\n\nThat is all.\n";
    let json = r#"{"id":"a","prompt":"\"1|2\" or?","checks":[{"type":"exact","value":"2.50"}]}"#;
    assert_eq!(pin_of("t.md", markdown), pin_of("t.jsonl", json));
}

#[test]
fn stray_quotes_are_refused_and_columns_that_look_like_checks_are_named() {
    for (content, cause) in [
        ("id\tprompt\na\t\"Hello\" in French is?\n", "line 2: a cell goes on after its closing quote"),
        ("id\tprompt\na\t\"Open\nb\tplain\nc\tA disk of 12\"\n", "line 2: a quote that opens here takes in later rows"),
    ] {
        with_suite("t.tsv", content).plan("check p.kdl").exits(2).says(cause);
    }
    assert_eq!(pin_of("t.tsv", "id\tprompt\na\t\"def f():\n\treturn 1\"\n")["tasks"], 1);
    let sandbox = with_suite("t.csv", "id,prompt,contains 1,Exact match\na,Hi,x,y\n");
    sandbox.plan("check p.kdl").exits(0).says("columns that are ignored: `Exact match`, `contains 1`");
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
}

#[test]
fn errors_in_csv_and_json_suites_are_explained() {
    for (name, content, error) in [
        ("t.csv", "id,prompt\na,\"two\nlines\"\n\na,x\n", "line 5: the id `a` is already used on line 2"),
        ("t.csv", "id,prompt\na,\"one\nb,two\n", "line 2: a quote that opens here is never closed"),
        ("t.csv", "id,prompt,contians\na,b,c", "did you mean `contains`?"),
        ("t.csv", "id,prompt\na,one, two\n", "line 2: it has more cells than the header"),
        ("t.json", "[\n{\"id\":\"a\",\"prompt\":\"x\"},\n{\"id\":\"b\"}]", "line 3: the task has no prompt"),
    ] {
        with_suite(name, content).plan("check p.kdl").exits(2).says(error);
    }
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
    // Each prompt dictates its own reply, in the form `reasoning|answer|finish reason`.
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
    for (metric, passes) in [("check.facts", 2.0), ("check.middle", 1.0), ("usable", 1.0)] {
        let count = figure(case, metric, "n");
        assert_eq!(count, 3.0, "{metric}");
        assert_eq!(figure(case, metric, "mean") * count, passes, "{metric}");
    }
    // All three tasks gave a token, `a` and `c` began an answer, and only `a` finished it.
    assert_eq!(figure(case, "ttft_ms", "n"), 3.0);
    assert_eq!(figure(case, "answer_ms", "n"), 2.0);
    assert_eq!(figure(case, "usable_response_s", "n"), 1.0);
    assert_eq!(case["finish_reasons"], json!({"length": 2, "stop": 1}));
    assert_warns(case, "mismatch: thinking: asked for off, observed reasoning");
}

#[test]
fn rounds_take_their_tasks_from_the_suite_in_turn() {
    let server = scripted(|_, reply| {
        reply.begin_stream();
        finish(reply, "stop", usage(9, 1));
    });
    let sandbox = sandbox(&server, &format!("{TASKS}; tasks-per-round 2; repetitions 2; warmup 1"));
    let tasks = json!([{"id": "a", "prompt": "a"}, {"id": "b", "prompt": "b"}, {"id": "c", "prompt": "c"}]);
    sandbox.write("t.jsonl", tasks.to_string());
    assert_eq!(sandbox.run(0)[0]["requests"]["ok"], 4);

    let mut order = String::new();
    for sample in sandbox.records("sample") {
        order += sample["request"]["task"].as_str().unwrap_or("-");
    }
    // The warm-up sends other text. The measured rounds take `ab` and `ca`.
    assert_eq!(order, "--abca");
}

#[test]
fn a_recorded_turn_that_is_a_list_of_parts_is_kept() {
    let conversation = |second: &str| {
        let line = format!(
            r#"{{"conversations": [{{"role": "user", "content": "a"}}, {{"role": "user", "content": {second}}}]}}"#
        );
        pin_of("t.jsonl", line)
    };
    assert_ne!(conversation(r#"[{"type": "text", "text": "b"}]"#), conversation(r#""""#));
}
