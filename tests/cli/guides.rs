//! Runs every command and every plan of the README and the guides, in the order of its page.
//!
//! The engine is a stand-in and the server is scripted, so that the sizes which suit a reader take no time. The same
//! commands meet real engines in the tests of each job.

use std::fs;

use serde_json::json;

use crate::init::GGUF;
use crate::served::{finish, usage};
use crate::support::http::Server;
use crate::support::{NEW_HELP, ROOT, Sandbox};

/// The plan that a page may take for granted.
const PLAN: &str = r#"engine "upstream" kind="llama.cpp" path="old/bin"
model "mine" path="model.gguf"
phase "sweep" { workload "bench"; engine "upstream"; model "mine"; threads 1 2; launches 2 }"#;

/// It prints what llama-perplexity does, and writes the logits that it is asked for.
const SCORER: &str = r#"#!/bin/sh
while [ $# -gt 0 ]; do [ "$1" != --kl-divergence-base ] || [ -s "$2" ] || echo logits > "$2"; shift; done
echo 'calculating perplexity over 3 chunks' >&2
printf '%s\n' 'Final estimate: PPL = 20.0 +/- 1.0' '   3   20.1 ± 1.0   97.0 ± 0.5 %' 'Mean PPL(Q) : 20.1 ± 1.0' \
    'Mean PPL(base) : 20.0 ± 1.0' 'Mean    KLD: 0.01 ± 0.001' 'Same top p: 97.0 ± 0.5 %'
"#;

/// The commands and the keywords of a plan that search until their budget ends.
const SEARCHES: [&str; 2] = ["capacity ", "tune "];

/// These hold one run against another, which is undecided if other tests have changed the speed of the machine.
const DIFFS: [&str; 2] = ["plan rerun ", " --golden "];

/// Starts a server that counts each word and each mark as a token, and generates as many as it is asked for.
fn start_server() -> Server {
    Server::start(|request, reply| {
        if request.path.ends_with("/models") {
            return reply.send(200, "", json!({"data": [{"id": "qwen"}]}).to_string());
        } else if !request.path.ends_with("/v1/completions") {
            return reply.send(404, "", "");
        }
        let body = &request.body;
        let (prompt, tokens) = (body["prompt"].as_str().unwrap(), &body["max_tokens"]);
        let words = prompt.split_whitespace().count() + prompt.matches(['.', ',']).count();
        reply.begin_stream();
        for _ in 0..tokens.as_u64().unwrap() {
            reply.event(json!({"choices": [{"text": " word"}]}));
        }
        finish(reply, "length", usage(words, tokens.as_u64().unwrap()));
    })
}

/// Makes a folder with the builds, models, keys and other files that the pages name.
fn readers_folder() -> Sandbox {
    let mut sandbox = Sandbox::new();
    for folder in ["old/bin", "new/bin", "build-old", "build-new", "."] {
        sandbox.stand_in(folder, NEW_HELP);
    }
    sandbox.script("old/bin/llama-perplexity", SCORER);
    sandbox.script("old/bin/llama-quantize", "#!/bin/sh\n{ cat \"$1\"; echo \"$3\"; } > \"$2\"\n");
    sandbox.prepend_to_path("old/bin");
    sandbox.set("HOME", sandbox.path("home").to_str().unwrap());
    for name in ["model", "f16", "q8_0", "q4_k_m"] {
        sandbox.write(&format!("{name}.gguf"), [GGUF, name.as_bytes()].concat());
    }
    sandbox.write("plan.kdl", PLAN);
    sandbox.write("conversation.jsonl", "{\"timestamp\":0,\"input_length\":9,\"output_length\":2}\n".repeat(20));
    sandbox
}

/// Makes a command or a plan fit this machine. A search gets a short budget, and a rerun is trusted.
fn adapt(text: &str, server: &Server) -> String {
    let text = text.replace(r#"conda="llama.cpp=9222=cpu*""#, r#"path="old/bin""#);
    let text = text.replace("http://127.0.0.1:8000", &server.url).replace("requests 500", "requests 20");
    let text = text.replace("plan rerun ", "plan rerun --trust ");
    let text = regex::Regex::new(r#"(\S+)\.tar\.gz --expect HASH"#)
        .unwrap()
        .replace(&text, "$1.tar.gz --expect $$(cat $1/run-hash)");
    if !SEARCHES.iter().any(|search| text.contains(search)) {
        return text.into_owned();
    }
    let budget = regex::Regex::new(r#" --budget \w+|budget "\w+""#).unwrap();
    match text.starts_with("plan ") {
        true => format!("{} --budget 2s", budget.replace(&text, "")),
        false => budget.replace(&text, r#"budget "2s""#).into_owned(),
    }
}

/// Runs `preparation`, and then the page. A search or a diff may end undecided, and so must a command whose comment says so.
fn follow(page: &str, preparation: &str) {
    let (sandbox, server) = (readers_folder(), start_server());
    sandbox.shell(preparation).exits(0);
    let mut followed = 0;
    let mut run = |line: &str, source: &str| {
        let outcome = sandbox.shell(line);
        let may_be_undecided = SEARCHES.iter().chain(&DIFFS).any(|words| source.contains(words));
        let expected = if source.contains("# exits 3") { 3 } else { 0 };
        let is_good = outcome.code == Some(expected) || (may_be_undecided && outcome.code == Some(3));
        assert!(is_good, "{page}: `{source}` exits {:?}\n{}{}", outcome.code, outcome.stdout, outcome.stderr);
        followed += 1;
    };
    for block in fs::read_to_string(format!("{ROOT}/{page}")).unwrap().split("```").skip(1).step_by(2) {
        match block.split_once('\n').unwrap() {
            // `.ci/run` makes the builds and the installations.
            ("sh", commands) => {
                for command in commands.lines().filter(|command| !command.starts_with("cargo ")) {
                    run(&adapt(command.split(" #").next().unwrap(), &server), command);
                }
            }
            ("kdl", plan) if plan.contains("phase ") => {
                sandbox.write("plan.kdl", adapt(plan, &server));
                run("rm -f plan.manifest.json && plan run", plan);
            }
            ("kdl", part_of_plan) => {
                sandbox.write("plan.kdl", format!("{PLAN}\n{part_of_plan}"));
                run("plan run --skip-unfit", part_of_plan);
            }
            _ => {}
        }
    }
    assert!(followed > 0, "{page} has nothing to run");
}

#[test]
fn the_readme() {
    follow("README.md", "plan run --out run && tar -czf run.tar.gz run");
}

#[test]
fn the_guide_to_comparing() {
    let branches = r#"git init -q -b main && git add llama-bench help.txt
        commit() { git -c user.name=plan -c user.email=plan@example.invalid -c commit.gpgsign=false commit -qam "$1"; }
        commit first && git checkout -qb my-branch && echo >> help.txt && commit same && git checkout -qb slower
        sed -i '2i STEP_NS=2000000000' llama-bench && commit slower
        sed 's|path="old/bin"|git="."|; s/threads 1 2; //' plan.kdl > bisect.kdl"#;
    follow("docs/compare.md", branches);
}

#[test]
fn the_guide_to_publishing() {
    let key = r#"mkdir -p ~/.ssh && ssh-keygen -q -t ed25519 -N '' -f ~/.ssh/id_ed25519
        echo "author $(cat ~/.ssh/id_ed25519.pub)" > signers"#;
    follow("docs/reproducing.md", key);
}

#[test]
fn the_guide_to_reports() {
    follow("docs/reports.md", "plan run --out run && cp -r run laptop && plan run --out server");
}

#[test]
fn the_guide_to_importing() {
    let results = r#"{"date": "20260101-000000", "backend": "openai", "model_id": "qwen", "num_prompts": 2,
        "request_rate": "inf", "max_concurrency": 1, "duration": 2.0, "completed": 2, "total_input_tokens": 20,
        "total_output_tokens": 8, "request_throughput": 1.0, "output_throughput": 4.0, "mean_ttft_ms": 100.0}"#;
    follow("docs/import.md", &format!("echo '{results}' > results.json"));
}

#[test]
fn the_other_guides() {
    let readme = fs::read_to_string(format!("{ROOT}/README.md")).unwrap();
    let table = readme.split("| Guide | Job |").nth(1).unwrap().split("\n\n").next().unwrap();
    let guides = Vec::from_iter(table.split("](docs/").skip(1).filter_map(|rest| rest.split(".md").next()));
    assert!(guides.len() > 10);
    for guide in guides.iter().filter(|guide| !["compare", "reproducing", "reports", "import"].contains(guide)) {
        follow(&format!("docs/{guide}.md"), "true");
    }
}
