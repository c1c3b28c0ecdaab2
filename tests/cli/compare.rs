//! `plan compare`, which writes its own plan.

use std::net::{Ipv4Addr, TcpListener};
use std::process::{Child, Command, Stdio};

use crate::support::real::Real;
use crate::support::{NEW_HELP, Sandbox, eventually};

fn two_folders() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.stand_in("old", NEW_HELP);
    sandbox.stand_in("new/build/bin", NEW_HELP);
    sandbox.edit("new/build/bin/llama-bench", "depth=0 ", "STEP_NS=800000000 depth=0 ");
    sandbox.write("m.gguf", "weights");
    sandbox
}

#[test]
fn two_folders_get_a_verdict_and_a_run_that_holds_its_plan() {
    let sandbox = two_folders();
    let flags = "compare old new --model m.gguf --threads 1,2 --flash-attention on --tolerance 3% --label pr=7";
    let printed = sandbox.plan(&format!("{flags} --print")).exits(0).stdout;
    insta::assert_snapshot!(printed);
    assert!(!sandbox.path("runs").exists());

    let outcome = sandbox.plan(&format!("{flags} --out out")).exits(0);
    assert!(outcome.stdout.starts_with("### Benchmark verdict: pass\n\nnew is faster than old"), "{}", outcome.stdout);
    outcome.says("+25.0%").says(sandbox.read("out/run-hash").trim());
    assert_eq!(sandbox.attachment(&sandbox.records("start")[0]["files"]["plan"]), printed);
    assert_eq!(sandbox.records("start")[0]["labels"]["pr"], "7");
    sandbox.plan("rerun out --trust --out again").exits(0);
    sandbox.plan("compare new old --model m.gguf --format json").exits(1).says("\"verdict\": \"fail\"");
    assert!(!sandbox.path("plan.manifest.json").exists());
}

#[test]
fn the_text_for_a_pull_request_has_the_warnings_on_its_cases() {
    let sandbox = two_folders();
    // The stand-in's repetitions take one, two and three steps.
    let markdown = sandbox.plan("compare old new --model m.gguf --repetitions 3").exits(0).stdout;
    let (above_the_table, _) = markdown.split_once("| case |").unwrap();
    assert!(
        above_the_table.lines().any(|line| line.starts_with("> warning") && line.contains("varies by")),
        "{markdown}"
    );
}

#[test]
fn two_models_are_compared_on_one_engine() {
    let sandbox = two_folders();
    sandbox.write("other/m.gguf", "other weights");
    sandbox.plan("compare old new --model m.gguf --build make").exits(2).says("--build is only for revisions");
    sandbox.plan("compare m.gguf other/m.gguf --engine old").exits(0).says("m-2 is not slower than m by more than 5%");
}

#[test]
fn a_side_that_cannot_be_had_is_named_with_the_cause() {
    let sandbox = Sandbox::with_repository();
    sandbox.commit("1", "first");
    let compare = |arguments: &str| sandbox.plan(&format!("compare {arguments}")).exits(2);
    compare("main mian --repo repo --model m.bin").says("repo has no revision `mian`");
    compare("main main --repo m.bin --model m.bin").says("is not a git repository").says("--repo");
    compare("main main --repo repo").says("add --model FILE");
    compare("main main --repo repo --model absent.gguf").says("there is no file `absent.gguf`");
    compare("main main --repo repo --model m.bin --threads 0").says("expected a whole number from 1");
    compare("main main --repo repo --model m.bin --engine lama.cpp").says("did you mean `llama.cpp`?");
    compare("main http://127.0.0.1:1 --model m.bin").says("can only be compared with another");
    sandbox.write("repo/step", "2");
    compare("main main --repo repo --model m.bin --build 'echo no compiler; exit 7'")
        .says("uncommitted changes")
        .says("no compiler");
}

/// A server that this test started, and that ends with it.
struct OwnServer(Child);

impl Drop for OwnServer {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}

fn start_server(programs: &str, model: &str, alias: &str) -> (OwnServer, String) {
    let port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap().local_addr().unwrap().port().to_string();
    let mut command = Command::new(format!("{programs}/llama-server"));
    command.args(["-m", model, "--port", &port, "-t", "1", "-c", "256", "-np", "1", "--alias", alias]);
    let server = OwnServer(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
    let url = format!("http://127.0.0.1:{port}");
    let client = reqwest::blocking::Client::builder().no_proxy().build().unwrap();
    eventually("the server", || client.get(format!("{url}/health")).send().ok().filter(|reply| reply.status() == 200));
    (server, url)
}

#[test]
fn real_folders_servers_and_revisions_each_get_a_verdict() {
    let real = Real::new(r#"phase "p" { workload "bench"; engine "new"; prompt-tokens 1; gen-tokens 1 }"#);
    real.run(0);
    let references = real.records("launch-start")[0]["references"].clone();
    let [programs, model] = ["programs", "model"].map(|name| references[name].as_str().unwrap().to_owned());
    // The tolerance is so wide that a busy machine cannot change the verdict.
    let terms = "--prompt-tokens 4 --gen-tokens 3 --tolerance 90% --budget 2m --repetitions 2";
    let passes = |arguments: &str| real.plan(&format!("compare {arguments} {terms}")).exits(0).says("verdict: pass");

    passes(&format!("{programs} {programs} --model {model} --threads 1"))
        .says("which took turns")
        .says("prefill_tok_s");

    let ((_old, old_url), (_new, new_url)) =
        (start_server(&programs, &model, "a"), start_server(&programs, &model, "b"));
    passes(&format!("{old_url} {new_url}")).says("the old server's model is `a`, and the new one's is `b`");

    real.tool("git init --quiet --initial-branch=main repo");
    real.script("repo/llama-bench", &format!("#!/bin/sh\nexec {programs}/llama-bench \"$@\"\n"));
    let commits = ["1", "2"].map(|step| real.commit(step, step));
    passes(&format!("main~1 main --repo repo --model {model} --threads 1")).says(&commits[0]).says(&commits[1]);
}
