//! Conversations, tools, images, and prompt sets as they are published.

use serde_json::{Value, json};

use crate::served::{TASKS, delta, finish, recorded_requests, sandbox, scripted, usage};
use crate::support::http::{Reply, Request, Server};
use crate::support::{Sandbox, assert_warns, figure};

/// Replies to the last message by repeating it, after some reasoning. It refuses the message `no`.
fn echo(request: &Request, reply: &mut Reply) {
    let last = &request.body["messages"].as_array().unwrap().last().unwrap()["content"];
    if last == "no" {
        return reply.send(500, "", "no");
    }
    reply.begin_stream();
    reply.event(delta("reasoning", "Hm"));
    reply.event(delta("content", &format!("re {}", last.as_str().unwrap_or("parts"))));
    finish(reply, "stop", usage(request.body.to_string().len(), 3));
}

fn with_suite(server: &Server, suite: impl ToString, settings: &str) -> Sandbox {
    let sandbox = sandbox(server, &format!("{TASKS}; {settings}"));
    sandbox.write("t.jsonl", suite.to_string());
    sandbox
}

/// Writes the messages of each request that the server got as one line.
fn transcripts(server: &Server) -> Vec<String> {
    let mut lines = Vec::new();
    for request in server.requests("completions") {
        let describe = |message: &Value| format!("{}: {}", message["role"], message["content"]).replace('"', "");
        lines.push(Vec::from_iter(request.body["messages"].as_array().unwrap().iter().map(describe)).join(" | "));
    }
    lines
}

#[test]
fn each_turn_follows_the_live_reply_and_the_think_time_and_a_failure_ends_its_conversation() {
    let server = scripted(echo);
    let suite = json!([{"system": "s", "turns": ["a", "b", "c"]}, {"turns": ["d", "no", "e"]}]);
    let sandbox = with_suite(&server, suite, r#"think-time "150ms""#);
    let case = &sandbox.run(1)[0];
    assert_eq!(
        transcripts(&server),
        [
            "system: s | user: a",
            "system: s | user: a | assistant: re a | user: b",
            "system: s | user: a | assistant: re a | user: b | assistant: re b | user: c",
            "user: d",
            "user: d | assistant: re d | user: no",
        ]
    );
    let requests = recorded_requests(&sandbox);
    assert!(requests[1]["sent_ns"].as_f64().unwrap() - requests[0]["end_ns"].as_f64().unwrap() >= 150e6);
    assert_eq!(case["settings"]["prompt-cache"], "auto");
    assert_warns(case, "conversation-cut");

    let counts = |turn: &Value| json!([turn["turn"], turn["requests"], turn["failed"]]);
    let by_turn: Vec<Value> = case["by_turn"].as_array().unwrap().iter().map(counts).collect();
    assert_eq!(json!(by_turn), json!([[1, 2, 0], [2, 2, 1], [3, 1, 0]]));
    sandbox.plan("report out --format md").says("By turn:");
    sandbox.plan("report out --format html").says("TTFT by turn");
    assert_eq!(sandbox.plan("report out --format json --samples").json()[2]["turn"], 3);

    // A run cannot leave out a turn that went badly.
    sandbox.forge(|records| records.retain(|record| record["request"]["turn"] != 3));
    sandbox.plan("verify out").exits(1);
}

#[test]
fn published_sets_are_read_as_they_are() {
    let share_gpt = json!([{"id": "x", "conversations": [
        {"from": "gpt", "value": "Welcome"}, {"from": "human", "value": "a"},
        {"from": "gpt", "value": "recorded"}, {"from": "human", "value": "b"},
    ]}]);
    let batch = json!({"custom_id": "x", "url": "/v1/chat/completions", "body": {
        "model": "theirs", "messages": [{"role": "user", "content": "a"}],
    }});
    let two_turns = ["user: a", "user: a | assistant: re a | user: b"];
    let sets: [(Value, &str, &str, &[&str]); 6] = [
        (share_gpt, "", "x", &two_turns),
        (json!({"question_id": 81, "category": "writing", "turns": ["a", "b"]}), "", "1", &two_turns),
        (json!([{"instruction": "a", "input": "b", "output": "recorded"}]), "", "1", &[r"user: a\n\nb"]),
        (batch, "", "x", &["user: a"]),
        (json!({"task_id": "HumanEval/0", "prompt": "a"}), "", "1", &["user: a"]),
        (json!({"question": "a", "answer": "recorded"}), r#"prompt-field "question""#, "1", &["user: a"]),
    ];
    for (set, settings, id, expected) in sets {
        let server = scripted(echo);
        let sandbox = with_suite(&server, &set, settings);
        sandbox.run(0);
        assert_eq!(transcripts(&server), expected, "{set}");
        assert_eq!(recorded_requests(&sandbox)[0]["task"], id, "{set}");
        assert_eq!(server.requests("completions")[0].body["model"], "name");
    }
}

#[test]
fn a_fault_on_every_line_is_said_once_with_its_fix() {
    let sandbox = with_suite(&scripted(echo), "{\"question\": \"a\"}\n".repeat(300), "");
    insta::assert_snapshot!(sandbox.plan("check p.kdl").exits(2).stderr);
}

fn task_with_tools() -> Value {
    json!({
        "id": "t", "max_tokens": 77, "tool_choice": "auto",
        "tools": [{"type": "function", "function": {"name": "weather", "parameters": {"type": "object"}}}],
        "messages": [
            {"role": "user", "content": [
                {"type": "text", "text": "Where is this?"},
                {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}},
            ]},
            {"role": "assistant", "content": null,
             "tool_calls": [{"id": "c", "type": "function", "function": {"name": "where", "arguments": "{}"}}]},
            {"role": "tool", "tool_call_id": "c", "content": "Oslo"},
        ],
        "checks": [
            {"name": "oslo", "type": "tool-call", "value": {"name": "weather", "arguments": {"city": "Oslo"}}},
            {"name": "rome", "type": "tool-call", "value": {"name": "weather", "arguments": {"city": "Rome"}}},
        ],
    })
}

#[test]
fn tools_and_images_are_sent_as_written_and_a_streamed_call_is_output() {
    let server = scripted(|_, reply| {
        reply.begin_stream();
        // The pieces of two calls are mixed, and later ones have no name, as SGLang sends them.
        for (index, name, arguments) in [
            (0, Some("time"), "{"),
            (1, Some("weather"), r#"{"city":"#),
            (0, None, "}"),
            (1, None, r#""Oslo","days":2}"#),
        ] {
            let call = json!({"index": index, "id": name, "function": {"name": name, "arguments": arguments}});
            reply.event(json!({"choices": [{"delta": {"tool_calls": [call]}}]}));
        }
        finish(reply, "tool_calls", usage(90, 12));
    });
    let task = task_with_tools();
    let sandbox = with_suite(&server, &task, "max-tokens 5");
    let case = &sandbox.run(0)[0];
    let sent = &server.requests("completions")[0].body;
    for field in ["messages", "tools", "tool_choice", "max_tokens"] {
        assert_eq!(sent[field], task[field]);
    }
    assert_eq!(["check.oslo", "check.rome", "usable"].map(|metric| figure(case, metric, "mean")), [1.0, 0.0, 1.0]);
    assert_eq!([figure(case, "ttft_ms", "n"), figure(case, "chunk_gap_ms", "n")], [1.0, 3.0]);
}

#[test]
fn a_template_that_drops_the_tools_is_a_mismatch_and_a_model_that_ignores_them_is_not() {
    with_suite(&scripted(echo), task_with_tools(), "").run(0);
    let dropping = scripted(|_, reply| {
        reply.begin_stream();
        reply.event(delta("content", "Sunny"));
        finish(reply, "stop", usage(90, 1));
    });
    let case = &with_suite(&dropping, task_with_tools(), "").run(1)[0];
    assert_eq!(case["status"], "mismatch");
    assert_warns(case, "90 prompt tokens with or without them");
}
